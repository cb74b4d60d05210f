"""The formats with no columns: `lines`, `blocks`, `files` and `bytes`, and `text` for output."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO

from kreduce.arrow.pair_rows import is_many_rows, table_rows
from kreduce.core import Sink, TextSink
from kreduce.core.errors import CellError
from kreduce.formats import text
from kreduce.formats.compression import compression_of
from kreduce.formats.interface import Cut, FileFormat, LookInto, Part, PartOptions, Write
from kreduce.formats.json_text import as_json
from kreduce.formats.part_size import SizeEstimate
from kreduce.formats.source import MAX_WHOLE_FILE, Batch, Piece, Source, too_large
from kreduce.model.quantity import show_size
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.spec import InputSpec

_BUFFER = 256 << 10


class Lines(FileFormat):
    is_text = True

    def cut(self, encoding: str) -> Cut:
        return Cut.ANYWHERE if text.can_cut(encoding) else Cut.NEVER

    def read(self, source: Source) -> Iterator[Batch]:
        return text.read_lines(source)


class Blocks(Lines):
    def read(self, source: Source) -> Iterator[Batch]:
        return text.read_blocks(source)

    def first_of(self, record: Any, most: int) -> tuple[Any, int]:
        *lines, rest = record.split("\n", most)
        return record[: len(record) - len(rest)], len(lines)


class Bytes(FileFormat):
    takes_archives = True

    def survey(self, files: list[Piece], options: InputSpec, look_into: LookInto) -> list[str]:
        for file in files:
            _check_whole_file(file.name, file.size)
        return []

    def read(self, source: Source) -> Iterator[Batch]:
        yield Batch(source.name, [_content(source)], lambda _: source.name)


class Files(Bytes):
    is_text, takes_archives = True, False

    def read(self, source: Source) -> Iterator[Batch]:
        source.file = io.BytesIO(_content(source))
        decoder = text.Text(source)
        content = decoder.read()
        source.file.close()
        if (at := content.find(text.MARK)) < 0:
            yield Batch(source.name, [content], lambda _: source.name)
        else:
            line = content[content.rfind("\n", 0, at) + 1 : at + 200].partition("\n")[0]
            source.skip(*decoder.undecodable(line, content.count("\n", 0, at)))


class TextOutput(FileFormat):
    writes_rows = False

    def open_part(self, file: BinaryIO, options: PartOptions) -> AbstractContextManager[Part]:
        return nullcontext(_TextPart(file, options))


def _check_whole_file(name: str, size: int) -> None:
    if size > MAX_WHOLE_FILE:
        raise too_large(
            name,
            f"a file that is one record may have {show_size(MAX_WHOLE_FILE)} bytes: "
            "read it as lines or blocks (--input-format), or with a splitter",
        )


def _content(source: Source) -> bytes:
    if not compression_of(source.name):
        _check_whole_file(
            source.name, source.piece.size
        )  # the plan has not seen an archive's members
        return source.file.read(source.piece.size)
    content = io.BytesIO()
    while data := source.file.read(text.BLOCK_SIZE):
        content.write(data)
        _check_whole_file(source.name, content.tell())
    return content.getvalue()


def as_text(value: Any) -> bytes:
    """A key or value in text output: a `str` as it is, anything else as JSON."""
    if type(value) is float and math.isfinite(value):
        return repr(value).encode()
    if not isinstance(value, str):
        return as_json(value, keep_nan=True)
    try:
        return str.encode(value, errors="surrogateescape")
    except UnicodeEncodeError:
        raise TaskError(
            Reason.JOB_ERROR,
            f"cannot write {value!a:.80} as text, since half a surrogate pair is no UTF-8: "
            'mend it with .encode(errors="replace").decode(), or write jsonl',
        ) from None


class LinesPart(Part):
    """A part for which `prepare` gives whole lines, as bytes."""

    def __init__(self, file: BinaryIO, options: PartOptions) -> None:
        self._file = file
        self._buffer = bytearray()
        self._size = options.max_size and SizeEstimate(options.max_size, options.compression)

    def write(self, prepared: bytes) -> None:
        self._buffer += prepared
        if self._size:
            self.is_full = self._size.add(prepared)
        if len(self._buffer) > _BUFFER:
            self._flush()

    def finish(self) -> None:
        self._flush()

    def _flush(self) -> None:
        self._file.write(self._buffer)
        self._buffer.clear()


class _TextPart(LinesPart):
    def __init__(self, file: BinaryIO, options: PartOptions) -> None:
        super().__init__(file, options)
        self._separator = as_text(options.separator)

    def pair_sink(self, guarded: Callable[[Write], Write]) -> Sink:
        return TextSink(guarded(self.write), self._separator, as_text)

    def prepare(self, key: Any, value: Any) -> bytes:
        if is_many_rows(key, value):
            return b"".join(map(self._row, table_rows(value)))
        return self._line([half for half in (key, value) if half is not None])

    def _row(self, row: dict[str, Any]) -> bytes:
        cells = ["" if cell is None else cell for cell in row.values()]
        for cell in cells[:-1] if self._separator else ():
            if isinstance(cell, str) and self._separator in as_text(cell):
                raise CellError(cell, "the separator")
        return self._line(cells)

    def _line(self, cells: list[Any]) -> bytes:
        for cell in cells if len(cells) > 1 else ():
            if isinstance(cell, str) and ("\n" in cell or "\r" in cell):
                raise CellError(cell, "a line end")
        return self._separator.join(map(as_text, cells)) + b"\n"
