"""Reads the records of one of the job's inputs, and keeps the task's place and figures current."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Protocol

from kreduce.formats.source import Batch, Piece, refuse
from kreduce.plan.advice import advice_for
from kreduce.plan.work import Destination, Map
from kreduce.program.job_errors import JobCode
from kreduce.reasons import TaskError
from kreduce.storage.errors import storage_errors
from kreduce.tasks.context import TaskContext


class Skipper(Protocol):
    def count(self, records: int) -> None: ...
    def skip(self, error: TaskError, record: str) -> None: ...
    def skip_unreadable(self, error: TaskError, record: str) -> None: ...


class InputReader:
    def __init__(self, context: TaskContext, index: int) -> None:
        self.plan = context.plan.header.inputs[index]
        self.reader = context.plan.reader(self.plan, context.process_memory)
        self._context = context
        self._splitter = None if self.plan.format else context.program.inputs[index].splitter

    def split(self, index: int) -> list[Piece]:
        return self._context.plan.split(self.plan, index)

    def read(self, piece: Piece, skipper: Skipper | None) -> Iterator[Batch]:
        name, pulse = piece.name, self._context.pulse
        whole = (piece.start, piece.end) == (0, piece.size)
        pulse.place = name if whole else f"{name}, bytes {piece.start} to {piece.end}"
        self._context.bytes_read += piece.end - piece.start
        skip = skipper.skip_unreadable if skipper else refuse
        with storage_errors(name), advice_for(self._context.settings.spec, self.plan.name):
            batches = self.reader.read([piece], skip, self._splitter)
            guard = JobCode("the splitter", lambda: name) if self._splitter else nullcontext()
            while True:
                with guard:
                    batch = next(batches, None)
                if batch is None:
                    return
                pulse.advance()
                if self._is_needless(batch):
                    continue
                if skipper:
                    skipper.count(len(batch.values))
                yield batch

    def _is_needless(self, batch: Batch) -> bool:
        """A mapper may not expect a batch with no rows. It gets one only to pass on its columns."""
        if self.plan.format != "batches" or self.plan.as_tables or any(map(len, batch.values)):
            return False
        context = self._context
        return not isinstance(context.work, Map) or not any(
            context.plan.header.outputs[outlet.target].format == "parquet"
            and context.program.outputs[outlet.target].schema is None
            for outlet in context.work.outlets
            if outlet.to is Destination.OUTPUT
        )
