"""What the cache knows of a finished task."""

from msgspec import Struct

from kreduce.cache.facts import Fact
from kreduce.cache.notes import digest


class KeptFile(Struct, frozen=True, array_like=True):
    suffix: str  # after the result's name
    size: int
    # A copy of a file for the output has its checksum here, or in S3 its ETag. Intermediate files
    # have none, since their blocks are checked as they are read.
    check: str | None = None


class KeptResult(Struct, frozen=True, array_like=True):
    """One attempt's result. Its name holds the job's, so in a stage it means the same bytes."""

    name: str
    digest: bytes = b""  # of all that decided it. Empty if that is not known: then it is not reused
    has_written: bool = True
    files: tuple[KeptFile, ...] = ()
    counters: dict[str, int | float] = {}
    warnings: dict[str, str] = {}
    columns: bytes = b""  # a digest of those of its tables
    observed: bytes = b""  # the name of the last Observed of its process
    knows_task_number: bool = False  # then it is reused only for the task of that number
    pieces: int = 0  # to which it handed the rest of its records over


def digest_of_piece(parent: str, piece: int) -> bytes:
    """`parent` is the name of a result, whose rest holds all that decides the piece's."""
    return digest("piece", parent, piece)


class Observed(Struct, frozen=True, array_like=True):
    """What a process had read by the end of a task, beyond what it had read before."""

    before: bytes  # the name of an earlier one, or empty
    facts: list[Fact]


class Found(Struct):
    """What the lookup before a stage found out, for each of the stage's tasks."""

    digests: list[bytes]
    results: list[KeptResult | None]
