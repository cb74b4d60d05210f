"""One writer an output, among the runs on this machine."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kreduce.settings import is_remote


@contextmanager
def hold_output(path: str, say: Callable[[str], None]) -> Iterator[None]:
    """Locks the output folder itself, so that no lock file is left behind."""
    folder = Path(path)
    made = [] if is_remote(path) else [f for f in (folder, *folder.parents) if not f.exists()]
    descriptor = None
    try:
        with suppress(OSError):  # the plan task says what is wrong with the path
            descriptor = None if is_remote(path) else _lock(folder, say)
        yield
    finally:
        for empty in made:
            with suppress(OSError):
                empty.rmdir()
        if descriptor is not None:
            os.close(descriptor)


def _lock(folder: Path, say: Callable[[str], None]) -> int:
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another run that writes to {folder}")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if folder.exists() and os.path.samestat(folder.stat(), os.fstat(descriptor)):
            return descriptor
        os.close(descriptor)  # the other run failed, and took its empty folder with it
