"""The two ways in which a command fails, and how it says so."""

import re
import sys


class CommandError(Exception):
    """The call was right, but the work failed."""

    status = 1


class UsageError(CommandError):
    """The call was wrong."""

    status = 2


def say(message: str) -> None:
    """Only results go to standard output."""
    print(f"kreduce: {printable(message)}", file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Messages and counters quote a job's data, which must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda m: f"\\x{ord(m[0]):02x}", text)
