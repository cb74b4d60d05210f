"""An input's `where`: the columns that it needs, and the files and row groups that it rules out."""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.formats.columns.tables import no_rows, table_layout


def matches(where: Any, rows: Any) -> Any:
    """For each row of a batch: true, false or null. Raises pyarrow's errors."""
    from pyarrow import acero

    source = acero.Declaration("table_source", acero.TableSourceNodeOptions(pa.table(rows)))
    plan = acero.Declaration("project", acero.ProjectNodeOptions([where]), [source])
    return plan.to_table(use_threads=False)[0].combine_chunks().cast(pa.bool_())


def problem_with(where: Any, kind: Any) -> str:
    """Why it cannot be applied to rows with these columns, or ""."""
    try:
        pa.Table.from_batches([no_rows(kind)]).filter(where)
    except pa.ArrowException as error:
        return str(error).partition("\n")[0].partition(" in ")[0][:200]
    return ""


def columns_needed(where: Any, kind: Any, names: Sequence[str]) -> list[str]:
    """Those of `names` without which it fails, since an expression does not list its own."""
    left_out = set(names)
    if not problem_with(where, pa.struct([f for f in kind if f.name not in left_out])):
        return []
    if len(names) <= 1:
        return list(names)
    halves = names[: len(names) // 2], names[len(names) // 2 :]
    return [name for half in halves for name in columns_needed(where, kind, half)]


def may_match(where: Any, kind: Any, known: Sequence[Mapping[str, Any]]) -> set[int]:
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
        names, pa.schema(list(kind)), dataset.IpcFileFormat(), fs.LocalFileSystem(), facts
    )
    return {int(file.path[1:]) for file in files.get_fragments(where)}


def row_groups_for(where: Any, fields: Sequence[Any], file: BinaryIO) -> set[int] | None:
    """Those of a Parquet file that may match, by their least and greatest values. None: all."""
    from pyarrow import dataset

    # Those values leave NaN out, so they would rule out rows for which `x != 1` holds.
    if any(word in str(field.type) for field in fields for word in ("float", "double")):
        return None
    try:
        fragment = dataset.ParquetFileFormat().make_fragment(file)
        stored = {field.name: field.type for field in table_layout(fragment.physical_schema)}
        if any(stored.get(field.name, field.type) != field.type for field in fields):
            return None  # values that are cast may be in another order
        return {group.id for group in fragment.subset(where, pa.schema(fields)).row_groups}
    except (pa.ArrowException, OSError):
        return None  # the reader will tell what is wrong with the file, if anything
