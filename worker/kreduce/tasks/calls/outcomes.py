"""What follows a call: its answer is passed on, or its failure is settled.

A service that failed may be back for the next job, so a cache must not keep that a record was
skipped. Nor may that cost the answers around it. So from such a failure on, all calls go into the
task's rest, with their outcomes. The piece that gets them is not kept, and has nothing to pay for.
"""

import os
import pickle
import sys
import time

from kreduce.api import task_state
from kreduce.core import PairError
from kreduce.model.reasons import Reason, TaskError
from kreduce.program.job_errors import job_error, summary
from kreduce.tasks.calls.call import AnyMapping, Call, Refusal
from kreduce.tasks.calls.pace import Pace
from kreduce.tasks.calls.rest import Draft
from kreduce.tasks.context import TaskContext

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 60.0
_QUIET_SECONDS = 10.0  # after a line about a retry
_MOST_UNCOUNTED = 100  # failures in a row that maxBadRecords has not seen


class Outcomes:
    def __init__(
        self, context: TaskContext, mapping: AnyMapping, pace: Pace, asks_service: bool
    ) -> None:
        self._context, self._mapping, self._pace = context, mapping, pace
        self._is_provisional = asks_service and bool(context.settings.cache)
        self._draft = Draft(context, mapping)
        self._failures_in_a_row = 0
        self._quiet_until = 0.0
        self.has_answers = False  # whether any call has succeeded in this task

    @property
    def is_drafting(self) -> bool:
        return bool(self._draft.count)

    def take_draft(self) -> Draft:
        draft, self._draft = self._draft, Draft(self._context, self._mapping)
        self._failures_in_a_row = 0
        return draft

    def should_stop_at(self, call: Call) -> bool:
        is_hopeless = self._failures_in_a_row >= _MOST_UNCOUNTED
        return (is_hopeless or self._pace.wants_to_stop()) and self.can_stop_at(call)

    def can_stop_at(self, call: Call) -> bool:
        """A splitter's records may be things that no file holds. Its task then runs to its end."""
        try:
            pickle.dumps((call.key, self._mapping.pack(call.value)), 5)
        except Exception:
            self._pace.may_hand_over = False
            return False
        return True

    def wait_before_retry(self, call: Call, error: BaseException, failures: int) -> float | None:
        """The seconds, or None if the call has failed for good. Chance spreads a crowd of them."""
        retries = self._context.step.retries
        is_ours = isinstance(error, TaskError | PairError | MemoryError)
        if failures > retries or is_ours or not isinstance(error, Exception):
            return None
        if (now := time.monotonic()) > self._quiet_until:
            self._quiet_until = now + _QUIET_SECONDS
            raised = f"the mapper raised {summary(error)} at {call.place()}"
            print(f"kreduce: {raised} (retry {failures} of {retries} follows)", file=sys.stderr)
        wait = min(_FIRST_WAIT * 2.0 ** (failures - 1), _LONGEST_WAIT)
        return wait * (1 + os.urandom(1)[0] / 512)

    def pass_on(self, call: Call) -> None:
        """For a call with an `answer` or a `refusal`."""
        self._context.pulse.records[0] += call.records
        self._failures_in_a_row = 0 if call.answer else self._failures_in_a_row
        if self.is_drafting:
            self._put_off(call)
        elif call.refusal:
            self._context.report.is_provisional |= self._is_provisional
            self._mapping.skip(call, call.refusal.error())
        elif call.answer and self._mapping.emit(call, call.answer.items):
            for name, n in call.answer.counts:
                task_state.count(name, n)

    def settle_failure(self, call: Call) -> bool:
        """Whether the task goes on without the record. If not, it hands its rest over or raises."""
        assert call.error
        context, pace = self._context, self._pace
        error, call.error = job_error(call.error, "the mapper", call.place), None
        if error.reason != Reason.JOB_ERROR:  # memory or a limit: not this record's fault
            raise error
        if self._mapping.may_skip:
            call.refusal = Refusal(
                context.settings.uid, error.message, error.place, error.traceback
            )
            has_splitter = any(input.splitter for input in context.program.inputs)
            if self._is_provisional and pace.may_hand_over and not has_splitter:
                context.pulse.records[0] += call.records
                self._failures_in_a_row += 1
                self._put_off(call)
            else:
                self.pass_on(call)
            return True
        is_dear = pace.is_slow or pace.concurrency > 1 or context.step.retries
        if not (self.has_answers and is_dear and pace.may_hand_over and self.can_stop_at(call)):
            raise error
        context.report.failure, call.has_failed = error, True
        return False

    def _put_off(self, call: Call) -> None:
        call.records = 0  # they have been counted as done
        was_added = self._draft.add(call)
        assert was_added, "only a splitter gives records that cannot be pickled"
