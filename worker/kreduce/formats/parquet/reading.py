"""Reads Parquet files, as rows or as batches."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa

from kreduce.arrow.frames import warn_of_lost_index
from kreduce.arrow.tables import table_layout
from kreduce.arrow.to_python import rows_of
from kreduce.formats.parquet import int96
from kreduce.formats.parquet.batches import BATCH, BatchReader
from kreduce.formats.source import Batch, Source, bad_input
from kreduce.model.place import Place

_CELLS = 32_768  # that are Python's objects at once
_LEAST_ROWS, _MOST_ROWS = 16, 1024


def read_rows(source: Source) -> Iterator[Batch]:
    for before, batch, coarse in _parquet(source, any_layout=True):
        step = max(_LEAST_ROWS, min(_CELLS // max(1, batch.num_columns), _MOST_ROWS))
        for start in range(0, len(batch), step):
            indexes: Sequence[int] = range(start, min(start + step, len(batch)))
            try:
                rows = _rows(batch, coarse, start, step)
            except (ValueError, OverflowError):
                rows, indexes = _one_by_one(source, before, batch, coarse, indexes)
            if rows:
                yield Batch(source.name, rows, partial(_place, source.name, before, indexes))


def read_batches(
    source: Source,
    columns: Collection[str] | None = None,
    size: int = BATCH,
    groups: Collection[int] | None = None,
    any_layout: bool = False,
) -> Iterator[Batch]:
    """A file with no rows is one empty batch, which has its columns."""
    for before, batch, coarse in _parquet(source, columns, size, groups, any_layout):
        place = partial(_place, source.name, before, range(len(batch) + 1))
        exact = batch if coarse is None else int96.exact_batch(batch, coarse, place(0))
        yield Batch(source.name, [exact], place)


@contextmanager
def opened(
    source: Source,
    columns: Collection[str] | None = None,
    size: int = BATCH,
    any_layout: bool = False,
) -> Iterator[BatchReader]:
    """pyarrow's errors within the block are the file's."""
    try:
        reader = BatchReader(source.file, columns, size, any_layout)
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


def _rows(batch: Any, coarse: Any, start: int, length: int) -> list[dict[str, Any]]:
    rows = rows_of(part := batch.slice(start, length))
    if coarse is not None:
        int96.mend_rows(rows, part, coarse.slice(start, length))
    return rows


def _one_by_one(
    source: Source, before: int, batch: Any, coarse: Any, indexes: Sequence[int]
) -> tuple[list[dict[str, Any]], list[int]]:
    rows, kept = [], []
    way_out = "allow such rows with maxBadRecords (--max-bad-records)"
    if coarse is None or int96.has_exact_batch(batch, coarse):
        way_out = f"use the format batches, or {way_out}"
    for index in indexes:
        try:
            rows += _rows(batch, coarse, index, 1)
            kept.append(index)
        except (ValueError, OverflowError) as error:
            problem = f"a value has no form in Python ({error}): {way_out}"
            source.skip(bad_input(_place(source.name, before, [index], 0), problem), "")
    return rows, kept


def _parquet(
    source: Source,
    columns: Collection[str] | None = None,
    batch_size: int = BATCH,
    groups: Collection[int] | None = None,
    any_layout: bool = False,
) -> Iterator[tuple[int, Any, Any]]:
    """For the piece's row groups: the number of rows before a batch, then `with_int96`'s two."""
    piece = source.piece
    if not piece.size:
        return
    with opened(source, columns, batch_size, any_layout) as reader:
        rows, total = 0, sum(reader.group_sizes)
        if not total and piece.start == 0:
            yield 0, pa.RecordBatch.from_pylist([], reader.schema), None
        for number, size in enumerate(reader.group_sizes):
            before, rows = rows, rows + size
            # A group lies where its first row would, were rows of one size: planning reads nothing.
            is_in_piece = size and piece.start <= piece.size * before // total < piece.end
            if is_in_piece and (groups is None or number in groups):
                for batch, coarse in reader.with_int96(number):
                    yield before, batch, coarse
                    before += len(batch)


def _place(name: str, before: int, indexes: Sequence[int], at: int) -> str:
    return Place(name, "row", before + indexes[at] + 1)


def row_groups_for(where: Any, fields: Sequence[Any], file: BinaryIO) -> set[int] | None:
    """The row groups that may match, by their least and greatest values. None: all."""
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
