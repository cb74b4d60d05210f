"""The four compressions, known by their extensions."""

import io
import sys
from typing import Any, BinaryIO, cast

from kreduce.formats.source import bad_input
from kreduce.spec import Compression

EXTENSIONS: dict[Compression, str] = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}


def compression_of(name: str) -> Compression | None:
    lower = name.lower()
    return next((kind for kind, ending in EXTENSIONS.items() if lower.endswith(ending)), None)


def extension_of(name: str) -> str:
    """`.csv` for `a.CSV.gz`."""
    if kind := compression_of(name):
        name = name[: -len(EXTENSIONS[kind])]
    _, dot, extension = name.rpartition("/")[2].rpartition(".")
    return dot and f".{extension.lower()}"


def compressed(file: BinaryIO, kind: Compression) -> BinaryIO:
    """Closing the result leaves `file` open."""
    return cast(BinaryIO, _open(file, kind, "wb"))


def decompressed(file: BinaryIO, kind: Compression, name: str) -> BinaryIO:
    content = _open(file, kind, "rb")
    if kind in ("bz2", "xz"):
        # These take damage early in a later stream, as pbzip2 writes many, for the file's end.
        content._buffer.raw._trailing_error = ()
    return cast(BinaryIO, io.BufferedReader(_Checked(content, kind, name), 1 << 16))


def _open(file: BinaryIO, kind: Compression, mode: Any) -> Any:
    if kind == "gzip":
        import gzip

        return gzip.GzipFile("", mode, compresslevel=6, fileobj=file, mtime=0)
    if kind == "bz2":
        import bz2

        return bz2.open(file, mode)
    if kind == "xz":
        import lzma

        # The default preset takes 94 MiB to write.
        return lzma.open(file, mode, preset=2 if mode == "wb" else None)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.open(file, mode)


class _Checked(io.RawIOBase):
    """Names the file when it is damaged, also if a job's splitter is the one reading."""

    def __init__(self, file: Any, kind: Compression, name: str) -> None:
        self._file = file
        self._kind = kind
        self._name = name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._file.readinto(buffer))
        except Exception as error:
            # Each library has errors of its own, but only the storage's have an errno.
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            problem = "is cut short" if isinstance(error, EOFError) else f"is damaged ({error})"
            raise bad_input(
                self._name, f"the {self._kind} data {problem}: replace the file or leave it out"
            ) from None
