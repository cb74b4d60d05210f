"""Parses JSON Lines into Python's values. Blank lines are no records."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec

from kreduce.formats.jsonl import array as json_array
from kreduce.formats.source import Batch, MisfitValueError, Source, bad_input, of_rows
from kreduce.formats.text import BATCH_SIZE, read_lines
from kreduce.model.reasons import TaskError

_ARRAY_OF_ROWS = "if the file is one array of rows, use the format rows"


def read_rows(source: Source, size: int = BATCH_SIZE) -> Iterator[Batch]:
    """The rows for the formats `rows` and `batches`, to which a file may be one array."""
    if json_array.is_array(source):
        return json_array.read_rows(source, size)
    return read_values(source, rows=True, size=size)


def read_values(source: Source, rows: bool = False, size: int = BATCH_SIZE) -> Iterator[Batch]:
    """With `rows`, a value that is not an object is a bad record."""
    first = source.piece.start == 0
    for batch in read_lines(source, size):
        if first:
            check_beginning(batch)
            first = False
        if (parsed := parse_lines(source, batch, rows)).values:
            yield parsed


def parse_lines(source: Source, lines: Batch, rows: bool) -> Batch:
    decoder = msgspec.json.Decoder(dict if rows else Any, float_hook=source.parse_float)
    try:
        return lines._replace(values=list(map(decoder.decode, lines.values)))
    except (ValueError, RecursionError):
        return _one_by_one(source, lines, rows)


def check_beginning(batch: Batch) -> None:
    """Skipping the bad lines of one long value would keep a few of its rows, in silence."""
    first, second, *_ = *islice(filter(None, map(str.strip, batch.values)), 2), "", ""
    cut_record = first.startswith("{") and second.startswith("{") and not first.endswith("[")
    if first.startswith(("[", "{")) and first.endswith(("[", "{", ",")) and not cut_record:
        raise bad_input(
            batch.place(0),
            "begins a JSON array or object of many lines, but JSON Lines has one whole value on "
            f"each line: {_ARRAY_OF_ROWS}; otherwise have the job take the whole file "
            "(--input-format files) and call json.loads",
        )


def _one_by_one(source: Source, batch: Batch, rows: bool) -> Batch:
    """Parses with Python's own parser, which takes the NaN that it writes and names the column."""
    values, kept = [], []
    for index, line in enumerate(batch.values):
        if not line.strip():
            continue
        problem = ""
        error_at: Callable[[str, str], TaskError] = bad_input
        try:
            value = json.loads(line, parse_float=source.parse_float)
            if rows and not isinstance(value, dict):
                error_at = MisfitValueError
                problem = "a table's row is a JSON object: "
                problem += _ARRAY_OF_ROWS if isinstance(value, list) else "mend the line"
        except json.JSONDecodeError as error:
            problem = (
                f"not JSON ({error.msg.removesuffix(' at')}, column {error.colno}): JSON Lines has "
                "one whole value on each line; if only a few are bad, mend them, or skip them with "
                "maxBadRecords (--max-bad-records)"
            )
        except (ValueError, RecursionError):
            problem = "a number is too long, or the nesting too deep, for Python to parse"
        if problem:
            source.skip(error_at(batch.place(index), problem), line)
        else:
            values.append(value)
            kept.append(index)
    return Batch(batch.key, values, of_rows(kept, batch.place))
