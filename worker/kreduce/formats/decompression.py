"""Reads a compressed file as a stream, a little at a time, and refuses one that is not whole."""

import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, BinaryIO, cast

from kreduce.formats.compression import compression_of, open_stream
from kreduce.formats.position import ChunksAhead
from kreduce.formats.signatures import check_signature
from kreduce.formats.source import (
    DamagedFileError,
    Piece,
    head_of,
    is_from_content,
    too_large,
)
from kreduce.model.quantity import show_size

_CHUNK = 1 << 16
_TAR_PADDING = 10240
_LARGEST_HADOOP_CHUNK = 64 << 20  # Hadoop's default is 256 KiB
_ORDINARY_ZSTD_WINDOW = 128 << 20  # the most that zstd uses unless `--long` names a size
_WINDOW_SHARE = 0.6  # of the memory. Over half, so twice the window will do, less the worker's own
_LZ4_FRAME = re.compile(rb"\x04\x22\x4d\x18|[\x50-\x5f]\x2a\x4d\x18")  # the second is for metadata

Chunks = Iterator[bytes]


def content_of(piece: Piece, file: BinaryIO, memory: int) -> BinaryIO:
    """The file, decompressed if its extension names a codec."""
    codec = compression_of(piece.name) if piece.size else None
    # The extension of a.parquet.gz often names the compression inside the file.
    if not codec or head_of(file).startswith((b"PAR1", b"ORC", b"Obj\x01")):
        return file
    return decompressed(file, codec, piece.name, memory)


def decompressed(file: BinaryIO, kind: str, name: str, memory: int) -> BinaryIO:
    """`memory` is what the process may hold. A seek backwards may start over at the beginning."""
    stream = _Stream(partial(_checked_chunks, file, kind, name, memory))
    return cast(BinaryIO, io.BufferedReader(stream, _CHUNK))


def for_random_access(content: BinaryIO, stack: ExitStack) -> BinaryIO:
    """A stream's copy on the local disk, since each step back would decompress it anew."""
    if not getattr(getattr(content, "raw", None), "is_stream", False):
        return content
    import shutil
    import tempfile

    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(content, copy)
    copy.seek(0)
    return copy


def _checked_chunks(file: BinaryIO, kind: str, name: str, memory: int) -> Chunks:
    head, size = head_of(file), 0
    window = _zstd_window(head) if kind == "zstd" else 0
    try:
        for chunk in _chunks(file, kind, head):
            size += len(chunk)
            # The window takes memory only as it fills.
            if min(size, window) > max(memory * _WINDOW_SHARE, _ORDINARY_ZSTD_WINDOW):
                raise too_large(
                    name,
                    f"zstd --long gave it a window of {show_size(window)}, which reading holds in "
                    f"memory: give each task process {show_size(2 * window)} or more (--memory, "
                    "--processes), or compress it again without --long",
                )
            yield chunk
    except Exception as error:
        if not is_from_content(error):
            raise
        check_signature(name, head, expected=kind)
        problem = "is cut short" if isinstance(error, EOFError) else f"is damaged ({error})"
        raise DamagedFileError(
            name, f"the {kind} data {problem}: replace the file or leave it out"
        ) from None


def _chunks(file: BinaryIO, kind: str, head: bytes) -> Chunks:
    if kind == "deflate":
        return _zlib_chunks(file)
    if kind == "bz2":
        import bz2

        return _stream_chunks(file, bz2.BZ2Decompressor)
    if kind == "xz":
        import lzma

        return _stream_chunks(file, lzma.LZMADecompressor)
    if kind == "snappy":
        return _hadoop_chunks(file, _snappy)
    if kind == "lz4":
        if not _LZ4_FRAME.match(head):
            return _hadoop_chunks(file, _lz4)
        import lz4.frame

        content = lz4.frame.open(file)
    else:
        content = open_stream(file, kind, "rb")
    return iter(partial(content.read, _CHUNK), b"")


def _zlib_chunks(file: BinaryIO) -> Chunks:
    """One zlib stream after another. The library has no file object for these."""
    data = b""
    while data := data or file.read(_CHUNK):
        stream = zlib.decompressobj()
        while not stream.eof:
            chunk = stream.decompress(data, _CHUNK)
            if not (data or chunk or stream.eof):
                raise EOFError
            yield chunk
            data = stream.unused_data if stream.eof else stream.unconsumed_tail or file.read(_CHUNK)


def _stream_chunks(file: BinaryIO, begin: Callable[[], Any]) -> Chunks:
    """One stream after another. Python's own files take damage in a later one for the end."""
    data = b""
    while data := data + file.read(max(0, _CHUNK - len(data))):
        is_first = file.tell() == len(data)
        if not is_first and len(data) < _TAR_PADDING and not any(data):  # as bsdtar adds in a pipe
            return
        stream = begin()
        while not stream.eof:
            if stream.needs_input and not (data := data or file.read(_CHUNK)):
                raise EOFError
            yield stream.decompress(data, _CHUNK)
            data = b""
        data = stream.unused_data


def _hadoop_chunks(file: BinaryIO, unpack: Callable[[bytes, int], bytes]) -> Chunks:
    """A block is its unpacked size, then chunks that add up to it, each after its packed size."""

    def exactly(size: int) -> bytes:
        if size > _LARGEST_HADOOP_CHUNK:
            raise ValueError("not in Hadoop's block layout")
        if len(data := file.read(size)) < size:
            raise EOFError
        return data

    while first := file.read(1):
        left = int.from_bytes(first + exactly(3))
        while left:
            chunk = unpack(exactly(int.from_bytes(exactly(4))), min(left, _LARGEST_HADOOP_CHUNK))
            left -= len(chunk)
            yield chunk


def _snappy(packed: bytes, most: int) -> bytes:
    from cramjam import snappy

    if not 0 < snappy.decompress_raw_len(packed) <= most:
        raise ValueError("a chunk does not fit its block")
    return bytes(snappy.decompress_raw(packed))


def _lz4(packed: bytes, most: int) -> bytes:
    import lz4.block

    return cast(bytes, lz4.block.decompress(packed, uncompressed_size=most))


def _zstd_window(head: bytes) -> int:
    """The first frame's window size, by RFC 8878. The library does not tell it."""
    if len(head) < 6 or not head.startswith(b"\x28\xb5\x2f\xfd"):
        return 0
    if head[4] & 0x20:  # a single segment, whose window is its content's size
        return int.from_bytes(head[5 : 5 + (1 << (head[4] >> 6))], "little")
    return (8 + (head[5] & 7)) << (7 + (head[5] >> 3))


class _Stream(io.RawIOBase):
    is_stream = True

    def __init__(self, start: Callable[[], Chunks]) -> None:
        self._start = start
        self._rewind()

    def _rewind(self) -> None:
        self.chunks = ChunksAhead(self._start())
        self._rest = memoryview(b"")
        self._position = 0

    def _take(self, size: int) -> memoryview:
        rest = self._rest or memoryview(self.chunks.take())
        taken, self._rest = rest[:size], rest[size:]
        self._position += len(taken)
        return taken

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        taken = self._take(len(buffer))
        buffer[: len(taken)] = taken
        return len(taken)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while whence == io.SEEK_END and self._take(_CHUNK):
            pass
        target = offset if whence == io.SEEK_SET else self._position + offset
        if target < self._position:
            self._rewind()
        while self._position < target and self._take(target - self._position):
            pass
        return self._position
