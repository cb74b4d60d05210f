"""The members of a tar file, in one pass from its start."""

import io
import posixpath
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

from kreduce.formats.source import Piece
from kreduce.formats.tar import headers, open_tar
from kreduce.inputs.archives.stored import MemberFile, Stored, damage_of, read_at
from kreduce.storage.spool import Spool

_MOST_KEPT, _HEAD = 1 << 30, 4 << 20  # of a larger member, only the head is kept
_CHUNK = 256 << 10


def members(
    archive: Piece, content: BinaryIO, expect: Callable[[int], None], is_stream: bool
) -> Iterator[Stored]:
    """`content` is decompressed. If it `is_stream`, a step back in it starts over."""
    with damage_of(archive.name, "tar"):
        opened = open_tar(content)
        for info in headers(opened, expect):
            if info.islnk() or info.issym():
                folder = posixpath.dirname(info.name) if info.issym() else "/"
                yield Stored(info.name, 0, io.RawIOBase, posixpath.join(folder, info.linkname))
            elif info.isdir():
                yield Stored(info.name, 0, io.RawIOBase, is_folder=True)
            elif info.isfile():
                with _opener(f"{archive.name}/{info.name}", opened, info, is_stream) as open_member:
                    yield Stored(info.name, info.size, open_member)


@contextmanager
def _opener(
    name: str, opened: Any, info: tarfile.TarInfo, is_stream: bool
) -> Iterator[Callable[[], io.RawIOBase]]:
    """Readers open a file more than once, and that must not decompress the archive again."""
    member = opened.extractfile(info)
    kept = 0 if not is_stream else info.size if info.size <= _MOST_KEPT else _HEAD
    chunks = (read_at(member.raw, at, min(_CHUNK, kept - at)) for at in range(0, kept, _CHUNK))
    with Spool(chunks, kept) as copy:

        def read(position: int, size: int) -> bytes:
            return read_at(copy if position < kept else member.raw, position, size)

        yield partial(MemberFile, name, "tar", read, info.size, is_stream and kept < info.size)
