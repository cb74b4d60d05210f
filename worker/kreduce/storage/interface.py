"""What kreduce needs of a place for files."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol

WITHOUT_RANGES = "whole "  # begins the version of a file that can be read only from its start
SMALL_FILE = 1 << 20  # one of up to this size comes whole with the first request
# What a network or FUSE file system answers while its server cannot be reached.
_AWAY = {errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.ECONNABORTED}
_AWAY |= {errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH}


def is_away(error: BaseException) -> bool:
    """Whether storage failed in a way that is likely to pass, and is no fault of the job."""
    return isinstance(error, OSError) and error.errno in _AWAY


class ChangedError(OSError):
    """A file is no longer the version that was listed."""

    def __init__(self, path: str) -> None:
        super().__init__(errno.ECANCELED, "it changed while it was read", path)


class Entry(NamedTuple):
    path: str
    size: int = 0
    version: str = ""  # the mtime or the ETag
    is_folder: bool = False

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def is_visible(name: str) -> bool:
    """Whether a walk takes this name in. Those that start with _ or a dot are mostly left out.

    The exceptions are Hive's folders such as `_day=1`, and the marks of Delta and Hudi tables and
    of a trial's output.
    """
    if name.startswith("_"):
        return "=" in name or name in ("_delta_log", "_LIMITED")
    return not name.startswith(".") or name.startswith(".hoodie")


class Readable(Protocol):
    """What it takes to read one file."""

    def stat(self, path: str) -> Entry | None:
        """The file or folder at this path, if there is one."""

    def open(self, path: str, known: Entry | None = None, end: int | None = None) -> BinaryIO:
        """A seekable, buffered file to read.

        If it is not the `known` version, this or a read raises ChangedError. S3 is not asked
        before the first read then. Little is fetched ahead beyond `end`, where reading will stop.
        """

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes:
        """A range of a file. It is short only if the file is."""


class Storage(Readable, Protocol):
    def is_file(self, path: str) -> bool:
        """Cheaper than `stat`, which must also look for a folder."""

    def names(self, folder: str) -> list[str]:
        """The names of a folder's files and folders. A missing folder has none."""

    def entries(self, folder: str, wanted: Callable[[str], object]) -> list[Entry]:
        """The files and folders in a folder whose names are wanted."""

    def walk(self, folder: str, wanted: Callable[[str], object] = is_visible) -> Iterator[Entry]:
        """Every file under a folder whose name is wanted, as those of the folders above it are."""

    def read_end(self, path: str, size: int) -> tuple[bytes, int]:
        """The last bytes of a file, and its size."""

    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        """A file to write from start to end, in a folder that exists.

        It is durable when the block ends. After an exception it does not exist.
        One that is seekable can also be read, and cut short.
        """

    def write(self, path: str, data: bytes, *, parents: bool = False) -> None:
        """Makes or replaces a small file, atomically and durably."""

    def make_folder(self, folder: str, *, parents: bool = False) -> None:
        """Makes a folder, durably, unless it exists. S3 has no need of one."""

    def place(self, source: Entry, target: str) -> None:
        """Atomically gives `target` the content of `source`. A disk renames; S3 copies.

        It returns only once the target is known to have that content.
        """

    def discard(self, entries: Sequence[Entry], fence: str) -> None:
        """Takes files and folders away, unless the fence, a file of unique content, is gone."""

    def sync(self, folder: str) -> None:
        """Makes the renames in a folder durable."""

    def remove(self, path: str) -> None:
        """Removes a file, if it exists."""

    def remove_tree(self, folder: str) -> None:
        """Removes a folder with all that is in it, if it exists."""

    def remove_if_empty(self, folder: str) -> None: ...
