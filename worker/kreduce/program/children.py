"""The processes that job code starts, by `fork` or with multiprocessing."""

import marshal
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from kreduce import task_state
from kreduce.core import refuse_pairs

_FOLDER = "KREDUCE_CHILDREN"  # the variable that leads a new interpreter to its job
_is_forked = False


def welcome_children(folder: Path, module: str, job: bytes) -> None:
    """A new interpreter gets functions by their module's name, so the job's must be importable."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "job").write_bytes(job)
    stub = "from kreduce.program.loading import load_in_child\nload_in_child(execute=True)\n"
    (folder / f"{module}.py").write_text(stub)
    os.environ[_FOLDER] = str(folder)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def join_parent() -> bytes | None:
    """In a new interpreter: returns the job that `welcome_children` was given."""
    if _FOLDER not in os.environ:
        return None
    task_state.enter_child(_ChildCounts().add, has_counters=False)
    return Path(os.environ[_FOLDER], "job").read_bytes()


def collect_counts() -> None:
    """Adds to the task's counts what its children have counted since the last call."""
    folder = os.environ[_FOLDER]
    for name in sorted(name for name in os.listdir(folder) if name.startswith("counts-")):
        with open(f"{folder}/{name}", "rb") as file, suppress(EOFError):  # it is just being made
            os.unlink(file.name)
            for counter, n in marshal.load(file).items():
                task_state.count(counter, n)


def leave_if_forked(error: BaseException | None) -> None:
    """Where job code returns to kreduce. A forked child must not go on as the task process."""
    if not _is_forked:
        return
    status = error.code if isinstance(error, SystemExit) else error
    with suppress(Exception):
        if error and not isinstance(error, SystemExit):
            sys.excepthook(type(error), error, error.__traceback__)
        sys.stdout.flush()
    os._exit(status if isinstance(status, int) else int(status is not None))


def watch_forks() -> None:
    os.register_at_fork(after_in_child=_after_fork)


def _after_fork() -> None:
    global _is_forked
    _is_forked = True
    refuse_pairs()
    task_state.enter_child(_ChildCounts().add, has_counters=True)


class _ChildCounts:
    """Keeps a child's counts in a file, which is always current, since a pool kills its workers."""

    def __init__(self) -> None:
        self._folder = os.getenv(_FOLDER)
        self._file: BinaryIO | None = None
        self._counts: dict[str, float] = {}

    def add(self, name: str, n: float) -> None:
        if not (self._file and os.fstat(self._file.fileno()).st_nlink):  # or it was collected
            path = f"{self._folder}/counts-{os.getpid()}-{os.urandom(4).hex()}"
            self._file, self._counts = open(path, "wb", buffering=0), {}  # noqa: SIM115
        self._counts[name] = self._counts.get(name, 0) + n
        os.pwrite(self._file.fileno(), marshal.dumps(self._counts), 0)
