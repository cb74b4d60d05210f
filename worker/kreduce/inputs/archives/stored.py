"""A member as its archive tells of it, and its content as a file."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from kreduce.formats.source import bad_input, is_from_content


class Stored(NamedTuple):
    name: str
    size: int
    open: Callable[[], io.RawIOBase]  # valid until the next member is asked for
    link: str | None = None  # what it leads to, from the archive's top


@contextmanager
def damage_of(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_from_content(error):
            raise
        cause = str(error) or "it ends early"
        problem = f"the {kind} archive is damaged or cut short ({cause})"
        raise bad_input(name, f"{problem}: replace the file or leave it out") from None


class MemberFile(io.RawIOBase):
    """Readers look at a file's start several times. With `head`, that asks nothing of `stream`."""

    def __init__(
        self, name: str, kind: str, stream: IO[bytes], size: int, is_stream: bool, head: bytes = b""
    ) -> None:
        self.is_stream = is_stream and len(head) < size  # whether a step back may start over
        self._described = name, kind
        self._stream = stream
        self._size = size
        self._head = head
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        start = self._position
        if len(self._head) <= start < self._size:
            with damage_of(*self._described):
                self._stream.seek(start)
                if not (data := self._stream.read(len(buffer))):
                    raise EOFError
        else:
            data = self._head[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
