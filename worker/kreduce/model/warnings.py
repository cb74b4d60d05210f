"""Warnings about things that are allowed, and probably not meant. They end up in `status.warnings`.

The module is not called `warnings`, which is Python's own.
"""

from collections.abc import Callable

MOST_WARNINGS = 8

_noted: dict[str, str] = {}


def warn(kind: str, message: str) -> None:
    """`message` is one line that names the way out. A job keeps the first of each `kind`."""
    if len(_noted) < MOST_WARNINGS:
        _noted.setdefault(kind, message.encode(errors="backslashreplace").decode())


def reword_warnings(reword: Callable[[str], str]) -> None:
    _noted.update({kind: reword(message) for kind, message in _noted.items()})


def warnings_so_far() -> dict[str, str]:
    return _noted.copy()


def take_warnings() -> dict[str, str]:
    """The messages since the last call, by kind."""
    taken = warnings_so_far()
    _noted.clear()
    return taken
