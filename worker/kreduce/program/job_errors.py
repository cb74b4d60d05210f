"""What job code raises becomes a TaskError: one line, the user's own traceback, and the place."""

import os
import re
import reprlib
from collections.abc import Callable
from errno import EIO
from typing import Protocol

from kreduce.core import PairError, UnreadTagError
from kreduce.model import PACKAGE_FOLDER
from kreduce.model.reasons import MORE_MEMORY, Reason, TaskError
from kreduce.program.children import leave_if_forked
from kreduce.storage import is_away
from kreduce.storage.errors import is_disk_full, storage_error

HOW_TO_SHIP = (
    "on your machine, pip install it; on a cluster, add a package with --requirements FILE"
    " or --image, and your own module with --file or filesFrom"
)
_MAX_MESSAGE = 500
_PAIR_HINT = ": write `yield key, value`"  # the core's, which knows of no place to follow it
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 120


class Feed(Protocol):
    """Something that job code reads from."""

    @property
    def failure(self) -> BaseException | None: ...


class JobCode:
    """Guards calls of job code. A failure of a feed counts, whatever job code made of it."""

    def __init__(self, role: str, place: Callable[[], str], *feeds: Feed) -> None:
        self._role = role
        self._place = place
        self._feeds = feeds

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        leave_if_forked(error)
        if isinstance(error, KeyboardInterrupt):
            return
        error = next((feed.failure for feed in self._feeds if feed.failure is not None), error)
        if error is not None:
            raise job_error(error, self._role, self._place) from None


def job_error(error: BaseException, role: str, place: Callable[[], str]) -> TaskError:
    leave_if_forked(error)
    if isinstance(error, TaskError):
        if error.reason in (Reason.JOB_ERROR, Reason.LIMIT_EXCEEDED) and not error.place:
            error.place = place()
        return error
    # A splitter reads the input itself. An error with no file's name may be a socket's.
    if isinstance(error, OSError) and is_away(error) and (error.filename or error.errno == EIO):
        failure = storage_error(error)
        failure.place = printable(place())
        return failure
    if isinstance(error, UnreadTagError):
        tag = _short.repr(error.args[0])
        message = (
            f"{role} yielded to({tag}, ...), and nothing reads that tag: make step[{tag}] the"
            " source of an Output or of another step, or leave those pairs out"
        )
        return TaskError(Reason.INVALID_JOB, _one_line(message), place=printable(place()))
    if isinstance(error, PairError):
        message = f"in {role}: {error}"
        if message.endswith(_PAIR_HINT):
            message = message.removesuffix(_PAIR_HINT)
            message += " (write `yield key, value`, or return a list of pairs: `[(key, value)]`)"
    else:
        message = f"{role} raised {summary(error)}{shipping_hint(error)}"
        if isinstance(error, TypeError) and re.search(r"native\.(Values|Once)'", message):
            message += " (the values can only be read once, in order: take list(values) first)"
        if re.search(r"type null is not supported|input types \(.*\bnull\b", message):
            message += " (a column with no values has no type: give it one in the Input's `schema`)"
    reason = Reason.JOB_ERROR
    if isinstance(error, MemoryError):
        reason, message = Reason.OUT_OF_MEMORY, f"{message} ({MORE_MEMORY})"
    elif is_disk_full(error):
        reason = Reason.DISK_FULL
    trace = _own_traceback(error)
    failure = TaskError(reason, _one_line(message), place=printable(place()), traceback=trace)
    failure.raised = None if isinstance(error, PairError) else error
    return failure


def shipping_hint(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "mrjob":
        return " (install mrjob 0.7.4, or kreduce with its extra `mrjob`)"
    if isinstance(error, ModuleNotFoundError):
        return f" ({HOW_TO_SHIP})"
    path = error.filename if isinstance(error, FileNotFoundError) else None
    if isinstance(path, str) and not os.path.isabs(path):
        return " (a file that the job opens by a relative path is shipped with --file or filesFrom)"
    return ""


def key_place(key: object) -> str:
    return f"key {_short.repr(key)}"


def summary(error: BaseException) -> str:
    try:
        text = str(error).strip()
    except Exception:
        text = ""
    return _one_line(f"{type(error).__name__}: {text}" if text else type(error).__name__)


def printable(text: str) -> str:
    """The text without lone surrogates, which no report could carry."""
    return text.encode(errors="backslashreplace").decode()


def _one_line(text: str) -> str:
    return printable(text.partition("\n")[0][:_MAX_MESSAGE])


def _own_traceback(error: BaseException) -> str:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [frame for frame in part.stack if not _is_ours(frame.filename)]
        pending += [other for other in (part.__cause__, part.__context__) if other]
    if isinstance(error, PairError) and not report.stack:
        return ""
    return printable("".join(report.format()))


def _is_ours(file: str) -> bool:
    # The core's frames name their source by a relative path.
    return file.startswith(PACKAGE_FOLDER) or "kreduce/core/" in file
