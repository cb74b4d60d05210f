"""Goes through a tar file's headers. By itself, tarfile takes any damage for the file's end."""

import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self


class _StrictHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def open_tar(content: Any) -> tarfile.TarFile:
    return tarfile.TarFile(fileobj=content, tarinfo=_StrictHeader, encoding="utf-8")


def headers(archive: Any, passed: Callable[[int], object] = id) -> Iterator[tarfile.TarInfo]:
    """`passed` hears of the bytes that are about to be read or passed over."""
    while header := archive.next():
        archive.members.clear()  # or memory would grow with their number
        passed(header.size + tarfile.BLOCKSIZE)
        yield header
    # Reading to the end also has a codec check its sum.
    for rest in iter(partial(archive.fileobj.read, 1 << 16), b""):
        passed(len(rest))
        if rest.count(0) < len(rest):
            raise tarfile.ReadError("it has more after its end, as after `cat`")
