"""Pairs become a part of the output, as text, JSON Lines or Parquet."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, Protocol

import msgspec

from kreduce.formats.compression import EXTENSIONS, compressed
from kreduce.reasons import Reason, TaskError
from kreduce.spec import Compression, Output, OutputFormat
from kreduce.storage import storage_at

_BUFFER = 256 << 10


class Part(Protocol):
    def add(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        """Writes pairs. Each is copied before the next is asked for."""

    def write(self, lines: bytes) -> None:
        """Writes lines that are already in the part's format."""

    def finish(self) -> None: ...


def part_name(index: int, format: OutputFormat, compression: Compression | None) -> str:
    if format == "parquet":  # compressed inside
        return f"part-{index:05}.parquet"
    extension = ".jsonl" if format == "jsonl" else ""
    return f"part-{index:05}{extension}{EXTENSIONS[compression] if compression else ''}"


@contextmanager
def write_part(
    path: str, format: OutputFormat, output: Output, schema: Any, workspace: str
) -> Iterator[Part]:
    """A part that is whole and durable when the block ends."""
    with ExitStack() as stack:
        file = stack.enter_context(storage_at(path).create(path))
        part: Part
        if format == "parquet":
            from kreduce.formats.parquet_part import ParquetPart

            part = stack.enter_context(ParquetPart(file, output.compression, schema, workspace))
        else:
            if output.compression:
                file = stack.enter_context(compressed(file, output.compression))
            part = _Lines(file, _json_lines if format == "jsonl" else _text_line(output.separator))
        yield part
        part.finish()


def as_text(value: Any) -> str:
    """A key or value in text output: a `str` as it is, anything else as JSON."""
    if isinstance(value, str):
        return str.__str__(value)
    if type(value) is float:
        return json.dumps(value)
    text = _as_json(value).decode()
    if "null" in text:  # perhaps for NaN or infinity, which text keeps
        plain = msgspec.to_builtins(value, enc_hook=_simplify)
        kept = json.dumps(plain, ensure_ascii=False, separators=(",", ":"))
        if kept.count("null") < text.count("null"):
            return kept
    return text


def is_table(value: Any) -> bool:
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(value, pyarrow.RecordBatch | pyarrow.Table)


def _simplify(value: Any) -> Any:
    if value is None or isinstance(value, bool):  # as a dict's key
        return json.dumps(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if hasattr(value, "isoformat"):  # pandas' timestamps
        return value.isoformat()
    for plain in (str, int, float):
        if isinstance(value, plain):
            return plain(value)
    raise TypeError(f"{type(value).__name__} has no form in JSON")


_encode = msgspec.json.Encoder(enc_hook=_simplify, decimal_format="number").encode


def _as_json(value: Any) -> bytes:
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise TaskError(
            Reason.JOB_ERROR,
            f"cannot write {value!r:.80} to the output ({error}): "
            "yield strings, numbers, lists and dicts from the last step",
        ) from None


def _text_line(separator: str) -> Callable[[Any, Any], bytes]:
    def line(key: Any, value: Any) -> bytes:
        text = separator.join([as_text(half) for half in (key, value) if half is not None])
        return f"{text}\n".encode(errors="surrogateescape")

    return line


def _json_lines(key: Any, value: Any) -> bytes:
    if key is None:
        if isinstance(value, dict):
            return _as_json(value) + b"\n"
        if is_table(value):
            return b"".join([_as_json(row) + b"\n" for row in value.to_pylist()])
    return _as_json({"key": key, "value": value}) + b"\n"


class _Lines:
    def __init__(self, file: BinaryIO, line: Callable[[Any, Any], bytes]) -> None:
        self._file = file
        self._line = line
        self._buffer = bytearray()

    def add(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        buffer, line = self._buffer, self._line
        for key, value in pairs:
            buffer += line(key, value)
            if len(buffer) > _BUFFER:
                self.finish()

    def write(self, lines: bytes) -> None:
        self.finish()
        self._file.write(lines)

    def finish(self) -> None:
        self._file.write(self._buffer)
        self._buffer.clear()
