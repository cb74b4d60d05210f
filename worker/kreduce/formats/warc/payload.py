"""Undoes the codings of an HTTP body.

Servers mislabel bodies, and some crawlers decode them and keep the headers. So a coding that has a
signature is undone only if the body begins with it.
"""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from fastwarc.stream_io import BrotliReader, ChunkedReader
from zlib_ng import zlib_ng

from kreduce.formats.compression import open_stream
from kreduce.formats.source import MAX_RECORD
from kreduce.model.quantity import show_size

_STEP = 64 << 10
_SMALL_STEP = 64  # for a body that breaks off: the read that fails gives nothing
_UNKNOWN = {"compress", "x-compress", "dcb", "dcz", "sdch", "aes128gcm"}


class PayloadError(Exception):
    """What a server sent cannot be read, though the file holds it whole."""


def _inflated(body: bytes, step: int) -> Iterator[bytes]:
    has_header = body.startswith(b"\x1f\x8b") or (
        body[0] & 0x8F == 8 and int.from_bytes(body[:2]) % 31 == 0
    )
    while True:
        stream = zlib_ng.decompressobj(47 if has_header else -15)  # gzip or zlib; bare deflate
        yield stream.decompress(body, MAX_RECORD + 1)
        if not stream.eof:
            raise EOFError("it ends early")
        if not (body := stream.unused_data).startswith(b"\x1f\x8b"):  # browsers ignore the rest
            return


def _read_by(reader: Callable[[io.BytesIO], Any], body: bytes, step: int) -> Iterator[bytes]:
    return iter(partial(reader(io.BytesIO(body)).read, step), b"")


_GZIP = re.compile(rb"\x1f\x8b"), _inflated
# By coding: its signature, and what undoes it.
_CODINGS: dict[str, tuple[re.Pattern[bytes], Callable[[bytes, int], Iterator[bytes]]]] = {
    "chunked": (re.compile(rb"[0-9a-fA-F]+[ \t]*(;.*)?\r\n"), partial(_read_by, ChunkedReader)),
    "gzip": _GZIP,
    "x-gzip": _GZIP,
    "deflate": (re.compile(b""), _inflated),
    "br": (re.compile(b""), partial(_read_by, BrotliReader)),
    "zstd": (
        re.compile(rb"\x28\xb5\x2f\xfd"),
        partial(_read_by, partial(open_stream, kind="zstd", mode="rb")),
    ),
}


def decoded(body: bytes, codings: str, is_partial: bool) -> bytes:
    """`codings` are in the order in which they were applied. A partial body gives its start."""
    for coding in reversed(codings.lower().replace(",", " ").split()):
        if body and coding in _UNKNOWN:
            raise PayloadError(f"its body has the coding {coding}, which kreduce cannot undo")
        if body and coding in _CODINGS and _CODINGS[coding][0].match(body):
            body = _undone(body, coding, is_partial)
    return body


def _undone(body: bytes, coding: str, is_partial: bool) -> bytes:
    content, most = io.BytesIO(), max(MAX_RECORD, len(body))
    try:
        for data in _CODINGS[coding][1](body, _SMALL_STEP if is_partial else _STEP):
            if content.tell() + len(data) > most:
                limit = show_size(MAX_RECORD)
                raise PayloadError(f"its body has over {limit} bytes once it is decompressed")
            content.write(data)
    except (PayloadError, MemoryError):
        raise
    except Exception as error:  # each library has its own
        if not (is_partial and content.tell()):
            raise PayloadError(f"its body is not valid as {coding} ({error})") from None
    return content.getvalue()
