"""An input's `where`: the columns that it needs, and the files that it rules out."""

import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from functools import reduce
from itertools import islice, product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.carried import categories_of
from kreduce.arrow.conform import conform
from kreduce.arrow.folder_types import as_comparable, comparable_types
from kreduce.arrow.tables import no_rows

_MOST_CHOICES = 256
_PROBE = 1.0625e300  # stands in for a constant, whose place then shows in the expression's text


def matches(where: Any, rows: Any) -> Any:
    """For each row of a batch: true, false or null. Raises pyarrow's errors."""
    from pyarrow import acero

    source = acero.Declaration("table_source", acero.TableSourceNodeOptions(pa.table(rows)))
    plan = acero.Declaration("project", acero.ProjectNodeOptions([where]), [source])
    return plan.to_table(use_threads=False)[0].combine_chunks().cast(pa.bool_())


def compared_as(array: Any, dtype: Any) -> Any:
    """A column in the type that `comparable` chose for it."""
    is_folder_text = array.type == pa.string() != dtype
    return as_comparable(array, dtype) if is_folder_text else conform(array, dtype)


def comparable(where: Any, dtype: Any, folder_texts: Mapping[str, Collection[str]]) -> Any:
    """The struct in whose types it can be applied, if there is one. The columns keep their own.

    Folders such as `day=2025-01-01` compare with dates as well as with text.
    """

    def choices(field: Any) -> list[Any]:
        own = field.type.storage_type if categories_of(field.type) is not None else field.type
        return (
            [own, *comparable_types(folder_texts[field.name])]
            if field.name in folder_texts
            else [own]
        )

    structs = (
        pa.struct(list(zip(dtype.names, types, strict=True)))
        for types in islice(product(*map(choices, dtype)), _MOST_CHOICES)
    )
    return next((each for each in structs if not _error_of(where, each)), dtype)


def problem_with(where: Any, dtype: Any) -> str:
    """Why it cannot be applied to rows with these columns, or ""."""
    return _error_of(where, dtype).partition("\n")[0].partition(" in ")[0][:200]


def columns_named(where: Any, names: Collection[str], dtype_of: Callable[[list[str]], Any]) -> Any:
    """The struct of those among `names` that it uses. `dtype_of` gives that of any.

    An expression does not list its columns, but it names the first one that it misses.
    """
    found: list[str] = []
    while True:
        error = _error_of(where, dtype := dtype_of(found))
        missed = re.sub(r"^No match for (FieldRef\.Nested\()?FieldRef\.Name\(", "\0", error)
        new = [name for name in names if missed.startswith(f"\0{name}) ") and name not in found]
        if not new:
            return dtype
        found.append(max(new, key=len))


def ranks_categories(where: Any, field: Any) -> bool:
    """Whether it asks which of a column's ordered categories is less, which it would go by text."""
    name = re.escape(field.name)
    is_ranked = re.search(rf"\({name} [<>]|[<>]=? {name}\)", str(where))
    return bool(is_ranked) and categories_of(field.type) is not None


def lacks_zone(where: Any, field: Any) -> bool:
    """Whether it compares local times with a date or a naive time. To pyarrow a date is in UTC."""
    name, moment = re.escape(field.name), r"\d{4}-\d\d-\d\d( [\d:.]+)?"
    pattern = rf"\({name} [<>=!]+ {moment}\)|\({moment} [<>=!]+ {name}\)"
    is_local = getattr(field.type, "tz", None) not in (None, "UTC", "Etc/UTC", "+00:00")
    return is_local and bool(re.search(pattern, str(where)))


def fitted(where: Any, dtype: Any) -> Any:
    """The same condition, with its numbers in the types of the columns that they are meant for."""
    return _with_decimals(_with_short_floats(where, dtype), dtype)


def _with_short_floats(where: Any, dtype: Any) -> Any:
    """pyarrow would compare a float32 as a double, and so find that its 0.1 is more than 0.1."""
    names = "|".join(re.escape(field.name) for field in dtype if field.type == pa.float32())
    if not names:
        return where
    probe = re.escape(str(pc.scalar(_PROBE)))
    comparison = rf"\(({names}) [<>=!]+ {probe}\)|\({probe} [<>=!]+ ({names})\)"
    changes = {}
    for at, constant in enumerate(stored_form(where).columns):
        if constant.type == pa.float64():
            short = constant.cast(pa.float32())
            prints_alike = short.cast(pa.string()).cast(pa.float64()).equals(constant)
            probed = _with_constants(where, {at: pa.array([_PROBE])})
            if prints_alike and re.search(comparison, str(probed)):
                changes[at] = short
    return _with_constants(where, changes)


def _with_decimals(where: Any, dtype: Any) -> Any:
    """With decimals for those integers that pyarrow cannot compare with one."""
    if not any("decimal" in str(field.type) for field in dtype) or not _failure(where, dtype):
        return where
    values = enumerate(each[0].as_py() for each in stored_form(where).columns)
    needed = {at: pa.array([Decimal(value)]) for at, value in values if type(value) is int}
    for at in list(needed):
        others = {other: constant for other, constant in needed.items() if other != at}
        if not _failure(_with_constants(where, others), dtype):
            needed = others
    return _with_constants(where, needed)


def stored_form(where: Any) -> Any:
    """An expression is pickled as a batch with a column for each of its constants."""
    _, (stored,) = where.__reduce__()
    return pa.ipc.open_file(stored).get_batch(0)


def _with_constants(where: Any, changes: Mapping[int, Any]) -> Any:
    batch, file = stored_form(where), pa.BufferOutputStream()
    for at, constant in changes.items():
        batch = batch.set_column(at, batch.schema.names[at], constant)
    with pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)
    load, _ = where.__reduce__()
    return load(file.getvalue())


def _error_of(where: Any, dtype: Any) -> str:
    return _failure(fitted(where, dtype), dtype)


def _failure(where: Any, dtype: Any) -> str:
    try:
        pa.Table.from_batches([no_rows(dtype)]).filter(where)
    except pa.ArrowException as error:
        return str(error)
    return ""


def may_match(where: Any, dtype: Any, known: Sequence[Mapping[str, Any]]) -> set[int]:
    """The indexes of the files that may hold a match. `known` tells of their columns.

    It has a column's one value, or its least and greatest, either of which may be None.
    """
    from pyarrow import dataset, fs

    def holds(name: str, fact: Any) -> Any:
        column = pc.field(name)
        if not isinstance(fact, tuple):
            return column == fact if fact.is_valid else column.is_null()
        ends = zip((operator.ge, operator.le), fact, strict=True)
        bounds = (within(column, end) | column.is_null() for within, end in ends if end is not None)
        return reduce(operator.and_, bounds, pc.scalar(True))

    facts = [
        reduce(operator.and_, map(holds, each, each.values()), pc.scalar(True)) for each in known
    ]
    # The files are never opened: their names only carry the indexes.
    names = [f"/{index}" for index in range(len(known))]
    files = dataset.FileSystemDataset.from_paths(
        names, pa.schema(list(dtype)), dataset.IpcFileFormat(), fs.LocalFileSystem(), facts
    )
    return {int(file.path[1:]) for file in files.get_fragments(fitted(where, dtype))}
