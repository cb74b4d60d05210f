"""The cache's small files. One that is missing, damaged or of another version says nothing."""

import hashlib
import zlib
from typing import TypeVar

import msgspec

from kreduce.storage import storage_at

_MAGIC = b"krcach\x00\x01"  # the last byte is the version
_Note = TypeVar("_Note")


def digest(*parts: object) -> bytes:
    """A digest of plain values whose `ascii` form is the same in every process. So no sets."""
    return hashlib.sha256(ascii(parts).encode()).digest()[:16]


def write_note(path: str, note: object) -> None:
    body = msgspec.msgpack.encode(note)
    storage_at(path).write(path, _head(body) + body, parents=True)


def read_note(path: str, kind: type[_Note]) -> _Note | None:
    try:
        data = storage_at(path).read(path)
    except FileNotFoundError:
        return None
    body = data[len(_MAGIC) + 4 :]
    return msgspec.msgpack.decode(body, type=kind) if data.startswith(_head(body)) else None


def _head(body: bytes) -> bytes:
    return _MAGIC + zlib.crc32(body).to_bytes(4, "little")
