"""Fails a task that leaves a file among the job's shipped files, where it would be lost.

Each process has its own copy of those as its working folder, and the copy goes with the process.
"""

import os
import re

from kreduce.program.loading import Loader
from kreduce.program.model import invalid_job
from kreduce.tasks.context import TaskContext

# SQLite and others keep these beside a file that they only read.
_BY_PRODUCT = re.compile(r"[-.](wal|shm|journal|lock)$")
_MANY = 1000  # files. Of more, a task checks only whether a folder has changed
_Stamp = tuple[int, int]


class WorkingFolder:
    def __init__(self) -> None:
        self._path = ""
        self._files: dict[str, _Stamp] = {}
        self._folders: dict[str, _Stamp] = {}

    def watch(self, context: TaskContext, loader: Loader) -> None:
        """What the job wrote while it was loaded is its set-up, and no result."""
        # Hadoop's jobs know that their working folder is thrown away.
        path = "" if context.program.begin_task else context.plan.shipped_folder(loader) or ""
        if path != self._path:
            self._path, self._files, self._folders = path, *_stamps(path)

    def check_nothing_was_written(self) -> None:
        if len(self._files) > _MANY and all(_stamp(p) == old for p, old in self._folders.items()):
            return
        files, folders = _stamps(self._path)
        for path in (path for path, stamp in files.items() if stamp != self._files.get(path)):
            if (owner := _BY_PRODUCT.sub("", path)) == path or owner not in self._files:
                raise invalid_job(
                    f"job code wrote {os.path.relpath(path, self._path)} into the copy of the job's"
                    " files (--file), which is thrown away: write to an absolute path, or use"
                    " tempfile for what need not last"
                )
        self._folders = folders


def _stamps(top: str) -> tuple[dict[str, _Stamp], dict[str, _Stamp]]:
    """The size and time of each file below a folder, and of each folder."""
    files: dict[str, _Stamp] = {}
    folders = {}
    for folder, inner, names in os.walk(top) if top else ():
        inner[:] = [name for name in inner if name != "__pycache__"]
        folders[folder] = _stamp(folder)
        files |= {f"{folder}/{name}": _stamp(f"{folder}/{name}") for name in names}
    return files, folders


def _stamp(path: str) -> _Stamp:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
