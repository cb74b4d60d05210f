"""Notices an edit to a command's script that is not among the job's files, and so is not kept."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from kreduce.model.reasons import Reason, TaskError

_SCRIPT_SUFFIXES = (".py", ".sh", ".pl", ".rb", ".awk", ".js", ".R", ".php", ".jar")


def scripts_of(words: Sequence[str], shipped: str | None) -> list[str]:
    """The program and what it interprets. Other arguments may be files that it writes itself."""
    scripts = [*words[:1], *(word for word in words[1:] if word.endswith(_SCRIPT_SUFFIXES))]
    return [os.path.abspath(path) for path in scripts if os.path.isabs(path) or not shipped]


def check_scripts(scripts: Iterable[str], since: float) -> None:
    for path in scripts:
        with suppress(FileNotFoundError):  # running it will say so
            if os.stat(path).st_ctime > since:  # unlike the mtime, `mv` and `cp -p` renew it
                raise TaskError(
                    Reason.CODE_CHANGED,
                    f"{path} changed while the job ran: run the job again, or ship it with -files,"
                    " so that the job keeps the version that it began with",
                )
