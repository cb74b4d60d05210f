"""Idle task processes import the large libraries that the plan imports, while it does so.

The plan's process names each in a log, which the others on its machine follow. They run none of the
job's code, which could have set a library up before its import. So this holds only for libraries
that are set up by variables alone, and only as long as the job has changed none of those.
"""

import gc
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.machinery import PathFinder

LIBRARIES = frozenset(
    {
        *("duckdb", "numpy", "pandas", "polars", "scipy", "sklearn", "torch"),
        *("pyarrow", "pyarrow.acero", "pyarrow.compute", "pyarrow.dataset", "pyarrow.parquet"),
    }
)
_RARELY = 50_001  # new objects between two collections


class ImportLog:
    """An import hook that finds nothing."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._import_path: list[str] | None = None  # while it logs
        self._sought: tuple[str, str] | None = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        sys.meta_path.insert(0, self)
        usual = gc.get_threshold()
        gc.set_threshold(_RARELY)  # collections would take a fifth of the imports' time
        try:
            yield
        finally:
            if gc.get_threshold()[0] == _RARELY:  # or the job has set its own
                gc.set_threshold(*usual)
            self._import_path = None
            with suppress(ValueError):
                sys.meta_path.remove(self)

    def begin(self, own_folders: list[str]) -> None:
        """Call it before the job is loaded, once its folders are on the import path."""
        with suppress(OSError):
            if self in sys.meta_path and not _hide_modules(own_folders):
                self._import_path = [*sys.path]

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # To seek a library is not yet to import it. That shows when it imports its own parts.
        if self._sought and self._sought[0] in sys.modules:
            with suppress(OSError), open(self._path, "a") as log:
                log.write(" ".join(self._sought) + "\n")
            self._sought = None
        if name in LIBRARIES:
            if sys.path == self._import_path:
                self._sought = name, _digest_of_variables()
            else:
                self._import_path = None


def follow_log(path: str, wait_for_task: Callable[[float], bool]) -> Iterator[str]:
    """Imports what the log names, and yields each name, until a task has come."""
    done, quiet_since, pause = 0, time.monotonic(), 0.0
    while not wait_for_task(pause):
        try:
            with open(path) as log:
                name, digest = log.read().split("\n")[:-1][done].split()
        except (OSError, LookupError, ValueError):
            pause = 0.005 + (time.monotonic() - quiet_since) / 50
            continue
        if name not in sys.modules:
            if name not in LIBRARIES or digest != _digest_of_variables():
                return
            try:
                import_module(name)
            except Exception:  # the job's own import will say what is wrong
                return
        yield name
        done, quiet_since, pause = done + 1, time.monotonic(), 0.0


def _digest_of_variables() -> str:
    shared = (b"%b=%b" % each for each in os.environb.items() if each[0][:8] != b"KREDUCE_")
    return str(zlib.crc32(b"\0".join(sorted(shared))))


def _hide_modules(own_folders: list[str]) -> bool:
    """Whether a library may import other modules with these folders on the path than without."""
    own = [name for folder in own_folders for name in os.listdir(folder)]
    if any(name.endswith(".dist-info") for name in own):
        return True
    others = [each for each in sys.path if each not in (*own_folders, os.getcwd())]
    listed = (name for folder in others if os.path.isdir(folder) for name in os.listdir(folder))
    twice = _stems(own) & _stems(listed) - {"", "__init__"}
    return any(_has_module(own_folders, name) and _has_module(others, name) for name in twice)


def _stems(files: Iterable[str]) -> set[str]:
    return {name.partition(".")[0] for name in files}


def _has_module(folders: list[str], name: str) -> bool:
    spec = PathFinder.find_spec(name, folders)
    return bool(spec and spec.origin)
