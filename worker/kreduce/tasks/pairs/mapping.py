"""Runs a step's mapper over records: those of an input, or the pairs of an earlier step."""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any

from kreduce.core import Merge, Once, Pairs, Sink
from kreduce.formats.source import Batch, refuse
from kreduce.model.activity import Activity
from kreduce.program.job_errors import JobCode, key_place
from kreduce.tasks.calls import make_calls
from kreduce.tasks.calls.rest import edges_of_piece, open_piece, read_piece, records_of
from kreduce.tasks.context import TaskContext
from kreduce.tasks.pairs.calls import BatchRecords, PairMapping, StoredRecords
from kreduce.tasks.pairs.fused import running
from kreduce.tasks.pairs.outlets import open_outlets
from kreduce.tasks.streams import InputRecords, Rest, StoredPairs, Stream

ACTIVITY = Activity.PASSING_ON


def map_stream(context: TaskContext, source: int | None, stream: Stream, sink: Sink) -> None:
    step = context.step
    mapper, map_task = (None, None) if source is None else (step.mappers[source], step.map_task)
    skipper = stream.skipper if isinstance(stream, InputRecords | Rest) else None
    mapping = PairMapping(mapper or _identity, sink, skipper)
    if isinstance(stream, Rest):
        make_calls(context, mapping, read_piece(context, mapping, stream.path))
    elif isinstance(stream, StoredPairs):
        cursor = Merge([chain.from_iterable(blocks for _, blocks in stream.files)])
        cursor.count_bytes_in(context.pulse.passed)
        if map_task:
            with JobCode("map_task", str, cursor):
                sink.extend(map_task(Once(context.caller.counted(Pairs(cursor)), "records")))
            return
        with JobCode("the mapper", lambda: key_place(context.caller.key), cursor):
            if mapper:
                make_calls(context, mapping, StoredRecords(context, mapping, Pairs(cursor)))
            else:
                context.caller.map_pairs(None, Pairs(cursor), sink)
    else:
        batches = stream.batches if isinstance(stream, InputRecords) else _rows(stream.batches)
        if map_task:
            records = _Records(batches, context)
            with JobCode("map_task", records.place, records):
                sink.extend(map_task(Once(records, "records")))
        elif mapper:
            make_calls(context, mapping, BatchRecords(context, mapping, batches))
        else:
            BatchRecords(context, mapping, batches).map_all()


def map_fused_piece(context: TaskContext, step: int) -> None:
    """The task of a piece whose records have passed the stage's own step already."""
    own, edges = context.of_fused_step(step), edges_of_piece(context)
    with open_outlets(context, step) as sink, edges.blaming_makers(), running(own):
        entry, blocks = open_piece(own, edges.paths()[0])
        if entry.are_pairs:
            map_stream(own, 0, StoredPairs([("", blocks)]), sink)
        else:
            mapping = PairMapping(own.step.mappers[0] or _identity, sink, None)
            make_calls(own, mapping, records_of(own, mapping, entry, blocks))


def _rows(tables: Iterable[Batch]) -> Iterator[Batch]:
    """A Step reads each row of a table as `None, dict`."""
    from kreduce.inputs.table_reader import as_rows

    return (rows._replace(key=None) for batch in tables for rows in as_rows(refuse, batch))


def _identity(key: Any, value: Any) -> Iterable[tuple[Any, Any]]:
    return ((key, value),)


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
