"""CSV as batches of strings. pyarrow parses each block in which no row needs a closer look."""

from array import array
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.formats.csv.native import parse_natively
from kreduce.formats.csv.rows import CsvPiece
from kreduce.formats.row_batches import as_batches
from kreduce.formats.source import Batch, Source
from kreduce.formats.text import BLOCK_SIZE

# Each column of a batch has a fixed cost, so a wide table needs larger blocks to spread it over.
_BLOCK_FOR_A_COLUMN = 512
_LARGEST_BLOCK = 8 * BLOCK_SIZE


def read_batches(source: Source) -> Iterator[Batch]:
    table = CsvPiece(source)
    size = min(max(BLOCK_SIZE, len(table.names) * _BLOCK_FOR_A_COLUMN), _LARGEST_BLOCK)
    for before, block in table.blocks(size):
        if (batch := _plain_csv(block, table)) is not None:
            table.check_for_joined_lines(before, block, len(batch))
            yield Batch(source.name, [batch], _places(table, before, block))
        elif (rows := table.parse(before, block)).values:
            yield from as_batches(source, rows)


def _places(table: CsvPiece, before: int, block: str) -> Callable[[int], str]:
    """A row may have several lines, so the block is parsed again if a place is asked for."""
    parse = cache(partial(table.parse, before, block))
    return lambda row: parse().place(row)


def _plain_csv(block: str, file: CsvPiece) -> Any:
    """A block as one batch of strings, or None if some row needs a closer look."""
    table = parse_natively(block, file.dialect, file.names)
    if not table or _has_blank_row(table) or _may_repeat_header(table, file):
        return None
    return table.combine_chunks().to_batches()[0]


def _may_repeat_header(table: Any, file: CsvPiece) -> bool:
    names = [name.encode(errors="replace") for name in file.first_names]
    ends = array("i", accumulate(map(len, names), initial=0))
    buffers = None, pa.py_buffer(ends), pa.py_buffer(b"".join(names))
    known = pa.Array.from_buffers(pa.string(), len(names), buffers)  # pa.array would import pandas
    return bool(pc.any(pc.is_in(table[0], known)).as_py())


def _has_blank_row(table: Any) -> bool:
    blank = None
    for column in table.itercolumns():
        is_empty = pc.invert(pc.binary_length(column).cast(pa.bool_()))
        cells = pc.or_(is_empty, pc.utf8_is_space(column))
        blank = cells if blank is None else pc.and_(blank, cells)
        if not pc.any(blank).as_py():
            return False
    return True
