"""Reads Parquet files, as rows or as batches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO

import pyarrow as pa

from kreduce.arrow.frames import warn_of_lost_index
from kreduce.arrow.tables import Columns, in_steps, table_layout
from kreduce.arrow.to_python import rows_of
from kreduce.formats.interface import FileColumns, TableRequest
from kreduce.formats.parquet import int96
from kreduce.formats.parquet.batches import BATCH, BatchReader
from kreduce.formats.source import Batch, Source, bad_input, from_row
from kreduce.model.place import row_places

_EVERYTHING = TableRequest(None, None, BATCH)
_Places = Callable[[int], str]


def read_columns(source: Source) -> FileColumns:
    with _opened(source, _EVERYTHING, any_layout=False) as file:
        rows = sum(file.group_sizes)
        own = Columns(table_layout(file.schema), file.all_null_columns(), rows > 0)
    return FileColumns({own: source.name}, rows)


def read_rows(source: Source) -> Iterator[Batch]:
    for place, batch, coarse in _batches(source, _EVERYTHING, any_layout=True):
        yield from _as_rows(source, place, batch, coarse)


def read_batches(source: Source, request: TableRequest | None = None) -> Iterator[Batch]:
    """A file with no rows is one empty batch. With no request, columns keep the file's layout."""
    for place, batch, coarse in _batches(source, request or _EVERYTHING, request is not None):
        exact = batch if coarse is None else int96.exact_batch(batch, coarse, place(0))
        yield Batch(source.name, [exact], place)


@contextmanager
def _opened(source: Source, request: TableRequest, any_layout: bool) -> Iterator[BatchReader]:
    """pyarrow's errors within the block are the file's."""
    try:
        reader = BatchReader(source.file, request.columns, request.size, any_layout)
        if len(set(names := reader.schema.names)) < len(names):
            raise bad_input(source.name, "two columns have one name: rename one")
        warn_of_lost_index(reader.schema, source.name)
        yield reader
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        cause = str(error).partition("\n")[0]
        problem = (
            f"not a whole Parquet file, or an invalid one ({cause}): replace it or leave it out"
        )
        raise bad_input(source.name, problem) from None


def _as_rows(source: Source, place: _Places, batch: Any, coarse: Any) -> Iterator[Batch]:
    fits_a_batch = cache(lambda: coarse is None or int96.has_exact_batch(batch, coarse))

    def convert(start: int, end: int) -> list[dict[str, Any]]:
        rows = rows_of(batch[start:end])
        if coarse is not None:
            int96.mend_rows(rows, batch[start:end], coarse[start:end])
        return rows

    def reject(row: int, error: Exception) -> None:
        way_out = "use the format batches, or " if fits_a_batch() else ""
        way_out += "allow such rows with maxBadRecords (--max-bad-records)"
        problem = f"a value has no form in Python ({error}): {way_out}"
        source.skip(bad_input(place(row), problem), "")

    for start, rows in in_steps(batch, convert, reject) if len(batch) else ():
        yield Batch(source.name, rows, from_row(start, place))


def _batches(
    source: Source, request: TableRequest, any_layout: bool
) -> Iterator[tuple[_Places, Any, Any]]:
    """For the piece's row groups: the places of a batch's rows, then `with_int96`'s two."""
    piece = source.piece
    if not piece.size:
        return
    groups = _groups_that_may_match(source.file, request) if request.where_fields else None
    with _opened(source, request, any_layout) as reader:
        rows, total = 0, sum(reader.group_sizes)
        if not total and piece.start == 0:
            yield row_places(source.name), pa.RecordBatch.from_pylist([], reader.schema), None
        for number, size in enumerate(reader.group_sizes):
            before, rows = rows, rows + size
            # A group lies where its first row would, were rows of one size: planning reads nothing.
            is_in_piece = size and piece.start <= piece.size * before // total < piece.end
            if is_in_piece and (groups is None or number in groups):
                for batch, coarse in reader.with_int96(number):
                    yield row_places(source.name, before), batch, coarse
                    before += len(batch)


def _groups_that_may_match(file: BinaryIO, request: TableRequest) -> set[int] | None:
    """The row groups that may match, by their least and greatest values. None: all."""
    from pyarrow import dataset

    where, fields = request.where, request.where_fields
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
