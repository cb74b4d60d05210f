"""What `tasks/calls` must know of a Step: its records, and how its pairs reach the sink."""

import math
import pickle
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from kreduce.api import child_counts, task_state
from kreduce.core import Pairs, Sink
from kreduce.formats.source import Batch
from kreduce.model.activity import Activity
from kreduce.model.reasons import Reason, TaskError
from kreduce.program.job_errors import JobCode, job_error, key_place
from kreduce.program.model import Function
from kreduce.tasks.bad_records import Skipper
from kreduce.tasks.calls.call import Call
from kreduce.tasks.context import TaskContext

ACTIVITY = Activity.PASSING_ON
_IMMUTABLE = {str, bytes, int, float, type(None)}
_LEAST_SIZE = 100  # that a held pair counts for


class _Pickled(bytes):
    __slots__ = ()


@dataclass
class PairMapping:
    mapper: Function
    sink: Sink
    skipper: Skipper | None
    most_held: int = 4 << 20
    backlog: int = 32

    def __post_init__(self) -> None:
        self.may_skip = self.skipper is not None

    def invoke(self, call: Call) -> Any:
        record = call.key, call.value
        if not (type(call.key) in _IMMUTABLE and type(call.value) in _IMMUTABLE):
            with suppress(Exception):  # a splitter's records may be anything
                record = pickle.loads(pickle.dumps(record, 5))
        return self.mapper(*record)

    def size_of(self, call: Call) -> int:
        cells = call.value.values() if isinstance(call.value, dict) else [call.value]
        return sum(len(cell) for cell in cells if isinstance(cell, str | bytes))

    def items(self, returned: Any) -> Iterable[Any]:
        if returned is not None and not isinstance(returned, Iterable):
            Sink().extend(returned)  # which says what is wrong with it
        return () if returned is None else returned

    def hold(self, item: Any, may_change: bool = True) -> tuple[Any, int]:
        if may_change:
            try:
                return (copy := _Pickled(pickle.dumps(item, 5))), len(copy) + _LEAST_SIZE
            except Exception:  # an output may still take it, if it gets it at once
                return item, self.most_held + 1
        return item, 0

    def emit(self, call: Call, items: Iterable[Any]) -> bool:
        pairs = (pickle.loads(each) if type(each) is _Pickled else each for each in items)
        if not self.skipper:
            with JobCode("the mapper", call.place):
                self.sink.extend(pairs)
        elif raised := self.sink.attempt(lambda *_: pairs, None, None):
            self.skip_or_raise(call, raised)
            return False
        return True

    def skip_or_raise(self, call: Call, raised: BaseException) -> None:
        error = job_error(raised, "the mapper", call.place)
        if error.reason != Reason.JOB_ERROR:  # memory or a limit: not this record's fault
            raise error
        self.skip(call, error)

    def skip(self, call: Call, error: TaskError) -> None:
        assert self.skipper
        self.skipper.skip(error, call.value if isinstance(call.value, str) else repr(call.value))

    def pack(self, value: Any) -> Any:
        return value

    unpack = pack


class BatchRecords:
    """Those of an input, or the rows of an earlier TableStep."""

    seconds_a_call = 0.0

    def __init__(
        self, context: TaskContext, mapping: PairMapping, batches: Iterable[Batch]
    ) -> None:
        self._caller, self._pulse, self._mapping = context.caller, context.pulse, mapping
        self._batches = iter(batches)
        self._loop = self._map_or_skip if mapping.skipper else self._map
        self._batch, self._next = Batch(None, [], str), 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Call:
        if not self._has_more():
            raise StopIteration
        batch, index, self._next = self._batch, self._next, self._next + 1
        return Call(batch.key, batch.values[index], partial(batch.place, index))

    def map_while_fast(self, slow: float) -> float | None:
        seconds = None
        while seconds is None and not self._pulse.rate[0] and self._has_more():
            seconds = self._loop(slow)
        return seconds

    def map_all(self) -> None:
        while self._has_more():
            self._loop(math.inf)

    def _has_more(self) -> bool:
        while self._next == len(self._batch.values):
            if (batch := next(self._batches, None)) is None:
                return False
            self._batch, self._next = batch, 0
        return True

    def _map(self, slow: float) -> float | None:
        batch, caller, mapping = self._batch, self._caller, self._mapping
        with JobCode("the mapper", lambda: batch.place(caller.index)):
            seconds = caller.map_values(
                mapping.mapper, batch.key, batch.values, mapping.sink, self._next, slow
            )
        self._next = caller.index + 1
        return seconds

    def _map_or_skip(self, slow: float) -> float | None:
        counts, (key, values, place, _), mapping = task_state.counts, self._batch, self._mapping
        attempt, mapper, clock = mapping.sink.attempt, mapping.mapper, time.monotonic
        progress, records, now = self._pulse.progress, self._pulse.records, clock()
        for index in range(self._next, len(values)):
            progress[0] += 1
            before, began = counts.copy(), now
            raised = attempt(mapper, key, values[index])
            if child_counts.are_waiting():
                task_state.collect_counts()
            if raised is not None:
                counts.clear()
                counts.update(before)
                mapping.skip_or_raise(Call(key, values[index], partial(place, index)), raised)
            records[0] += 1
            if (now := clock()) - began >= slow:
                self._next = index + 1
                return now - began
        self._next = len(values)
        return None


class StoredRecords:
    """The pairs of an earlier Step."""

    seconds_a_call = 0.0

    def __init__(self, context: TaskContext, mapping: PairMapping, pairs: Pairs) -> None:
        self._caller, self._mapping = context.caller, mapping
        self._pairs: Iterator[tuple[Any, Any]] = iter(pairs)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Call:
        key, value = next(self._pairs)
        return Call(key, value, partial(key_place, key))

    def map_while_fast(self, slow: float) -> float | None:
        return self._caller.map_pairs(self._mapping.mapper, self._pairs, self._mapping.sink, slow)
