"""Rows that were read as dicts become Arrow record batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from kreduce.arrow.folder_types import parse
from kreduce.arrow.names import recased
from kreduce.arrow.rows import RowCopier, arrays_of
from kreduce.arrow.tables import by_halves
from kreduce.formats.source import (
    Batch,
    FolderColumn,
    MisfitValueError,
    Source,
    add_folder_columns,
    bad_input,
    from_row,
    of_rows,
)

_READ_AS_ROWS = "use the format rows, or allow such rows with maxBadRecords (--max-bad-records)"


def as_batches(source: Source, rows: Batch, may_differ: bool = False) -> Iterator[Batch]:
    """The rows as one batch, or as several if their fields differ so that one would be mostly null.

    With `may_differ`, also if a column's values have no one type.
    """
    # Rows may differ, and those that lack a column get the folder's, as they do as dicts.
    add_folder_columns(
        [c for c in source.folder_columns if any(c.name in r for r in rows.values)], rows
    )
    kept = list(_storable(source, rows))

    def convert(start: int, end: int) -> list[Any]:
        try:
            return [array for array, _ in arrays_of([rows.values[at] for at in kept[start:end]])]
        except ValueError as error:
            if may_differ:
                raise
            problem = f"the rows from here on make no table ({error}): use the format rows"
            raise bad_input(rows.place(kept[start]), problem) from None

    def reject(at: int, error: Exception) -> None:
        problem = f"no table can hold this row ({error}): {_READ_AS_ROWS}"
        source.skip(MisfitValueError(rows.place(kept[at]), problem), ascii(rows.values[kept[at]]))

    for done, arrays in by_halves(convert, 0, len(kept), reject) if kept else ():
        for batch in map(pa.RecordBatch.from_struct_array, arrays):
            yield Batch(rows.key, [batch], from_row(done, of_rows(kept, rows.place)))
            done += len(batch)


def with_folder_columns(batch: Any, columns: Sequence[FolderColumn]) -> Any:
    for name, text, type, _ in columns:
        if name not in recased(batch.schema.names, [name]):
            batch = batch.append_column(name, parse(text, type).take(pa.repeat(0, len(batch))))
    return batch


def _storable(source: Source, rows: Batch) -> Iterator[int]:
    """The indexes of those rows. Each is replaced by a copy with only built-in types."""
    copy = RowCopier().copy
    for index, row in enumerate(rows.values):
        try:
            rows.values[index] = copy(row)
        except (UnicodeEncodeError, RecursionError) as error:
            fault = "too deep nesting" if type(error) is RecursionError else "half a surrogate pair"
            problem = f"no table can hold this row, which has {fault}: {_READ_AS_ROWS}"
            source.skip(MisfitValueError(rows.place(index), problem), ascii(row))
        else:
            yield index
