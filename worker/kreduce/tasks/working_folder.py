"""Fails a task that leaves a file among the job's shipped files, where it would be lost.

Each process has its own copy of those as its working folder, and the copy goes with the process.
"""

import os
import re
from collections.abc import Iterator

from kreduce.program.loading import Loader
from kreduce.program.model import invalid_job
from kreduce.tasks.context import TaskContext

# What Python, SQLite, DuckDB and others keep beside a file that they only read.
_BY_PRODUCT = re.compile(r"__pycache__|\..*|.*([-.](wal|shm|journal|lock))")


class WorkingFolder:
    def __init__(self) -> None:
        self._path: str | None = None
        self._sizes: dict[str, int] = {}

    def watch(self, context: TaskContext, loader: Loader) -> None:
        """What the job wrote while it was loaded is its set-up, and no result."""
        # Hadoop's jobs know that their working folder is thrown away.
        path = None if context.program.begin_task else context.plan.shipped_folder(loader)
        if path != self._path:
            self._path, self._sizes = path, dict(_sizes(path)) if path else {}

    def check_nothing_was_written(self) -> None:
        for path, size in _sizes(self._path) if self._path else ():
            if self._sizes.get(path) != size:
                raise invalid_job(
                    f"job code wrote {os.path.relpath(path, self._path)} into the copy of the job's"
                    " files (--file), which is thrown away: write to an absolute path, or use"
                    " tempfile for what need not last"
                )


def _sizes(folder: str) -> Iterator[tuple[str, int]]:
    for entry in list(os.scandir(folder)):
        if _BY_PRODUCT.fullmatch(entry.name):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _sizes(entry.path)
        else:
            yield entry.path, entry.stat(follow_symlinks=False).st_size
