"""A stream that can be read only in order, as a file: what has come of it is kept on disk."""

import tempfile
from collections.abc import Iterator
from typing import Any

from kreduce.storage.sized_file import SizedFile

_IN_MEMORY = 4 << 20


class Spool(SizedFile):
    """It takes no more `chunks` than its reader needs. Together they have `size` bytes."""

    def __init__(self, chunks: Iterator[bytes], size: int) -> None:
        super().__init__(size)
        self._chunks = chunks
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._kept = 0
        self._error: Exception | None = None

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
