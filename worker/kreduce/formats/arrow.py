"""Input through pyarrow: Parquet, and the format `batches`."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from kreduce.formats.csv_rows import Table
from kreduce.formats.json_lines import read_values
from kreduce.formats.source import Batch, Source, bad_input
from kreduce.formats.text import BLOCK_SIZE, MARK
from kreduce.spec import InputFormat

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


def read_batches(source: Source, layout: InputFormat) -> Iterator[Batch]:
    if layout == "csv":
        return _csv_batches(source)
    if layout == "jsonl":
        return map(_as_batch, read_values(source, rows=True, size=BLOCK_SIZE))
    return (
        Batch(source.name, [batch], partial(_row, source.name, before))
        for before, batch in _parquet(source)
    )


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


def _csv_batches(source: Source) -> Iterator[Batch]:
    table = Table(source)
    for before, block in table.blocks(BLOCK_SIZE):
        if (batch := _plain_csv(block, table)) is not None:
            yield Batch(source.name, [batch], partial(table.text.place, before))
        elif (rows := table.parse(before, block)).values:
            yield _as_batch(rows)


def _plain_csv(block: str, file: Table) -> Any:
    """A block as one batch of strings, or None if some row needs a closer look."""
    import pyarrow.compute as pc
    from pyarrow import csv as arrow_csv

    names, delimiter = file.names, file.delimiter
    if MARK in block or block.startswith("\ufeff") or file.spaced or not delimiter.isascii():
        return None
    data = block.encode()
    try:
        if '"' in block:  # pyarrow would take a stray quote in silence
            deque(file.reader(io.StringIO(block, newline="")), 0)
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowInvalid, csv.Error):
        return None
    blank = table
    for name in names:
        blank = blank.filter(pc.match_substring_regex(blank[name], r"^[\s\pZ]*$"))
    return None if len(blank) or not len(table) else table.combine_chunks().to_batches()[0]


def _as_batch(rows: Batch) -> Batch:
    try:
        return rows._replace(values=[pa.RecordBatch.from_struct_array(pa.array(rows.values))])
    except (ValueError, TypeError, OverflowError) as error:
        problem = f"the rows from here on make no table ({error}): use the format rows"
        raise bad_input(rows.place(0), problem) from None


def _row(name: str, before: int, index: int) -> str:
    return f"{name}, row {before + index + 1}"
