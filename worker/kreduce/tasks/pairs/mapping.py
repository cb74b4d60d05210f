"""Runs a step's mapper over records: those of an input, or the pairs of an earlier step."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, repeat
from typing import Any

from kreduce.api import child_counts, task_state
from kreduce.core import Caller, Merge, Once, Pairs, Sink
from kreduce.formats.source import Batch, refuse
from kreduce.model.activity import Activity
from kreduce.model.reasons import Reason
from kreduce.program.job_errors import JobCode, job_error, key_place
from kreduce.program.model import Function
from kreduce.tasks.bad_records import Skipper
from kreduce.tasks.context import TaskContext
from kreduce.tasks.streams import InputRecords, StoredPairs, Stream

ACTIVITY = Activity.PASSING_ON


def map_stream(context: TaskContext, source: int | None, stream: Stream, sink: Sink) -> None:
    step = context.step
    mapper, map_task = (None, None) if source is None else (step.mappers[source], step.map_task)
    if isinstance(stream, StoredPairs):
        cursor = Merge([chain.from_iterable(blocks for _, blocks in stream.files)])
        cursor.count_bytes_in(context.pulse.passed)
        if map_task:
            with JobCode("map_task", str, cursor):
                pairs = context.caller.counted(Pairs(cursor))
                sink.extend(map_task(Once(pairs, "records")))
        else:
            with JobCode("the mapper", lambda: key_place(context.caller.key), cursor):
                context.caller.map_pairs(mapper, Pairs(cursor), sink)
        return
    batches, skipper = stream if isinstance(stream, InputRecords) else (_rows(stream.batches), None)
    if map_task:
        records = _Records(batches, context)
        with JobCode("map_task", records.place, records):
            sink.extend(map_task(Once(records, "records")))
        return
    for batch in batches:
        if skipper:
            _map_or_skip(context, mapper or _identity, batch, sink, skipper)
            continue
        with JobCode("the mapper", partial(_place_of_call, batch, context.caller)):
            context.caller.map_values(mapper or _identity, batch.key, batch.values, sink)


def _rows(tables: Iterable[Batch]) -> Iterator[Batch]:
    """A Step reads each row of a table as `None, dict`."""
    from kreduce.inputs.table_reader import as_rows

    return (rows._replace(key=None) for batch in tables for rows in as_rows(refuse, batch))


def _identity(key: Any, value: Any) -> Iterable[tuple[Any, Any]]:
    return ((key, value),)


def _place_of_call(batch: Batch, caller: Caller) -> str:
    return batch.place(caller.index)


def _map_or_skip(
    context: TaskContext, mapper: Function, batch: Batch, sink: Sink, skipper: Skipper
) -> None:
    counts, key = task_state.counts, batch.key
    for index, value in enumerate(context.caller.counted(batch.values)):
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
        self._caller = context.caller
        self._batch: Batch | None = None
        self.failure: Exception | None = None

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        try:
            for batch in self._batches:
                self._batch = batch
                yield from self._caller.counted(zip(repeat(batch.key), batch.values))
        except Exception as error:
            self.failure = error
            raise
        self._batch = None

    def place(self) -> str:
        """The place of the last record that was taken, while there are more."""
        return self._batch.place(self._caller.index) if self._batch else ""
