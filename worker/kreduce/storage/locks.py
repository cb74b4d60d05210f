"""Lets the first of a worker's task processes do a piece of set-up for all of them."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def locked(path: str | os.PathLike[str], wait: Callable[[], None]) -> Iterator[None]:
    """While another process has the lock, `wait` is called to pause and to report progress."""
    with open(path, "w") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            wait()
        yield
