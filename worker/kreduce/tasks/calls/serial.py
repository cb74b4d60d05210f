"""Calls a plain mapper for one record after another, in the task's own thread."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any

from kreduce.api import task_state
from kreduce.tasks.calls.call import AnyMapping, Call, Records, wait_before_retry
from kreduce.tasks.calls.ending import can_stop_at, pass_on, settle_failure
from kreduce.tasks.calls.pace import NOTICED, Pace
from kreduce.tasks.calls.permits import permits
from kreduce.tasks.calls.watchdog import Stuck, Watchdog
from kreduce.tasks.context import TaskContext


def call_one_by_one(
    context: TaskContext, mapping: AnyMapping, records: Records, pace: Pace
) -> list[Call]:
    """If it stops early: the calls that it has taken from `records`, and not made."""
    pulse, has_done_any = context.pulse, False
    with closing(Watchdog(pace)) as watchdog:
        while True:
            if pace.seconds_a_call < NOTICED and not (context.step.retries or pulse.rate[0]):
                before = pulse.records[0]
                seconds = records.map_while_fast(NOTICED)
                if calls := pulse.records[0] - before:
                    pace.note(seconds or 0.0, calls)
                    has_done_any = True
            if (call := next(records, None)) is None:
                return []
            if not call.answer and pace.wants_to_stop() and can_stop_at(mapping, call, pace):
                return [call]
            try:
                if call.answer:
                    pass_on(context, mapping, call)
                else:
                    _make(context, mapping, call, pace, watchdog)
            except Stuck:
                call.was_stuck = pulse.is_spoilt[0] = True
                return [call]
            if call.error and not settle_failure(context, mapping, call, pace, has_done_any):
                return [call]
            has_done_any = True


def _make(context: TaskContext, mapping: AnyMapping, call: Call, pace: Pace, dog: Watchdog) -> None:
    """Passes the call's items on, or leaves its `error`."""
    pulse, retries, failures = context.pulse, context.step.retries, 0
    if call.was_stuck:
        pace.note_backup()
    while True:
        pace.is_throttled = False
        while wait := permits.take(pulse):
            pace.is_throttled = True
            time.sleep(wait)
        pulse.advance()
        pulse.calls[0] += pace.is_slow
        task_state.collect_counts()
        counts, began = task_state.counts.copy(), time.monotonic()
        try:
            with dog.watching(call):
                items = _first_items(mapping, call, None if retries else mapping.most_held)
        except (Exception, SystemExit, Stuck) as error:
            _restore(counts)
            if isinstance(error, Stuck):
                raise
            failures += 1
            if (pause := wait_before_retry(error, failures, retries)) is None:
                call.error = error
                return
            time.sleep(pause)
        else:
            pace.note(time.monotonic() - began, size=mapping.size_of(call))
            if not mapping.emit(call, items):
                _restore(counts)
            pulse.records[0] += call.records
            return


def _restore(counts: dict[str, float]) -> None:
    task_state.collect_counts()  # those of the call's child processes go too
    task_state.counts.clear()
    task_state.counts.update(counts)


def _first_items(mapping: AnyMapping, call: Call, most: int | None) -> Iterable[Any]:
    """Holds a call's items back, so that an error leaves nothing of it. Past `most` they stream."""
    returned = mapping.invoke(call)
    items, held, size = iter(mapping.items(returned)), [], 0
    for item in items:
        copy, own = mapping.hold(item, may_change=isinstance(returned, Iterator))
        held.append(copy)
        if most and (size := size + own) > most:
            return chain(held, items)
    return held
