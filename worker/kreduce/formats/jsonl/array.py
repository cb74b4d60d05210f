"""A JSON file that is one array of rows. It is read as a stream, so it may be of any size."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kreduce.formats.compression import extension_of
from kreduce.formats.source import (
    MAX_RECORD,
    Batch,
    DamagedFileError,
    MisfitValueError,
    Source,
    bad_input,
    of_rows,
    too_large,
)
from kreduce.formats.text import BATCH_SIZE, MARK, Text
from kreduce.model.place import row_places
from kreduce.model.quantity import show_size
from kreduce.model.reasons import TaskError

_NOT_SPACE = re.compile(r"[^ \t\n]")
_LONGEST_TOKEN = 16  # but for strings. An error this near the buffer's end may only need more text


def is_array(source: Source) -> bool:
    head = source.head.decode(source.options.encoding, "ignore").lstrip("\ufeff \t\r\n")
    return bool(re.match(r"\[" if extension_of(source.name) == ".json" else r"\[\s*\{", head))


def read_rows(source: Source, size: int) -> Iterator[Batch]:
    """The plan cuts any JSON file as if it had lines. Of an array, the first piece gets all."""
    if source.piece.start:
        return
    source.piece = source.piece._replace(end=source.piece.size)
    array, place = _Array(source), row_places(source.name)
    rows: list[Any] = []
    numbers: list[int] = []
    characters = 0
    for number, (value, text) in enumerate(array.elements()):
        if MARK in text:
            source.skip(*array.undecodable(text))
        elif isinstance(value, dict):
            rows.append(value)
            numbers.append(number)
        else:
            problem = (
                "a table's row is a JSON object: for an array of other values, "
                "have the job take the whole file (--input-format files) and call json.loads"
            )
            source.skip(MisfitValueError(place(number), problem), text)
        characters += len(text)
        if rows and characters >= size:
            yield Batch(source.name, rows, of_rows(numbers, place))
            rows, numbers, characters = [], [], 0
    if rows:
        yield Batch(source.name, rows, of_rows(numbers, place))


class _Array:
    def __init__(self, source: Source) -> None:
        self._text = Text(source)
        self._decode = json.JSONDecoder(parse_float=source.parse_float).raw_decode
        self._buffer = ""
        self._at = 0  # in the buffer: the start of the element that is being read, or what follows
        self._lines_dropped = 0

    def elements(self) -> Iterator[tuple[Any, str]]:
        """The array's values, each with its text."""
        self._take("[")
        separator = self._take("]") if self._next_character() == "]" else ","
        while separator == ",":
            value, end = self._element()
            yield value, self._buffer[self._at : end]
            self._at = end
            separator = self._take(",]")
        if self._next_character():
            raise bad_input(
                self._place(self._at),
                "more follows the file's array: put each array of rows in a file of its own",
            )

    def undecodable(self, text: str) -> tuple[TaskError, str]:
        at = text.index(MARK)
        line = text[text.rfind("\n", 0, at) + 1 :].partition("\n")[0]
        error, _ = self._text.undecodable(line, self._line(self._at + at))
        return error, text.replace(MARK, "\\x")

    def _element(self) -> tuple[Any, int]:
        self._next_character()
        while True:
            near_the_end = len(self._buffer) - _LONGEST_TOKEN
            try:
                value, end = self._decode(self._buffer, self._at)
                if end < near_the_end or not self._read_more():
                    return value, end
            except json.JSONDecodeError as error:
                may_go_on = error.pos >= near_the_end or error.msg.startswith("Unterminated")
                if not (may_go_on and self._read_more()):
                    raise self._not_json(error.pos, error.msg) from None
            except (ValueError, RecursionError):
                problem = "a number is too long, or the nesting too deep, for Python to parse"
                raise bad_input(self._place(self._at), problem) from None

    def _take(self, expected: str) -> str:
        found = self._next_character()
        if not found or found not in expected:
            problem = f"Expecting {' or '.join(expected)}" if found else "it is cut short"
            raise self._not_json(self._at, problem)
        self._at += 1
        return found

    def _next_character(self) -> str:
        """Moves past white space. At the file's end there is none."""
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._at = len(self._buffer)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long element is parsed only a few times."""
        held = len(self._buffer) - self._at
        if held > MAX_RECORD + _LONGEST_TOKEN:
            problem = f"a row may have {show_size(MAX_RECORD)} characters: use a splitter"
            raise too_large(self._place(self._at), problem)
        if more := self._text.read(max(BATCH_SIZE, min(held, MAX_RECORD - held))):
            self._lines_dropped = self._line(self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _not_json(self, at: int, problem: str) -> TaskError:
        return DamagedFileError(
            self._place(at), f"not a whole JSON array ({problem}): mend the file"
        )

    def _line(self, at: int) -> int:
        return self._lines_dropped + self._buffer.count("\n", 0, at)

    def _place(self, at: int) -> str:
        return self._text.place(self._line(at))
