"""Pairs become a part of the output, as text, JSON Lines or Parquet."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, Protocol, runtime_checkable

from kreduce.core.errors import CellError
from kreduce.formats.compression import EXTENSIONS, compressed
from kreduce.formats.json_text import as_json
from kreduce.formats.pair_rows import PairRows, is_many_rows
from kreduce.reasons import Reason, TaskError
from kreduce.spec import Compression, OutputFormat
from kreduce.storage import storage_at

_BUFFER = 256 << 10


class Part(Protocol):
    def prepare(self, key: Any, value: Any) -> Any:
        """Checks a pair, and makes a copy of it for `write`. The part stays as it is."""

    def write(self, prepared: Any) -> None:
        """A part of lines also takes any bytes that are whole lines."""

    def finish(self) -> None: ...


@runtime_checkable
class BatchPart(Protocol):
    def write_batch(self, batch: Any) -> None:
        """Takes a record batch, and keeps none of its memory."""


def part_name(index: int, format: OutputFormat, compression: Compression | None) -> str:
    if format == "parquet":  # compressed inside
        return f"part-{index:05}.parquet"
    extension = ".jsonl" if format == "jsonl" else ""
    return f"part-{index:05}{extension}{EXTENSIONS[compression] if compression else ''}"


@contextmanager
def write_part(
    path: str,
    format: OutputFormat,
    compression: Compression | None,
    separator: str,
    schema: Any,
    workspace: str,
    pair_rows: PairRows,
) -> Iterator[Part]:
    """A part that is whole and durable when the block ends."""
    with ExitStack() as stack:
        file = stack.enter_context(storage_at(path).create(path))
        part: Part
        if format == "parquet":
            from kreduce.formats.parquet_part import ParquetPart

            part = stack.enter_context(ParquetPart(file, compression, schema, workspace, pair_rows))
        else:
            if compression:
                file = stack.enter_context(compressed(file, compression))
            part = _JsonLines(file, pair_rows) if format == "jsonl" else _Text(file, separator)
        yield part
        part.finish()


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


class _Lines:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._buffer = bytearray()

    def write(self, lines: bytes) -> None:
        self._buffer += lines
        if len(self._buffer) > _BUFFER:
            self._flush()

    def finish(self) -> None:
        self._flush()

    def _flush(self) -> None:
        self._file.write(self._buffer)
        self._buffer.clear()


class _Text(_Lines):
    def __init__(self, file: BinaryIO, separator: str) -> None:
        super().__init__(file)
        self._separator = as_text(separator)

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


class _JsonLines(_Lines):
    def __init__(self, file: BinaryIO, pair_rows: PairRows) -> None:
        super().__init__(file)
        self._pair_rows = pair_rows

    def prepare(self, key: Any, value: Any) -> bytes:
        if is_many_rows(key, value):
            return b"".join([as_json(row) + b"\n" for row in table_rows(value)])
        return as_json(self._pair_rows.row_of(key, value)) + b"\n"


def table_rows(table: Any) -> list[dict[str, Any]]:
    from kreduce.formats.columns.to_python import rows_of

    try:
        return rows_of(table)
    except (ValueError, OverflowError) as error:
        message = f"cannot write a table as JSON ({error}): cast that column to a string"
        raise TaskError(Reason.JOB_ERROR, message) from None
