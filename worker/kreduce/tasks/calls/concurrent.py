"""Keeps several calls of a mapper under way, and passes their results on in the records' order."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import Any

from kreduce.api import task_state
from kreduce.model.activity import Activity
from kreduce.program.model import is_async
from kreduce.tasks.calls.call import Answer, AnyMapping, Call, Records
from kreduce.tasks.calls.outcomes import Outcomes
from kreduce.tasks.calls.pace import Pace
from kreduce.tasks.calls.permits import permits
from kreduce.tasks.context import TaskContext

ACTIVITY = Activity.JOB_CODE  # for which the loop waits
_COUNTS = task_state.counts_of_call = ContextVar[task_state.CallCounts | None]("own", default=None)
_LOOK_SECONDS = 0.5  # between looks for a stuck call
_FINEST_TIMER = 0.002  # of the event loop


def call_concurrently(
    context: TaskContext, mapping: AnyMapping, records: Records, pace: Pace, outcomes: Outcomes
) -> list[Call]:
    """If it stops early: the calls that it has taken from `records`, and not passed on."""
    # An async mapper needs the threads for `asyncio.to_thread`.
    loop, threads = _event_loop(), ThreadPoolExecutor(pace.concurrency + 4)
    loop.set_default_executor(threads)
    try:
        return loop.run_until_complete(_Calls(context, mapping, records, pace, outcomes).run())
    finally:
        threads.shutdown(wait=False)  # a stuck thread cannot be ended


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for all tasks of a process, since job code's clients and locks belong to it."""
    return asyncio.new_event_loop()


