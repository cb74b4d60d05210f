"""The processes that job code starts, by `fork` or with multiprocessing."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from kreduce.api import child_counts, task_state
from kreduce.core import refuse_pairs

_FOLDER = "KREDUCE_CHILDREN"  # the variable that leads a new interpreter to its job
_is_forked = False


def prepare_child_processes(folder: Path, module: str, job: bytes) -> None:
    """A new interpreter gets functions by their module's name, so the job's must be importable."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "job").write_bytes(job)
    stub = "from kreduce.program.loading import load_in_child\nload_in_child(execute=True)\n"
    (folder / f"{module}.py").write_text(stub)
    os.environ[_FOLDER] = str(folder)
    child_counts.invite(str(folder / "counts"))
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def join_parent() -> bytes | None:
    """In a new interpreter: returns the job that `prepare_child_processes` was given."""
    if _FOLDER not in os.environ:
        return None
    return Path(os.environ[_FOLDER], "job").read_bytes()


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
    task_state.after_fork()
