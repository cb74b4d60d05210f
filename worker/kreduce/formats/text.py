"""Bytes become text: the formats `lines`, `blocks`, `files` and `bytes`."""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, BinaryIO

from kreduce.formats.compression import compression_of
from kreduce.formats.source import (
    MAX_RECORD,
    MAX_WHOLE_FILE,
    Batch,
    Skip,
    Source,
    bad_input,
    too_large,
)
from kreduce.quantity import show_size
from kreduce.reasons import TaskError

BATCH_SIZE = 128 << 10  # its lines stay in the CPU's cache
BLOCK_SIZE = 1 << 20
# To number lines, a task reads what lies before its piece. Past this, that would cost too much.
MAX_COUNTED = 256 << 20

# Valid text never decodes to a lone surrogate, so one can mark the bytes that are not valid.
MARK = "\udfff"
_LINE_END = re.compile(rb"\r\n|\r|\n")
_SET_ENCODING = "set input.encoding (--encoding) to the file's, such as cp1252 or utf-16"
_NOT_TEXT = {
    "PAR1\x15": "is Parquet, not text: set input.format (--input-format) to parquet",
    f"\x1f{MARK}8b": "is compressed with gzip: give it the extension .gz",
    "PK\x03\x04": "is a zip archive or a workbook: unpack or export it, or write a splitter",
}


def _mark(error: Any) -> tuple[str, int]:
    return "".join(f"{MARK}{byte:02x}" for byte in error.object[error.start : error.end]), error.end


codecs.register_error("kreduce.mark", _mark)


def can_cut(encoding: str) -> bool:
    """Whether a line end can be told from its byte alone, anywhere in a file."""
    name = codecs.lookup(encoding).name
    return name.startswith(("utf-8", "ascii", "iso8859", "cp125", "koi8", "mac-"))


class Text:
    """The whole lines of a piece. As in Python, a line ends with LF, CRLF or CR."""

    def __init__(self, source: Source, newline: str | None = None) -> None:
        """With `newline=""`, line ends stay as they are; otherwise each becomes LF."""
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

    def blocks(self, size: int, count: bool = True) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of lines before it in the piece.

        Without `count`, the caller adds each block's lines to `lines`.
        """
        first = self._start == 0
        while block := self._read(size):
            before = self.lines
            block += self._read(MAX_RECORD + 2, line=True)
            if len(block) > MAX_RECORD:
                self._check_last_line(block)
            if count:
                self.lines += block.count("\n")
                if "\r" in block:
                    self.lines += block.count("\r") - block.count("\r\n")
            if first:
                block, first = self._check_beginning(block), False
            if block:
                yield before, block

    def next_line(self) -> str:
        """One line more than the last block had."""
        line = self._read(MAX_RECORD + 2, line=True)
        self._check_last_line(line)
        self.lines += 1
        return line

    def whole(self) -> str:
        return self._check_beginning(self._read(-1))

    def place(self, before: int, offset: int = 0) -> str:
        line = before + offset + 1
        if self._start > MAX_COUNTED:
            return f"{self._source.name}, line {line} after byte {self._start}"
        return f"{self._source.name}, line {self._lines_before + line}"

    def undecodable(self, line: str, number: int) -> tuple[TaskError, str]:
        """The error for a line with a MARK, and the line as it can be shown."""
        at = line.index(MARK)
        problem = (
            f"byte 0x{line[at + 1 : at + 3]} in column {at + 1} is not valid in the encoding "
            f"{self._source.options.encoding}: {_SET_ENCODING}, or leave it out if it is not text"
        )
        return bad_input(self.place(number), problem), line.replace(MARK, "\\x")

    def _read(self, size: int, line: bool = False) -> str:
        try:
            return self._file.readline(size) if line else self._file.read(size)
        except UnicodeError as error:  # utf-16 without a byte order mark
            encoding = self._source.options.encoding
            problem = f"{error}: set input.encoding (--encoding) to {encoding}-le, or the file's"
            raise bad_input(self._source.name, problem) from None

    def _check_last_line(self, block: str) -> None:
        end = len(block) - block.endswith(("\n", "\r")) - block.endswith("\r\n")
        if end - max(block.rfind("\n", 0, end), block.rfind("\r", 0, end)) - 1 > MAX_RECORD:
            raise too_large(
                self.place(self.lines + block.count("\n", 0, end)),
                f"a line may have {show_size(MAX_RECORD)} characters: "
                "read this file with a splitter",
            )

    def _check_beginning(self, text: str) -> str:
        # NUL is valid UTF-8, so UTF-16 would otherwise be read as nonsense, and in silence.
        head = text[:200]
        if head.startswith((f"{MARK}ff{MARK}fe", f"{MARK}fe{MARK}ff")) or (
            head.count("\0") > max(3, len(head) * 0.4)
            and (self._file.encoding == "utf-8" or head.startswith(("ÿþ", "þÿ")))  # as in cp1252
        ):
            if text.startswith("ustar", 257):
                problem = "is a tar archive: unpack it, or write a splitter"
                raise bad_input(self._source.name, problem)
            encoding = self._source.options.encoding
            problem = f"looks like UTF-16 from byte 0 on, not {encoding}: {_SET_ENCODING}"
            raise bad_input(self.place(0), problem)
        # Not latin-1, with which Streaming passes any bytes through.
        page = self._file.encoding
        if page.startswith("cp125") and head.startswith(codecs.BOM_UTF8.decode(page, "replace")):
            problem = f"has the byte order mark of UTF-8, so it is not {page}: use --encoding utf-8"
            raise bad_input(self._source.name, problem)
        for signature, problem in _NOT_TEXT.items():
            if head.startswith(signature):
                raise bad_input(self._source.name, problem)
        return text.removeprefix("\ufeff")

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
            lines = run.split("\n")
            if not lines[-1]:
                lines.pop()
            if whole:
                text.lines += len(lines)
            yield Batch(source.name, lines, partial(text.place, before))


def read_blocks(source: Source) -> Iterator[Batch]:
    text = Text(source)
    for first, block in text.blocks(BLOCK_SIZE):
        for before, run in _decodable(text, source.skip, first, block):
            lines = run if run.endswith("\n") else run + "\n"
            yield Batch(source.name, [lines], partial(text.place, before))


def read_bytes(source: Source) -> Iterator[Batch]:
    yield Batch(source.name, [_content(source)], lambda _: source.name)


def read_file(source: Source) -> Iterator[Batch]:
    source.file = io.BytesIO(_content(source))
    text = Text(source)
    content = text.whole()
    source.file.close()
    if (at := content.find(MARK)) < 0:
        yield Batch(source.name, [content], lambda _: source.name)
    else:
        line = content[content.rfind("\n", 0, at) + 1 : at + 200].partition("\n")[0]
        source.skip(*text.undecodable(line, content.count("\n", 0, at)))


def check_whole_file(name: str, size: int) -> None:
    if size > MAX_WHOLE_FILE:
        raise too_large(
            name,
            f"a file that is one record may have {show_size(MAX_WHOLE_FILE)} bytes: "
            "read it as lines or blocks (--input-format), or with a splitter",
        )


def _content(source: Source) -> bytes:
    if not compression_of(source.name):
        return source.file.read(source.piece.size)
    content = io.BytesIO()
    while data := source.file.read(BLOCK_SIZE):
        content.write(data)
        check_whole_file(source.name, content.tell())
    return content.getvalue()
