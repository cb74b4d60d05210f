"""A member as its archive tells of it, and its content as a file."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from kreduce.formats.source import DamagedFileError, is_from_content
from kreduce.storage.sized_file import SizedFile


class Stored(NamedTuple):
    name: str
    size: int
    open: Callable[[], io.RawIOBase]  # valid until the next member is asked for
    link: str | None = None  # what it leads to, from the archive's top
    is_folder: bool = False
    is_in_piece: bool = True  # or else it is another task's


@contextmanager
def damage_of(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_from_content(error):
            raise
        cause = str(error) or "it ends early"
        problem = f"the {kind} archive is damaged or cut short ({cause})"
        raise DamagedFileError(name, f"{problem}: replace the file or leave it out") from None


class MemberFile(SizedFile):
    """One opening of a member. `read_at` gives some bytes from a position, up to a number."""

    def __init__(
        self, name: str, kind: str, read_at: Callable[[int, int], bytes], size: int, is_stream: bool
    ) -> None:
        super().__init__(size)
        self.is_stream = is_stream  # whether a step back may start over
        self._described = name, kind
        self._read_at = read_at

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        with damage_of(*self._described):
            if not (data := self._read_at(self._position, len(buffer))):
                raise EOFError
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def read_at(file: Any, position: int, size: int) -> bytes:
    file.seek(position)
    return bytes(file.read(size))