class _Calls:
    def __init__(
        self,
        context: TaskContext,
        mapping: AnyMapping,
        records: Records,
        pace: Pace,
        outcomes: Outcomes,
    ) -> None:
        self._pulse, self._pace = context.pulse, pace
        self._mapping, self._records, self._outcomes = mapping, records, outcomes
        self._is_async = is_async(mapping.mapper)
        self._waiting: deque[Call] = deque()  # all that were taken and not passed on, in order
        self._under_way: dict[Call, asyncio.Task[None]] = {}
        self._began: dict[Call, float] = {}  # of those that are in job code, the oldest first
        self._tried: set[Call] = set()  # those under way that have begun at least once
        self._held, self._most_held = 0, context.process_memory // 8  # bytes, of those that wait
        self._news = asyncio.Event()
        self._turn = asyncio.Lock()  # for the rate
        self._is_stopping = self._has_failed = False

    async def run(self) -> list[Call]:
        try:
            while True:
                self._pass_on_ended()
                self._give_up_stuck()
                if not self._is_stopping and not self._begin_more():
                    self._stop()
                if self._under_way:
                    self._news.clear()
                    timer = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._news.set)
                    await self._news.wait()
                    timer.cancel()
                elif not (self._waiting and self._waiting[0].has_ended):
                    return self._rest()
        finally:
            tasks, self._under_way = list(self._under_way.values()), {}
            for task in tasks:
                task.cancel()
            if tasks:
                await asyncio.wait(tasks, timeout=1)

    def _begin_more(self) -> bool:
        """Returns False if the task is to stop."""
        should_stop_at, most = self._outcomes.should_stop_at, self._pace.concurrency
        are_waiting = len(self._tried) < len(self._under_way)  # for the rate
        if are_waiting and should_stop_at(next(reversed(self._under_way))):
            return False
        while len(self._under_way) < most and self._has_room():
            if (call := next(self._records, None)) is None:
                break
            self._waiting.append(call)
            self._held += self._size_of(call)
            if not call.has_ended:
                if should_stop_at(call):
                    return False
                self._under_way[call] = asyncio.create_task(self._make(call))
        return True

    def _has_room(self) -> bool:
        """Calls that have ended wait for a slower one before them, and must not fill the memory."""
        waiting, most = len(self._waiting), self._pace.concurrency
        return waiting < most or (
            waiting < most * self._mapping.backlog and self._held < self._most_held
        )

    def _size_of(self, call: Call) -> int:
        return self._mapping.size_of(call) + (call.answer.size if call.answer else 0)

    def _stop(self) -> None:
        """Calls that have begun may end, since they are paid for."""
        self._is_stopping = True
        for call in self._under_way.keys() - self._tried:
            self._under_way.pop(call).cancel()

    def _pass_on_ended(self) -> None:
        mapping, waiting = self._mapping, self._waiting
        while waiting and (waiting[0].has_ended or (waiting[0].error and mapping.may_skip)):
            self._held -= self._size_of(call := waiting.popleft())
            if call.error:
                self._outcomes.settle_failure(call)
            else:
                self._outcomes.pass_on(call)
        if self._has_failed and not mapping.may_skip:
            self._stop()

    def _give_up_stuck(self) -> None:
        for call, began in self._began.items():
            if not self._pace.is_stuck(time.monotonic() - began):
                return
            if call in self._under_way and not call.was_stuck and self._outcomes.can_stop_at(call):
                call.was_stuck = self._pulse.is_spoilt[0] = True
                self._stop()
                self._under_way.pop(call).cancel()

    def _rest(self) -> list[Call]:
        """Once no call is under way. If several have failed, the first stands for them."""
        failed = next((call for call in self._waiting if call.error), None)
        if failed and not self._mapping.may_skip:  # a record is skipped in its turn alone
            self._outcomes.settle_failure(failed)
        return list(self._waiting)

    async def _make(self, call: Call) -> None:
        """Leaves the call with an `answer` or an `error`."""
        failures = 0
        if call.was_stuck:
            self._pace.note_backup()
        while not (call.answer or call.error):
            await self._wait_for_permit()
            _COUNTS.set(counts := task_state.CallCounts())
            self._tried.add(call)
            self._began[call] = began = time.monotonic()
            self._pulse.calls[0] += 1
            try:
                held = await self._items_of(call)
                if call not in self._under_way:  # it was cancelled, and job code has caught that
                    return
                call.answer = Answer([item for item, _ in held], [*counts], sum(n for _, n in held))
                self._held += call.answer.size
            except BaseException as error:
                if call not in self._under_way:  # it was cancelled
                    raise
                failures += 1
                pause = self._outcomes.wait_before_retry(call, error, failures)
                call.error = error if pause is None else None
            finally:
                del self._began[call]
                self._pulse.advance()
            counts.has_ended = True
            if call.answer:
                self._pace.note(time.monotonic() - began, size=self._mapping.size_of(call))
            elif pause:
                await asyncio.sleep(pause)
        self._outcomes.has_answers |= bool(call.answer)
        self._has_failed |= bool(call.error)
        self._tried.discard(call)
        self._under_way.pop(call, None)
        self._news.set()

    async def _wait_for_permit(self) -> None:
        if not self._pulse.rate[0]:
            return
        async with self._turn:
            self._pace.is_throttled = False
            while wait := permits.take(self._pulse):
                self._pace.is_throttled = True
                if wait > _FINEST_TIMER:
                    await asyncio.sleep(wait - _FINEST_TIMER)
                else:  # a call that begins late cannot be made up for
                    await asyncio.sleep(0)
                    time.sleep(max(0.0, min(wait, _FINEST_TIMER / 10)))

    async def _items_of(self, call: Call) -> list[tuple[Any, int]]:
        mapping = self._mapping
        if not self._is_async:
            return await asyncio.to_thread(lambda: self._hold(mapping.invoke(call)))
        returned = mapping.invoke(call)
        if isinstance(returned, AsyncIterable):
            return [copy async for each in returned for copy in self._hold([each])]
        return self._hold(await returned)

    def _hold(self, returned: Any) -> list[tuple[Any, int]]:
        return [self._mapping.hold(item) for item in self._mapping.items(returned)]
