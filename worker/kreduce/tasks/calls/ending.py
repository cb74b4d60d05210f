"""What follows a call: its result is passed on, or its failure is settled."""

import pickle

from kreduce.api import task_state
from kreduce.model.reasons import Reason
from kreduce.program.job_errors import job_error
from kreduce.tasks.calls.call import AnyMapping, Call
from kreduce.tasks.calls.pace import Pace
from kreduce.tasks.context import TaskContext


def pass_on(context: TaskContext, mapping: AnyMapping, call: Call) -> None:
    """For a call with a `answer`."""
    assert call.answer
    if mapping.emit(call, call.answer.items):
        for name, n in call.answer.counts:
            task_state.count(name, n)
    context.pulse.records[0] += call.records


def settle_failure(
    context: TaskContext, mapping: AnyMapping, call: Call, pace: Pace, has_answers: bool
) -> bool:
    """Whether the task goes on without the record. If not, it hands over its rest, or raises."""
    assert call.error
    error, call.error = job_error(call.error, "the mapper", call.place), None
    if error.reason != Reason.JOB_ERROR:  # memory or a limit: not this record's fault
        raise error
    if mapping.may_skip:
        mapping.skip(call, error)
        context.pulse.records[0] += call.records
        return True
    is_worth_it = has_answers and (pace.is_slow or pace.concurrency > 1 or context.step.retries)
    if not (is_worth_it and pace.may_hand_over and can_stop_at(mapping, call, pace)):
        raise error
    context.report.failure, call.has_failed = error, True
    return False


def can_stop_at(mapping: AnyMapping, call: Call, pace: Pace) -> bool:
    """A splitter's records may be things that no file holds. Its task then runs to its end."""
    try:
        pickle.dumps((call.key, mapping.pack(call.value)), 5)
    except Exception:
        pace.may_hand_over = False
        return False
    return True
