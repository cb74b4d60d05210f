"""Failures of storage become TaskErrors where they arise, so none is taken for job code's own."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from kreduce.model.reasons import Reason, TaskError
from kreduce.storage.interface import is_away


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def storage_error(error: OSError, path: str = "") -> TaskError:
    problem = str(error.strerror or error).partition("\n")[0]
    if name := error.filename or path:
        problem = f"{name}: {problem}"
    if is_disk_full(error):
        return TaskError(Reason.DISK_FULL, f"the disk is full ({problem}): free or add space")
    return TaskError(Reason.STORAGE_AWAY if is_away(error) else Reason.STORAGE_ERROR, problem)


@contextmanager
def storage_errors(path: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise storage_error(error, path) from error
