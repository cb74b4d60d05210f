"""The base of files that are read from elsewhere: a seek only moves a position."""

import io


class SizedFile(io.RawIOBase):
    """A subclass adds `readinto`, which reads at `_position` and moves it on."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position
