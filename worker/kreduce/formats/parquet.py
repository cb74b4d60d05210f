"""Reads Parquet files, as rows or as batches."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from kreduce.formats.source import Batch, Source, bad_input
from kreduce.formats.text import BLOCK_SIZE

_ROWS_AS_DICTS = 1024
_MOST_ROWS = 65_536


def read_rows(source: Source) -> Iterator[Batch]:
    for before, batch in _parquet(source):
        for start in range(0, len(batch), _ROWS_AS_DICTS):
            place = partial(_row, source.name, before + start)
            try:
                rows = batch.slice(start, _ROWS_AS_DICTS).to_pylist()
            except (ValueError, OverflowError) as error:
                problem = f"a value has no form in Python ({error}): use the format batches"
                raise bad_input(place(0), problem) from None
            yield Batch(source.name, rows, place)


def read_batches(source: Source) -> Iterator[Batch]:
    for before, batch in _parquet(source):
        yield Batch(source.name, [batch], partial(_row, source.name, before))


def _parquet(source: Source) -> Iterator[tuple[int, Any]]:
    """The batches of the piece's row groups, each with the number of rows before it."""
    import pyarrow.parquet as pq

    piece = source.piece
    if not piece.size:
        return
    try:
        file = pq.ParquetFile(
            source.file, buffer_size=256 << 10, pre_buffer=False, page_checksum_verification=True
        )
        if len(set(names := file.schema_arrow.names)) < len(names):
            raise bad_input(source.name, "two columns have one name: rename one")
        rows = 0
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            before, rows = rows, rows + group.num_rows
            # A group lies where its first row would, were rows of one size: planning reads nothing.
            position = piece.size * before // max(1, file.metadata.num_rows)
            if group.num_rows and piece.start <= position < piece.end:
                fit = group.num_rows * 4 * BLOCK_SIZE // max(1, group.total_byte_size)
                size = max(1, min(fit, _MOST_ROWS))
                for batch in file.iter_batches(size, [number], use_threads=False):
                    yield before, batch
                    before += len(batch)
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        cause = str(error).partition("\n")[0]
        problem = f"not a whole Parquet file ({cause}): replace it or leave it out"
        raise bad_input(source.name, problem) from None


def _row(name: str, before: int, index: int) -> str:
    return f"{name}, row {before + index + 1}"
