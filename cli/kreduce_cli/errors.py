"""The two ways in which a command fails, and how it says so."""

import sys


class CommandError(Exception):
    """The call was right, but the work failed."""

    status = 1


class UsageError(CommandError):
    """The call was wrong."""

    status = 2


def say(message: str) -> None:
    """Only results go to standard output."""
    print(f"kreduce: {message}", file=sys.stderr, flush=True)
