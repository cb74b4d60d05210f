"""An input's `where`: the columns that it needs, and the files that it rules out."""

import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.tables import no_rows


def matches(where: Any, rows: Any) -> Any:
    """For each row of a batch: true, false or null. Raises pyarrow's errors."""
    from pyarrow import acero

    source = acero.Declaration("table_source", acero.TableSourceNodeOptions(pa.table(rows)))
    plan = acero.Declaration("project", acero.ProjectNodeOptions([where]), [source])
    return plan.to_table(use_threads=False)[0].combine_chunks().cast(pa.bool_())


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


def _error_of(where: Any, dtype: Any) -> str:
    try:
        pa.Table.from_batches([no_rows(dtype)]).filter(where)
    except pa.ArrowException as error:
        return str(error)
    return ""


def may_match(where: Any, dtype: Any, known: Sequence[Mapping[str, Any]]) -> set[int]:
    """The indexes of the folders that may hold a match. `known` has their column values."""
    from pyarrow import dataset, fs

    def holds(name: str, scalar: Any) -> Any:
        return pc.field(name) == scalar if scalar.is_valid else pc.field(name).is_null()

    facts = [
        reduce(operator.and_, map(holds, each, each.values()), pc.scalar(True)) for each in known
    ]
    # The files are never opened: their names only carry the indexes.
    names = [f"/{index}" for index in range(len(known))]
    files = dataset.FileSystemDataset.from_paths(
        names, pa.schema(list(dtype)), dataset.IpcFileFormat(), fs.LocalFileSystem(), facts
    )
    return {int(file.path[1:]) for file in files.get_fragments(where)}
