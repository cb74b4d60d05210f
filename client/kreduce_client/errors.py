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
    """`reason` is one word of docs/troubleshooting.md. `traceback` is the job's own, or empty."""

    def __init__(self, reason: str, message: str, traceback: str = "") -> None:
        super().__init__(reason, message, traceback)
        self.reason, self.message, self.traceback = reason, message, traceback

    def __str__(self) -> str:
        return printable(f"{self.reason}: {self.message}\n{self.traceback}".rstrip())


def say(message: str) -> None:
    """Only results go to standard output."""
    print(f"kreduce: {printable(message)}", file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Messages and counters quote a job's data, which must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda m: f"\\x{ord(m[0]):02x}", text)
