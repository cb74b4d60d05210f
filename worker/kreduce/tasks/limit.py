"""A trial's limit: only the first records of an input count, be they good or bad."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from kreduce.formats.interface import FileFormat
from kreduce.formats.source import Batch, Skip
from kreduce.model.place import number_of
from kreduce.model.reasons import TaskError

_MOST_HELD = 10_000  # so that a file with no good record is not read to its end


class Limit:
    """Counts rows or lines, also where a record is a table or a block of many."""

    def __init__(self, records: int, format: FileFormat) -> None:
        self.left = self.records = records
        self._format = format

    def first_of(self, read: Callable[[Skip], Iterator[Batch]], skip: Skip) -> Iterator[Batch]:
        """A reader tells of a batch's bad records first, and those may lie past the limit."""
        held: list[tuple[TaskError, str]] = []

        def release(last: float) -> None:
            waiting, held[:] = held[:], []
            for error, record in waiting:
                if number_of(error.place) <= last:
                    skip(error, record)
                else:
                    held.append((error, record))

        def hold(error: TaskError, record: str) -> None:
            held.append((error, record))
            if len(held) > _MOST_HELD + self.left:
                release(math.inf)

        batches = read(hold)
        while (before := self.left) and (batch := next(batches, None)):
            batch = batch._replace(values=[self._start_of(v) for v in batch.values if self.left])
            if held and self.left < before:
                release(number_of(batch.place(before - self.left - 1)))
            yield batch
        if self.left:
            release(math.inf)

    def _start_of(self, record: Any) -> Any:
        record, count = self._format.first_of(record, self.left)
        self.left -= count
        return record
