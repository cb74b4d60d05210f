"""Parses a block of CSV rows with pyarrow, where that surely agrees with Python's csv module."""

from typing import Any

import pyarrow as pa
from pyarrow import csv

from kreduce.formats.csv.dialect import Dialect
from kreduce.formats.text import MARK


def parse_natively(block: str, dialect: Dialect, names: list[str]) -> Any:
    """A table of strings, or None if some row needs a closer look."""
    delimiter, quote = dialect.delimiter, dialect.quoting != "none" and '"'
    if MARK in block or block.startswith("\ufeff") or dialect.spaced or not delimiter.isascii():
        return None
    block = dialect.with_doubled_quotes(block)
    if quote and quote in block and not dialect.has_sound_quotes(block):
        return None  # pyarrow would take a stray quote in silence
    data = block.encode()
    try:
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=delimiter, quote_char=quote, newlines_in_values=True),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
