"""A map-only step that runs in the tasks of its source.

Its mapper gets the source's pairs a batch at a time. Once it seems slow, the others wait on the
local disk until the source is done. They are then mapped as a task's own records are, so that most
can be handed over. After a slow source all are handed over: an error here must not cost its calls.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, repeat
from typing import Any

from kreduce.api import task_state
from kreduce.core import BlockSink, Caller, Merge, Pairs, Relay, Sink
from kreduce.model.activity import Activity
from kreduce.model.reasons import TaskError
from kreduce.program.job_errors import JobCode, key_place
from kreduce.protocol.coordinator_pb2 import IF_STUCK
from kreduce.shuffle.file import find_segment, read_blocks
from kreduce.tasks.calls import make_calls
from kreduce.tasks.calls.pace import NOTICED, SLOW
from kreduce.tasks.context import Entry, Handover, TaskContext
from kreduce.tasks.pairs.calls import PairMapping, StoredRecords

ACTIVITY = Activity.PASSING_ON
_LEAST_SECONDS = 0.4  # a source that has taken less may only have imported a library


class FusedStep:
    def __init__(self, context: TaskContext, sink: Sink, stack: ExitStack) -> None:
        """`context` is the step's own, and `sink` takes what it yields."""
        mapper = context.step.mappers[0]
        assert mapper
        self.relay = Relay(self._map, self._put_off)
        self._context = context
        self._mapping = PairMapping(mapper, sink, None)
        self._caller = Caller(context.pulse.progress)  # the task's records are its source's
        self._file = stack.enter_context(context.spills.writer())
        self._blocks = BlockSink(self._store)
        self._count_of_blocks = 0
        self._waiting = 0  # pairs in that file
        self._calls = 0  # since the last that was noticed
        self._seconds_a_call = 0.0
        self._began: float | None = time.monotonic()  # until the source's first pairs come
        self._has_slow_source = False

    def finish(self) -> None:
        """Call it once the source is done."""
        context = self._context
        self.relay.flush()
        self._blocks.flush()
        self._file.close()
        if not self._waiting:
            return
        blocks = read_blocks(find_segment(self._file.path))
        # A task that has handed records over is long enough already.
        if context.report.handovers or self._follows_slow_calls:
            entry = Entry(context.program.steps.index(context.step), are_pairs=True)
            counted = zip(chain([self._waiting], repeat(0)), blocks, strict=False)
            context.report.hand_over(Handover(entry, counted, {0, self._count_of_blocks}))
            return
        cursor = Merge([blocks])
        records = StoredRecords(context, self._mapping, Pairs(cursor))
        records.seconds_a_call = self._seconds_a_call
        with (
            running(context),
            context.pulse.phase(self._waiting),
            JobCode("the mapper", lambda: key_place(context.caller.key), cursor),
        ):
            make_calls(context, self._mapping, records, bool(self._seconds_a_call))

    @property
    def _follows_slow_calls(self) -> bool:
        report = self._context.report
        is_slow = report.has_slow_calls or self._has_slow_source or report.failure
        return bool(is_slow) and self._context.task.most_pieces > 1

    def _map(self, flat: list[Any]) -> None:
        caller, mapping, pulse = self._caller, self._mapping, self._context.pulse
        if self._began is not None:  # nothing else times a reducer, or a process's first call
            waited, self._began = time.monotonic() - self._began, None
            self._has_slow_source = waited >= max(_LEAST_SECONDS, SLOW * (len(flat) // 2))
        if self._waiting or self._follows_slow_calls or pulse.rate[0]:
            self._put_off(flat)
            return
        with running(self._context), JobCode("the mapper", lambda: key_place(caller.key)):
            while flat and not self._seconds_a_call:
                before = len(flat)
                seconds = caller.map_relayed(mapping.mapper, flat, mapping.sink, NOTICED)
                self._calls += (before - len(flat)) // 2
                if seconds:
                    self._note(seconds)
        if flat:
            self._put_off(flat)

    def _note(self, seconds: float) -> None:
        """One pause among many fast calls means nothing."""
        mean, self._calls, backup = seconds / self._calls, 0, self._context.pulse.backup
        if mean >= NOTICED:
            self._seconds_a_call = mean
        if mean >= SLOW:  # a backup would make that call again
            backup[0] = max(backup[0], IF_STUCK)

    def _put_off(self, flat: list[Any]) -> None:
        self._blocks.extend(zip(flat[::2], flat[1::2], strict=True))
        self._waiting += len(flat) // 2

    def _store(self, block: bytes) -> None:
        self._file.add(block)
        self._count_of_blocks += 1


@contextmanager
def running(context: TaskContext) -> Iterator[None]:
    """For the calls of a fused step: it has no side data, and the stage does not bear its name."""
    side, report = task_state.side.copy(), context.report
    task_state.side.clear()
    failure = report.failure
    try:
        yield
    except TaskError as error:
        _name_step(context, error)
        raise
    finally:
        task_state.side.update(side)
    if report.failure and report.failure is not failure:
        _name_step(context, report.failure)


def _name_step(context: TaskContext, error: TaskError) -> None:
    if not error.message.startswith("step "):  # or it is of a later one
        error.message = f"step {context.step.name}: {error.message}"
        error.args = (error.message,)
