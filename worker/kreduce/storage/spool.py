"""A stream that can be read only in order, as a file: what has come of it is kept on disk."""

import io
import tempfile
from collections.abc import Iterator
from typing import Any

_IN_MEMORY = 4 << 20


class Spool(io.RawIOBase):
    """It takes no more `chunks` than its reader needs. Together they have `size` bytes."""

    def __init__(self, chunks: Iterator[bytes], size: int) -> None:
        self._chunks = chunks
        self._size = size
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._position = self._kept = 0
        self._error: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._kept)
        while self._kept <= self._position < self._size:
            self._kept += self._file.write(self._next_chunk())
        self._file.seek(self._position)
        self._position += (size := self._file.readinto(buffer))
        return size

    def close(self) -> None:
        self._chunks = iter(())
        self._file.close()
        super().close()

    def _next_chunk(self) -> bytes:
        """A stream that has failed does so again, and never seems to end."""
        try:
            if chunk := next(self._chunks, b""):
                return chunk
        except Exception as error:
            self._error = error
        raise self._error or EOFError
