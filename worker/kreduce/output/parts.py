"""The names of an output's parts, and their files."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, BinaryIO

from kreduce.arrow.pair_rows import is_table
from kreduce.formats.compression import EXTENSIONS, open_stream
from kreduce.formats.interface import FileFormat, Part, PartOptions
from kreduce.model.activity import Activity
from kreduce.model.spec import Compression
from kreduce.storage import storage_at

ACTIVITY = Activity.WRITING
_SLICES = 16  # of `max_size`: a table is written in such slices, so that a part can end within it


def part_name(
    index: int | str, format: FileFormat, compression: Compression | None, extension: str = ""
) -> str:
    outer = EXTENSIONS[compression] if compression and not format.inner_compressions else ""
    number = f"{index:05}" if isinstance(index, int) else index
    return f"part-{number}{extension or format.part_extension}{outer}"


def job_mark(uid: str) -> str:
    """What stands in the name of each part that a job puts beside those of others."""
    return "-" + hashlib.sha256(uid.encode()).hexdigest()[:12]


def commit_mark(uid: str, commit: str) -> str:
    """A job whose parts were made again gives them other names, since a log may list the first."""
    return job_mark(uid) + hashlib.sha256(commit.encode()).hexdigest()[:8]


def has_a_mark(name: str) -> bool:
    return bool(re.match(r"part-\d+-[0-9a-f]{20}(\.|$)", name))


@contextmanager
def create_part_file(
    path: str, format: FileFormat, compression: Compression | None
) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        file = stack.enter_context(storage_at(path).create(path))
        if compression and not format.inner_compressions:
            file = stack.enter_context(open_stream(file, compression, "wb"))
        yield file


@contextmanager
def write_part(path: str, format: FileFormat, options: PartOptions) -> Iterator[Part]:
    """A part that is whole and durable when the block ends."""
    with (
        create_part_file(path, format, options.compression) as file,
        format.open_part(file, options) as part,
    ):
        yield part
        part.finish()


class RollingPart(Part):
    """Stands for any number of parts: when one is full, it begins the next."""

    def __init__(
        self, open_next: Callable[[], AbstractContextManager[Part]], max_size: int, stack: ExitStack
    ) -> None:
        """`stack` closes the part that is open when something fails."""
        self.has_rows = False
        self._open_next = open_next
        self._max_size = max_size
        self._open = stack.enter_context(ExitStack())
        self._part = self._open.enter_context(open_next())

    def prepare(self, key: Any, value: Any) -> list[tuple[Any, bool]]:
        if key is not None or not is_table(value):
            return [(self._part.prepare(key, value), True)]
        rows = len(value)
        step = rows * self._max_size // max(1, _SLICES * value.nbytes) if self._max_size else rows
        slices = [value.slice(at, max(1, step)) for at in range(0, rows, max(1, step))]
        return [(self._part.prepare(None, each), rows > 0) for each in slices or [value]]

    def write(self, prepared: list[tuple[Any, bool]]) -> None:
        for each, has_rows in prepared:
            if self._part.is_full and has_rows:
                self._roll_over()
            self.has_rows |= has_rows
            self._part.write(each)
            while self._part.rest is not None:
                self._roll_over()

    def finish(self) -> None:
        self._open.close()
        while self._part.rest is not None:
            self._roll_over()
            self._open.close()

    def _roll_over(self) -> None:
        self._open.close()
        rest, self._part = self._part.rest, self._open.enter_context(self._open_next())
        if rest is not None:
            self._part.write(rest)
