"""Calls a plain mapper for one record after another, in the task's own thread."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any

from kreduce.api import task_state
from kreduce.tasks.calls.call import Answer, AnyMapping, Call, Records
from kreduce.tasks.calls.outcomes import Outcomes
from kreduce.tasks.calls.pace import NOTICED, Pace
from kreduce.tasks.calls.permits import permits
from kreduce.tasks.calls.watchdog import Stuck, Watchdog
from kreduce.tasks.context import TaskContext


def call_one_by_one(
    context: TaskContext, mapping: AnyMapping, records: Records, pace: Pace, outcomes: Outcomes
) -> list[Call]:
    """If it stops early: the calls that it has taken from `records`, and not made."""
    pulse = context.pulse
    with closing(Watchdog(pace)) as watchdog:
        while True:
            is_plain = not (context.step.retries or pulse.rate[0] or outcomes.is_drafting)
            if is_plain and pace.seconds_a_call < NOTICED:
                before = pulse.records[0]
                seconds = records.map_while_fast(NOTICED)
                if calls := pulse.records[0] - before:
                    pace.note(seconds or 0.0, calls)
                    outcomes.has_answers = True
            if (call := next(records, None)) is None:
                return []
            if call.has_ended:
                outcomes.pass_on(call)
                continue
            if outcomes.should_stop_at(call):
                return [call]
            try:
                _make(context, mapping, call, pace, outcomes, watchdog)
            except Stuck:
                call.was_stuck = pulse.is_spoilt[0] = True
                return [call]
            if call.error and not outcomes.settle_failure(call):
                return [call]


def _make(
    context: TaskContext,
    mapping: AnyMapping,
    call: Call,
    pace: Pace,
    outcomes: Outcomes,
    watchdog: Watchdog,
) -> None:
    """Passes the call's items on, or leaves its `error`."""
    pulse, failures, is_drafting = context.pulse, 0, outcomes.is_drafting
    most_held = None if context.step.retries or is_drafting else mapping.most_held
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
        if is_drafting:
            task_state.counts.clear()
        try:
            with watchdog.watching(call):
                items = _first_items(mapping, call, most_held)
            break
        except (Exception, SystemExit, Stuck) as error:
            _restore(counts)
            if isinstance(error, Stuck):
                raise
            failures += 1
            if (pause := outcomes.wait_before_retry(call, error, failures)) is None:
                call.error = error
                return
            time.sleep(pause)
    pace.note(time.monotonic() - began, size=mapping.size_of(call))
    outcomes.has_answers = True
    if is_drafting:
        task_state.collect_counts()
        call.answer = Answer(list(items), list(task_state.counts.items()), 0)
        _restore(counts)
        outcomes.pass_on(call)
        return
    if not mapping.emit(call, items):
        _restore(counts)
    pulse.records[0] += call.records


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
