"""Carries counts from the processes that job code starts to the task's own.

A child keeps its totals in a file, which is always current, since a pool kills its workers.
"""

from __future__ import annotations

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from mmap import mmap
    from typing import BinaryIO

_PARENT = "KREDUCE_COUNTS"  # PID:FOLDER
_flag: mmap | bytes = b"\0"  # a child sets it, so that the parent can look after each record


def invite(folder: str) -> None:
    """Makes this task process the one to which its children report."""
    from mmap import mmap

    global _flag
    os.makedirs(folder, exist_ok=True)
    with open(f"{folder}/flag", "w+b") as file:
        file.truncate(1)
        _flag = mmap(file.fileno(), 1)
    os.environ[_PARENT] = f"{os.getpid()}:{folder}"


def is_child() -> bool:
    return _PARENT in os.environ and not os.environ[_PARENT].startswith(f"{os.getpid()}:")


def are_waiting() -> int:
    return _flag[0]


def take() -> Iterator[tuple[str, float]]:
    """What children have counted since the last call."""
    if isinstance(_flag, bytes) or not are_waiting():
        return
    import fcntl

    _flag[0], folder = 0, os.environ[_PARENT].partition(":")[2]
    for name in sorted(set(os.listdir(folder)) - {"flag"}):
        with open(f"{folder}/{name}", "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if data := file.read():  # or it is just being made
                os.unlink(file.name)
        yield from marshal.loads(data).items() if data else ()


class Sender:
    """Passes a child process's counts to its parent."""

    def __init__(self) -> None:
        self._folder = os.environ[_PARENT].partition(":")[2]
        self._flag = os.open(f"{self._folder}/flag", os.O_WRONLY)
        self._file: BinaryIO | None = None
        self._counts: dict[str, float] = {}

    def add(self, name: str, n: float) -> None:
        import fcntl

        if self._file:
            fcntl.flock(self._file, fcntl.LOCK_EX)
        if not (self._file and os.fstat(self._file.fileno()).st_nlink):  # or it was taken
            path = f"{self._folder}/{os.getpid()}-{os.urandom(4).hex()}"
            self._file, self._counts = open(path, "wb", buffering=0), {}  # noqa: SIM115
            fcntl.flock(self._file, fcntl.LOCK_EX)
        self._counts[name] = self._counts.get(name, 0) + n
        os.pwrite(self._file.fileno(), marshal.dumps(self._counts), 0)
        fcntl.flock(self._file, fcntl.LOCK_UN)
        os.pwrite(self._flag, b"\1", 0)
