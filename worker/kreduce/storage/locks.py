"""Lets the first of a worker's task processes do a piece of set-up for all of them."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def locked(path: str | os.PathLike[str], wait: Callable[[], None]) -> Iterator[None]:
    """While another process has the lock, `wait` is called to pause and to report progress."""
    with open(path, "w") as file:
        while not _try_lock(file.fileno()):
            wait()
        yield


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
