"""Runs a step's mapper over records: those of an input, or the pairs of an earlier step."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from kreduce import child_counts, task_state
from kreduce.core import Caller, Cursor, Once, Pairs, Sink
from kreduce.formats.source import Batch
from kreduce.program.job_errors import JobCode, job_error, key_place
from kreduce.program.model import Function
from kreduce.reasons import Reason
from kreduce.tasks.context import TaskContext
from kreduce.tasks.input_reading import Skipper


def map_batches(
    context: TaskContext, source: int, batches: Iterable[Batch], sink: Sink, skipper: Skipper | None
) -> None:
    """`source` tells which of the step's sources the records are of."""
    step, caller = context.step, context.caller
    if step.map_task:
        records = _Records(batches, context)
        with JobCode("map_task", records.place, records):
            sink.extend(step.map_task(Once(records, "records")))
        return
    mapper = step.mappers[source] or _identity
    for batch in batches:
        if skipper:
            _map_or_skip(context, mapper, batch, sink, skipper)
            continue
        with JobCode("the mapper", partial(_place_of_call, batch, caller)):
            caller.map_values(mapper, batch.key, batch.values, sink)


def map_pairs(context: TaskContext, source: int, cursor: Cursor, sink: Sink) -> None:
    step, caller = context.step, context.caller
    if step.map_task:
        with JobCode("map_task", str, cursor):
            records = _counted(Pairs(cursor), context.pulse.progress)
            sink.extend(step.map_task(Once(records, "records")))
    else:
        with JobCode("the mapper", lambda: key_place(caller.key), cursor):
            caller.map_pairs(step.mappers[source], Pairs(cursor), sink)


def _identity(key: Any, value: Any) -> Iterable[tuple[Any, Any]]:
    return ((key, value),)


def _place_of_call(batch: Batch, caller: Caller) -> str:
    return batch.place(caller.index)


def _counted(pairs: Iterable[tuple[Any, Any]], progress: memoryview) -> Iterator[tuple[Any, Any]]:
    for pair in pairs:
        progress[0] += 1
        yield pair


def _map_or_skip(
    context: TaskContext, mapper: Function, batch: Batch, sink: Sink, skipper: Skipper
) -> None:
    counts, progress, key = task_state.counts, context.pulse.progress, batch.key
    for index, value in enumerate(batch.values):
        progress[0] += 1
        before = counts.copy()
        raised = sink.attempt(mapper, key, value)
        if child_counts.are_waiting():
            task_state.collect_counts()
        if raised is None:
            continue
        error = job_error(raised, "the mapper", partial(batch.place, index))
        if error.reason != Reason.JOB_ERROR:  # memory or a limit: not this record's fault
            raise error
        counts.clear()
        counts.update(before)
        skipper.skip(error, value if isinstance(value, str) else repr(value))


class _Records:
    """What `map_task` reads."""

    def __init__(self, batches: Iterable[Batch], context: TaskContext) -> None:
        self._batches = batches
        self._progress = context.pulse.progress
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
