"""Runs a step's mapper over records: those of the job's input, or the pairs of the step before."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any, Protocol

import kreduce
from kreduce.core import Caller, Cursor, Once, Pairs, Sink
from kreduce.engine.attempt import Attempt
from kreduce.engine.job_errors import JobCode, job_error, key_place
from kreduce.engine.program import Function
from kreduce.formats.source import Batch, Piece, refuse
from kreduce.reasons import Reason, TaskError
from kreduce.shuffle.errors import storage_errors


class Skipper(Protocol):
    def count(self, records: int) -> None: ...
    def skip(self, error: TaskError, record: str) -> None: ...
    def skip_unreadable(self, error: TaskError, record: str) -> None: ...


def read_piece(attempt: Attempt, piece: Piece, skipper: Skipper | None) -> Iterator[Batch]:
    name = piece.name
    whole = (piece.start, piece.end) == (0, piece.size)
    attempt.pulse.place = name if whole else f"{name}, bytes {piece.start} to {piece.end}"
    attempt.bytes_read += piece.end - piece.start
    skip = skipper.skip_unreadable if skipper else refuse
    splits_itself = attempt.plan.header.input_format is None
    with storage_errors(name):
        batches = attempt.plan.read([piece], attempt.program, skip, attempt.process_memory)
        guard = JobCode("the splitter", lambda: name) if splits_itself else nullcontext()
        while True:
            with guard:
                batch = next(batches, None)
            if batch is None:
                return
            attempt.pulse.advance()
            if _is_needless(attempt, batch):
                continue
            if skipper:
                skipper.count(len(batch.values))
            yield batch


def _is_needless(attempt: Attempt, batch: Batch) -> bool:
    """A mapper may not expect a batch with no rows. It gets one only to pass on its columns."""
    header = attempt.plan.header
    if header.input_format != "batches" or any(map(len, batch.values)):
        return False
    infers_schema = header.output_format == "parquet" and attempt.program.output_schema is None
    return not (infers_schema and attempt.task.final)


def map_batches(
    attempt: Attempt, batches: Iterable[Batch], sink: Sink, skipper: Skipper | None
) -> None:
    step, caller = attempt.step, attempt.caller
    if step.map_task:
        records = _Records(batches, attempt)
        with JobCode("map_task", records.place, records):
            sink.extend(step.map_task(Once(records, "records")))
        return
    mapper = step.mapper or _identity
    for batch in batches:
        if skipper:
            _map_or_skip(attempt, mapper, batch, sink, skipper)
            continue
        with JobCode("the mapper", partial(_place_of_call, batch, caller)):
            caller.map_values(mapper, batch.key, batch.values, sink)


def map_pairs(attempt: Attempt, cursor: Cursor, sink: Sink) -> None:
    step, caller = attempt.step, attempt.caller
    if step.map_task:
        with JobCode("map_task", str, cursor):
            records = _counted(Pairs(cursor), attempt.pulse.progress)
            sink.extend(step.map_task(Once(records, "records")))
    else:
        with JobCode("the mapper", lambda: key_place(caller.key), cursor):
            caller.map_pairs(step.mapper, Pairs(cursor), sink)


def _identity(key: Any, value: Any) -> Iterable[tuple[Any, Any]]:
    return ((key, value),)


def _place_of_call(batch: Batch, caller: Caller) -> str:
    return batch.place(caller.index)


def _counted(pairs: Iterable[tuple[Any, Any]], progress: memoryview) -> Iterator[tuple[Any, Any]]:
    for pair in pairs:
        progress[0] += 1
        yield pair


def _map_or_skip(
    attempt: Attempt, mapper: Function, batch: Batch, sink: Sink, skipper: Skipper
) -> None:
    counts, progress, key = kreduce._counts, attempt.pulse.progress, batch.key
    for index, value in enumerate(batch.values):
        progress[0] += 1
        before = counts.copy()
        if (raised := sink.attempt(mapper, key, value)) is None:
            continue
        error = job_error(raised, "the mapper", partial(batch.place, index))
        if error.reason != Reason.JOB_ERROR:  # memory or a limit: not this record's fault
            raise error
        counts.clear()
        counts.update(before)
        skipper.skip(error, value if isinstance(value, str) else repr(value))


class _Records:
    """What `map_task` reads."""

    def __init__(self, batches: Iterable[Batch], attempt: Attempt) -> None:
        self._batches = batches
        self._progress = attempt.pulse.progress
        self._batch: Batch | None = None
        self._index = 0
        self.failure: Exception | None = None

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        try:
            for batch in self._batches:
                self._batch = batch
                for self._index, value in enumerate(batch.values):
                    self._progress[0] += 1
                    yield batch.key, value
        except Exception as error:
            self.failure = error
            raise
        self._batch = None

    def place(self) -> str:
        """Of the last record that it took, while there are more."""
        return self._batch.place(self._index) if self._batch else ""
