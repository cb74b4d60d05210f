"""The members of a tar file, in one pass from its start."""

import io
import posixpath
import tarfile
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, BinaryIO

from kreduce.formats.source import Piece
from kreduce.formats.tar import headers, open_tar
from kreduce.inputs.archives.stored import MemberFile, Stored, damage_of

_HEAD = 4 << 20  # bytes of a member that can be read again without decompressing the archive again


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
            elif info.isfile():
                yield Stored(info.name, info.size, _opener(archive.name, opened, info, is_stream))


def _opener(
    archive: str, opened: Any, info: tarfile.TarInfo, is_stream: bool
) -> Callable[[], io.RawIOBase]:
    name = f"{archive}/{info.name}"

    @cache
    def head() -> bytes:
        with damage_of(name, "tar"):
            return bytes(opened.extractfile(info).raw.read(_HEAD)) if is_stream else b""

    return lambda: MemberFile(
        name, "tar", opened.extractfile(info).raw, info.size, is_stream, head()
    )
