"""Storage on a local or network file system."""

import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from kreduce.observer import unobserved
from kreduce.storage.interface import ChangedError, Entry, is_visible

_REMOVAL_PASSES = 10


class Disk:
    """What kreduce reads this way is not among the things that job code has read."""

    @unobserved()
    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(path, os.stat(path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def is_file(self, path: str) -> bool:
        return (entry := self.stat(path)) is not None and not entry.is_folder

    @unobserved()
    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def entries(self, folder: str, wanted: Callable[[str], object]) -> list[Entry]:
        return list(self._in_order(folder, wanted))

    def _in_order(self, folder: str, wanted: Callable[[str], object]) -> Iterator[Entry]:
        for name in sorted(filter(wanted, self.names(folder))):
            path = os.path.join(folder, name)
            if entry := self.stat(path):
                yield entry
            elif os.path.islink(path):
                raise FileNotFoundError(errno.ENOENT, "a link to nothing", path)

    def walk(
        self,
        folder: str,
        wanted: Callable[[str], object] = is_visible,
        above: tuple[str, ...] = (),
    ) -> Iterator[Entry]:
        real = os.path.realpath(folder)
        if real in above:  # a link back to a folder that is being read
            return
        for entry in self._in_order(folder, lambda name: wanted(name) and name != "lost+found"):
            if entry.is_folder:
                yield from self.walk(entry.path, wanted, (*above, real))
            else:
                yield entry

    @unobserved()
    def open(self, path: str, known: Entry | None = None, end: int | None = None) -> BinaryIO:
        file = open(path, "rb")  # noqa: SIM115
        # Not a stat of the path: NFS answers that from its cache, and asks the server at an open.
        if known and _entry(path, os.fstat(file.fileno())) != known:
            file.close()
            raise ChangedError(path)
        return file

    @unobserved()
    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes:
        with open(path, "rb") as file:
            file.seek(start)
            return file.read(size)

    @unobserved()
    def read_end(self, path: str, size: int) -> tuple[bytes, int]:
        with open(path, "rb") as file:
            whole = file.seek(0, os.SEEK_END)
            file.seek(max(0, whole - size))
            return file.read(size), whole

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        try:
            with open(path, "w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
        except BaseException:
            with suppress(OSError):
                os.unlink(path)
            raise
        self.sync(os.path.dirname(path))

    def write(self, path: str, data: bytes, *, parents: bool = False) -> None:
        folder, name = os.path.split(path)
        if parents:
            self.make_folder(folder, parents=True)
        draft = f"{folder}/.{name}.{os.urandom(6).hex()}"
        with self.create(draft) as file:
            file.write(data)
        os.replace(draft, path)
        self.sync(folder)

    @unobserved()
    def make_folder(self, folder: str, *, parents: bool = False) -> None:
        parent = os.path.dirname(folder)
        if parents and parent != folder and not os.path.isdir(parent):
            self.make_folder(parent, parents=True)
        with suppress(FileExistsError):
            os.mkdir(folder)
            self.sync(parent)

    def place(self, source: Entry, target: str) -> None:
        if not os.path.isdir(folder := os.path.dirname(target)):
            os.stat(source.path)  # a late attempt, whose source is gone, must make no folder
            self.make_folder(folder, parents=True)
        os.replace(source.path, target)

    def discard(self, entries: Sequence[Entry], fence: str) -> None:
        folder = os.path.dirname(fence)
        for entry in entries:
            try:
                os.rename(entry.path, f"{folder}/_old-{os.urandom(6).hex()}")
            except FileNotFoundError:
                os.stat(fence)  # if that is there, it is the entry that has gone already

    @unobserved()
    def sync(self, folder: str) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # SMB and FUSE may not offer it
                raise
        finally:
            os.close(descriptor)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(path)

    @unobserved()
    def remove_tree(self, folder: str) -> None:
        import shutil

        if not self.stat(folder):
            return
        # Zombies may still add files, and others may be removing the same folder.
        for _ in range(_REMOVAL_PASSES):
            shutil.rmtree(folder, ignore_errors=True)
            if not self.stat(folder):
                return
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)

    def remove_if_empty(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(folder)


def _entry(path: str, status: os.stat_result) -> Entry:
    if stat.S_ISDIR(status.st_mode):
        return Entry(path, is_folder=True)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.ESPIPE, "a pipe or device, not a file that can be read again", path)
    return Entry(path, status.st_size, str(status.st_mtime_ns))
