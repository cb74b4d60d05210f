"""Compressions, which are known by their extensions, and the libraries of the four we write."""

import io
import sys
from typing import Any, BinaryIO

from kreduce.formats.signatures import UNREADABLE_EXTENSIONS
from kreduce.model.spec import Compression

EXTENSIONS: dict[Compression, str] = {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zstd": ".zst"}
_READABLE: dict[str, str] = {
    **{extension: kind for kind, extension in EXTENSIONS.items()},
    ".gzip": "gzip",
    ".tgz": "gzip",
    ".tbz": "bz2",
    ".tbz2": "bz2",
    ".txz": "xz",
    ".tzst": "zstd",
    ".zstd": "zstd",
    ".deflate": "deflate",
    ".snappy": "snappy",
    ".lz4": "lz4",
}


def last_extension(name: str) -> str:
    """`.gz` for `a.CSV.GZ`."""
    _, dot, extension = name.rpartition("/")[2].rpartition(".")
    return dot and f".{extension.lower()}"


def compression_of(name: str) -> str | None:
    return _READABLE.get(last_extension(name))


def extension_of(name: str) -> str:
    """`.csv` for `a.CSV.gz`."""
    last = last_extension(name)
    packed = last in _READABLE or last in UNREADABLE_EXTENSIONS
    return last_extension(name[: -len(last)]) if packed else last


def open_stream(file: BinaryIO, kind: str, mode: Any) -> Any:
    """Closing the result leaves `file` open."""
    if kind == "gzip" and mode == "rb":
        from isal import isal_zlib  # three times as fast as Python's own

        # IGzipFile reads 512 KiB ahead, so the file's offset would not tell the share that is done.
        return io.BufferedReader(isal_zlib._GzipReader(file, 32 << 10))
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
    window = zstd.DecompressionParameter.window_log_max  # by default less than `--long` may need
    return zstd.open(file, mode, options={window: window.bounds()[1]} if mode == "rb" else None)
