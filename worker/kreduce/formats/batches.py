"""The format `batches`: a table's rows as Arrow record batches."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from kreduce.formats import parquet
from kreduce.formats.csv_rows import Table
from kreduce.formats.json_lines import read_values
from kreduce.formats.source import Batch, Source, bad_input
from kreduce.formats.text import BLOCK_SIZE, MARK
from kreduce.spec import InputFormat


def read_batches(source: Source, layout: InputFormat) -> Iterator[Batch]:
    if layout == "csv":
        return _csv_batches(source)
    if layout == "jsonl":
        return map(_as_batch, read_values(source, rows=True, size=BLOCK_SIZE))
    return parquet.read_batches(source)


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
