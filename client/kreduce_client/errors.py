"""The ways in which a call fails, and how things are said on the way."""

import re
import sys


class KreduceError(Exception):
    """The call was right, but the work failed."""

    exit_status = 1  # the command's


class UsageError(KreduceError):
    """The call was wrong."""

    exit_status = 2


class JobFailed(KreduceError):
    """A job failed. docs/troubleshooting.md explains `reason`. `traceback` may be empty."""

    def __init__(self, reason: str, message: str, traceback: str = "") -> None:
        super().__init__(reason, message, traceback)
        self.reason, self.message, self.traceback = reason, message, traceback

    def __str__(self) -> str:
        return printable(f"{self.reason}: {self.message}\n{self.traceback}".rstrip())


def say(message: str) -> None:
    """Prints a message to standard error, since only results go to standard output."""
    print(f"kreduce: {printable(message)}", file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Escapes control characters: a job's data, in a message, must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda m: f"\\x{ord(m[0]):02x}", text)
