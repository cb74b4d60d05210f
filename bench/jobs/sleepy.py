"""Tasks that sleep. Given a marker path as `slow`, the first worker to run is ten times slower."""

import os
import time
from collections.abc import Iterator

import kreduce


def is_slow(marker: str) -> bool:
    """The marker holds the supervisor's PID, so a task process started anew is slow as well."""
    worker = str(os.getppid())
    try:
        os.symlink(worker, marker)
    except FileExistsError:
        return os.readlink(marker) == worker
    return True


def mapper(path: str, line: str) -> Iterator[tuple[str, int]]:
    slow = "slow" in kreduce.params and is_slow(kreduce.params["slow"])
    time.sleep(100 if slow else 10)
    yield line, 1
