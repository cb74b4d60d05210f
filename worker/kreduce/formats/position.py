"""Tells what share of a piece has been read. It is an estimate, which is only shown."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import BinaryIO

# Decompressors read their file well ahead, so its offset says little until much has come out.
_LOOK_AHEAD = 4 << 20
_LARGE_FILE = 16 << 20  # of which that is a small share, so it is read without looking ahead


class Position:
    """By default it goes by the file's offset. A format that reads out of order sets `rows`."""

    def __init__(self) -> None:
        self.rows = 0  # that the piece has
        self.offset: int | None = None  # where the latest batch ends, if the format has read on
        self._by_offset: Callable[[], float] = float

    def follow(self, start: int, end: int, file: BinaryIO, content: BinaryIO) -> None:
        """`content` is what the format reads: the file itself, or its decompressed stream."""
        stream = getattr(content, "raw", None)

        def by_offset() -> float:
            offset = content.tell() if self.offset is None else self.offset
            if not isinstance(chunks := getattr(stream, "chunks", None), ChunksAhead):
                return (offset - start) / max(1, end - start)
            size: float = chunks.look_ahead(_LOOK_AHEAD if end < _LARGE_FILE else 0)
            if not chunks.has_ended:
                size *= end / max(1, file.tell())
            return offset / max(1, size)

        self._by_offset = by_offset

    def share(self, rows_read: int) -> float:
        """From 0 to 1, at the end of the latest batch."""
        try:
            share = rows_read / self.rows if self.rows else self._by_offset()
        except ValueError:  # a splitter has closed the file
            return 1.0
        return min(max(share, 0.0), 1.0)


class ChunksAhead:
    """A stream's chunks. Some can be decompressed early, and an error still comes in its turn."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.has_ended = False
        self._chunks = chunks
        self._held: deque[bytes] = deque()
        self._error: Exception | None = None
        self._made = self._given = 0

    def look_ahead(self, size: int) -> int:
        """Returns the size of all chunks so far."""
        while not self.has_ended and self._made - self._given < size:
            self._make()
        return self._made

    def take(self) -> bytes:
        """The next chunk, which is empty at the end."""
        if not (self._held or self.has_ended):
            self._make()
        # At each call: a splitter that caught it must not find a clean end of file next.
        if self._error and not self._held:
            raise self._error
        chunk = self._held.popleft() if self._held else b""
        self._given += len(chunk)
        return chunk

    def _make(self) -> None:
        try:
            chunk = next(filter(None, self._chunks), b"")
        except Exception as error:
            chunk, self._error = b"", error
        if chunk:
            self._held.append(chunk)
        self._made += len(chunk)
        self.has_ended = not chunk
