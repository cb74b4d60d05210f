"""The format `jsonl`: one JSON value on each line. Blank lines are no records."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec

from kreduce.formats.source import Batch, Source, bad_input
from kreduce.formats.text import BATCH_SIZE, read_lines


def read_values(source: Source, rows: bool = False, size: int = BATCH_SIZE) -> Iterator[Batch]:
    """With `rows`, a value that is not an object is a bad record."""
    decode = msgspec.json.Decoder(dict if rows else Any).decode
    for batch in read_lines(source, size):
        try:
            parsed = batch._replace(values=list(map(decode, batch.values)))
        except (ValueError, RecursionError):
            parsed = _one_by_one(source, batch, rows)
        if parsed.values:
            yield parsed


def _one_by_one(source: Source, batch: Batch, rows: bool) -> Batch:
    """With Python's own parser, which takes the NaN that it writes, and names the column."""
    values, kept = [], []
    for index, line in enumerate(batch.values):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
            problem = ""
            if rows and not isinstance(value, dict):
                problem = "a table's row is a JSON object: read other values with the format jsonl"
        except json.JSONDecodeError as error:
            problem = (
                f"not JSON ({error.msg}, column {error.colno}): JSON Lines has one whole value on "
                "each line; mend the file, or allow bad lines with maxBadRecords"
            )
        except (ValueError, RecursionError):
            problem = "a number is too long, or the nesting too deep, for Python to parse"
        if problem:
            source.skip(bad_input(batch.place(index), problem), line)
        else:
            values.append(value)
            kept.append(index)
    return Batch(batch.key, values, partial(_place, batch, kept))


def _place(batch: Batch, kept: Sequence[int], index: int) -> str:
    return batch.place(kept[index])
