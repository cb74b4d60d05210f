"""The format `batches`: a table's rows as Arrow record batches."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from kreduce.formats import json_lines, parquet
from kreduce.formats.columns.rows import RowCopier, arrays_of
from kreduce.formats.csv_dialect import lines_of
from kreduce.formats.csv_rows import Table
from kreduce.formats.hive import add_to_rows
from kreduce.formats.source import Batch, FolderColumn, Source, bad_input
from kreduce.formats.text import BLOCK_SIZE, MARK
from kreduce.spec import InputFormat

# Each column of a batch has a fixed cost, so a wide table needs larger blocks to spread it over.
_BLOCK_FOR_A_COLUMN = 512
_LARGEST_BLOCK = 8 * BLOCK_SIZE
_BLANK = r"^[\s\pZ\v\x1c-\x1f\x85]*$"  # what `str.strip` takes away


def read_batches(source: Source, layout: InputFormat) -> Iterator[Batch]:
    readers = {"csv": _csv_batches, "jsonl": _json_batches, "parquet": parquet.read_batches}
    for batch in readers[layout](source):
        yield batch._replace(values=[_with(each, source.folder_columns) for each in batch.values])


def _with(batch: Any, columns: Sequence[FolderColumn]) -> Any:
    for name, value, is_integer in columns:
        if name not in batch.schema.names:
            scalar = pa.scalar(value, pa.int64() if is_integer else pa.string())
            batch = batch.append_column(name, pa.repeat(scalar, len(batch)))
    return batch


def _json_batches(source: Source) -> Iterator[Batch]:
    for rows in json_lines.read_rows(source, BLOCK_SIZE):
        # JSON rows may differ, and those that lack a column get the folder's, as they do as dicts.
        own = [c for c in source.folder_columns if any(c.name in row for row in rows.values)]
        yield from _as_batches(source, add_to_rows(own, rows))


def _csv_batches(source: Source) -> Iterator[Batch]:
    table = Table(source)
    size = min(max(BLOCK_SIZE, len(table.names) * _BLOCK_FOR_A_COLUMN), _LARGEST_BLOCK)
    for before, block in table.blocks(size):
        if (batch := _plain_csv(block, table)) is not None:
            yield Batch(source.name, [batch], partial(table.text.place, before))
        elif (rows := table.parse(before, block)).values:
            yield from _as_batches(source, rows)


def _plain_csv(block: str, file: Table) -> Any:
    """A block as one batch of strings, or None if some row needs a closer look."""
    from pyarrow import csv as arrow_csv

    names, dialect = file.names, file.dialect
    delimiter, quote = dialect.delimiter, dialect.quoting != "none" and '"'
    if MARK in block or block.startswith("\ufeff") or dialect.spaced or not delimiter.isascii():
        return None
    block = dialect.with_doubled_quotes(block)
    data = block.encode()
    try:
        if quote and quote in block:  # pyarrow would take a stray quote in silence
            deque(dialect.reader(lines_of(block)), 0)
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=delimiter, quote_char=quote, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowInvalid, csv.Error):
        return None
    if not len(table) or _has_blank_row(table):
        return None
    return table.combine_chunks().to_batches()[0]


def _has_blank_row(table: Any) -> bool:
    import pyarrow.compute as pc

    blank = None
    for column in table.itercolumns():
        cells = pc.match_substring_regex(column, _BLANK)
        blank = cells if blank is None else pc.and_(blank, cells)
        if not pc.any(blank).as_py():
            return False
    return True


def _as_batches(source: Source, rows: Batch) -> Iterator[Batch]:
    """Several, if the rows have so many different fields that one batch would be mostly nulls."""
    check, kept = RowCopier().copy, []
    for index, row in enumerate(rows.values):
        try:
            check(row)
            kept.append(index)
        except (UnicodeEncodeError, RecursionError) as error:
            fault = "too deep nesting" if type(error) is RecursionError else "half a surrogate pair"
            problem = (
                f"no table can hold this row, which has {fault}: "
                "use the format rows, or allow such rows with maxBadRecords"
            )
            source.skip(bad_input(rows.place(index), problem), ascii(row))
    done = 0
    try:
        for array, _ in arrays_of([rows.values[index] for index in kept]) if kept else ():
            batch = pa.RecordBatch.from_struct_array(array)
            yield Batch(rows.key, [batch], partial(_place_from, rows, kept[done]))
            done += len(batch)
    except ValueError as error:
        problem = f"the rows from here on make no table ({error}): use the format rows"
        raise bad_input(rows.place(kept[done]), problem) from None


def _place_from(rows: Batch, first: int, _: int) -> str:
    return rows.place(first)
