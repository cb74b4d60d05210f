"""Bytes become text, in runs of whole lines. All formats of text read through this."""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, BinaryIO

from kreduce.core import split_lines
from kreduce.formats.signatures import NOT_TEXT, check_is_text
from kreduce.formats.source import (
    MAX_RECORD,
    Batch,
    Skip,
    Source,
    bad_input,
    too_large,
)
from kreduce.model.place import Place
from kreduce.model.quantity import show_size
from kreduce.model.reasons import TaskError

BATCH_SIZE = 128 << 10  # its lines stay in the CPU's cache
BLOCK_SIZE = 1 << 20
# To number lines, a task reads what lies before its piece. Past this, that would cost too much.
MAX_COUNTED = 256 << 20

# Valid text never decodes to a lone surrogate, so one can mark the bytes that are not valid.
MARK = "\udfff"
_LINE_END = re.compile(rb"\r\n|\r|\n")


def _mark(error: Any) -> tuple[str, int]:
    return "".join(f"{MARK}{byte:02x}" for byte in error.object[error.start : error.end]), error.end


codecs.register_error("kreduce.mark", _mark)


def can_cut(encoding: str) -> bool:
    """Whether a line end can be told from its byte alone, anywhere in a file."""
    name = codecs.lookup(encoding).name
    return name.startswith(("utf-8", "ascii", "iso8859", "cp125", "koi8", "mac-"))


def count_line_ends(text: str) -> int:
    ends = text.count("\n")
    return ends + text.count("\r") - text.count("\r\n") if "\r" in text else ends


class Text:
    """The whole lines of a piece. As in Python, a line ends with LF, CRLF or CR."""

    def __init__(self, source: Source, newline: str | None = None) -> None:
        """With `newline=""`, line ends stay as they are; otherwise each becomes LF."""
        check_is_text(source.name, source.head, source.options.encoding)
        self._source = source
        self.lines = 0  # read so far
        self._start, end = 0, sys.maxsize
        piece = source.piece
        if (piece.start, piece.end) != (0, piece.size):
            self._start = end = self._line_start(piece.start, piece.end)
            if self._start < piece.end:
                end = self._line_start(piece.end, min(piece.end + 4 * MAX_RECORD + 8, piece.size))
        file = io.BufferedReader(_Range(source.file, self._start, end))
        encoding = codecs.lookup(source.options.encoding).name.removesuffix("-sig")
        self._file = io.TextIOWrapper(file, encoding, "kreduce.mark", newline)
        self._at_file_start = self._start == 0

    def blocks(self, size: int, count: bool = True) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of lines before it in the piece.

        Without `count`, the caller adds each block's lines to `lines`.
        """
        while block := self.read(size):
            before = self.lines
            block += self._file.readline(MAX_RECORD + 2)
            if len(block) > MAX_RECORD:
                self._check_last_line(block)
            if count:
                self.lines += count_line_ends(block)
            yield before, block

    def read(self, size: int = -1) -> str:
        """The next characters, for a caller that needs no whole lines."""
        text = self._file.read(size)
        if self._at_file_start:
            self._at_file_start = False
            if text.startswith("\ufeff"):
                return text[1:] or self._file.read(size)
        return text

    def place(self, before: int, offset: int = 0) -> str:
        line = before + offset + 1
        if self._start > MAX_COUNTED:
            return Place(self._source.name, "line", line, f" after byte {self._start}")
        return Place(self._source.name, "line", self._lines_before + line)

    def undecodable(self, line: str, number: int) -> tuple[TaskError, str]:
        """The error for a line with a MARK, and the line as it can be shown."""
        at = line.index(MARK)
        encoding = self._source.options.encoding
        problem = f"byte 0x{line[at + 1 : at + 3]} in column {at + 1} is not valid in {encoding}: "
        if b"\0" in self._source.head and can_cut(encoding):
            problem += f"the file {NOT_TEXT}"
        else:
            problem += (
                "if the whole file was saved in another encoding, such as cp1252, set "
                "input.encoding (--encoding); if only a few lines were, mend them, "
                "or skip them with maxBadRecords (--max-bad-records); "
                "if it is not text, leave it out"
            )
        return bad_input(self.place(number), problem), line.replace(MARK, "\\x")

    def _check_last_line(self, block: str) -> None:
        end = len(block) - block.endswith(("\n", "\r")) - block.endswith("\r\n")
        if end - max(block.rfind("\n", 0, end), block.rfind("\r", 0, end)) - 1 > MAX_RECORD:
            raise too_large(
                self.place(self.lines + block.count("\n", 0, end)),
                f"a line may have {show_size(MAX_RECORD)} characters: "
                "read this file with a splitter",
            )

    def _line_start(self, position: int, limit: int) -> int:
        """Where the first line at or after a position starts, or else the limit."""
        if position == 0:
            return 0
        position -= 1
        size = 4096
        while position < limit - 1:
            # The one byte more tells CR from CRLF.
            found = _LINE_END.search(self._source.read_range(position, size + 1))
            if found and found.start() < size:
                return min(position + found.end(), limit)
            position += size
            size = min(size * 4, BLOCK_SIZE)
        return limit

    @cached_property
    def _lines_before(self) -> int:
        lines, last = 0, b""
        for position in range(0, self._start, 4 * BLOCK_SIZE):
            data = self._source.read_range(position, min(4 * BLOCK_SIZE, self._start - position))
            lines += data.count(b"\n") - (last + data[:1] == b"\r\n")
            if b"\r" in data:
                lines += data.count(b"\r") - data.count(b"\r\n")
            last = data[-1:]
        return lines


class _Range(io.RawIOBase):
    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        file.seek(start)
        self._file: Any = file
        self._left = end - start

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._file.readinto(memoryview(buffer)[: self._left])
        self._left -= size
        return size

    def readall(self) -> bytes:
        return b"".join(iter(partial(self.read, BLOCK_SIZE), b""))


def _decodable(text: Text, skip: Skip, before: int, block: str) -> Iterator[tuple[int, str]]:
    """A block, cut around the lines that cannot be decoded."""
    done = 0
    while (at := block.find(MARK, done)) >= 0:
        start = block.rfind("\n", 0, at) + 1
        end = block.find("\n", at) + 1 or len(block)
        if start > done:
            yield before, block[done:start]
            before += block.count("\n", done, start)
        skip(*text.undecodable(block[start:end].removesuffix("\n"), before))
        before, done = before + 1, end
    if done < len(block):
        yield before, block[done:]


def read_lines(source: Source, size: int = BATCH_SIZE) -> Iterator[Batch]:
    text = Text(source)
    for first, block in text.blocks(size, count=False):  # splitting counts for free
        whole = MARK not in block
        if not whole:
            text.lines += block.count("\n")
        for before, run in _decodable(text, source.skip, first, block):
            lines = split_lines(run)
            if whole:
                text.lines += len(lines)
            yield Batch(source.name, lines, partial(text.place, before))


def read_blocks(source: Source) -> Iterator[Batch]:
    text = Text(source)
    for first, block in text.blocks(BLOCK_SIZE):
        for before, run in _decodable(text, source.skip, first, block):
            lines = run if run.endswith("\n") else run + "\n"
            yield Batch(source.name, [lines], partial(text.place, before))
