"""One run at a time on this machine writes to an output, and one uses a cache."""

import fcntl
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from kreduce.model.settings import is_remote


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


def hold_cache(path: str, say: Callable[[str], None]) -> AbstractContextManager[None]:
    """A cache in S3 is locked by way of a local folder that stands for it."""
    message = f"waiting for another run that uses the cache {os.path.dirname(path)}"
    if is_remote(path):
        path = f"{tempfile.gettempdir()}/kreduce-cache-{zlib.crc32(path.encode()):08x}"
    return hold_output(path, lambda _: say(message))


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
