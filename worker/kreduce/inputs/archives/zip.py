"""The members of a zip file."""

import io
import posixpath
import stat
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

from kreduce.formats.source import Piece, bad_input, too_large
from kreduce.inputs.archives.stored import MemberFile, Stored, damage_of, read_at
from kreduce.model.quantity import show_size

MAX_DIRECTORY = 128 << 20  # bytes: about a million members
_ENCRYPTED, _UTF8 = 0x1, 0x800  # flags
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
_LONGEST_LINK = 4096


def members(archive: Piece, file: BinaryIO, expect: Callable[[int], None]) -> Iterator[Stored]:
    """In the order in which they lie. `expect` hears of all their bytes first."""
    with damage_of(archive.name, "zip"):
        opened = zipfile.ZipFile(_SmallReads(archive.name, file))
    infos = sorted(opened.infolist(), key=lambda info: info.header_offset)
    expect(sum(info.file_size for info in infos))
    if infos and not 0 <= infos[0].header_offset <= infos[-1].header_offset < archive.size:
        problem = "is one of several volumes, or is damaged: pack it again, as one file"
        raise bad_input(archive.name, problem)
    for info in infos:
        if (name := _name_of(info)).endswith("/"):
            yield Stored(name, 0, io.RawIOBase, is_folder=True)
            continue
        member = Stored(name, info.file_size, partial(_open, opened, archive.name, info))
        member = member._replace(is_in_piece=archive.holds(info.header_offset))
        if stat.S_ISLNK(info.external_attr >> 16):
            target = io.BufferedReader(member.open()).read(_LONGEST_LINK).decode(errors="replace")
            member = member._replace(link=posixpath.join(posixpath.dirname(name), target))
        yield member


def _name_of(info: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 and does not say so. PowerShell writes backslashes."""
    name = info.filename
    if not (info.flag_bits & _UTF8 or name.isascii()):
        try:
            name = name.encode("cp437").decode()
        except UnicodeError:  # in Japanese and Chinese code pages, half a letter may be a backslash
            return name
    return name.replace("\\", "/")


def _open(opened: zipfile.ZipFile, archive: str, info: zipfile.ZipInfo) -> io.RawIOBase:
    name = f"{archive}/{_name_of(info)}"
    if info.flag_bits & _ENCRYPTED:
        raise bad_input(name, "is encrypted: unpack the archive with its password")
    if info.compress_type not in _METHODS:
        method = zipfile.compressor_names.get(info.compress_type, info.compress_type)  # type: ignore[attr-defined]
        problem = f"is compressed with {method}, which Python cannot read: unpack it, as with 7z"
        raise bad_input(name, problem)
    with damage_of(name, "zip"):
        return MemberFile(
            name, "zip", partial(read_at, opened.open(info)), info.file_size, is_stream=True
        )


class _SmallReads:
    """zipfile reads the whole directory with one call, and then holds five times as much."""

    def __init__(self, name: str, file: BinaryIO) -> None:
        self._name = name
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        if size > MAX_DIRECTORY:
            raise too_large(
                self._name,
                f"a zip file's list of members may take {show_size(MAX_DIRECTORY)}, which is about"
                " a million of them: pack them into several archives",
            )
        return self._file.read(size)
