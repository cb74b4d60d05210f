"""Makes the calls of a step's mapper, for pairs and tables alike.

A fast mapper runs in the core's loop, and pays nothing for the rest of this folder. A slow one is
called with more care: its task may stop early, keep what it has done, and hand its other records
over to new tasks. So it gets all workers, and a failure repeats little.
"""

from itertools import chain

from kreduce.model.shapes import step_settings
from kreduce.model.work import Sample
from kreduce.program.model import is_async
from kreduce.tasks.calls.call import AnyMapping, PlainRecords, Records
from kreduce.tasks.calls.outcomes import Outcomes
from kreduce.tasks.calls.pace import Pace
from kreduce.tasks.calls.rest import hand_over
from kreduce.tasks.calls.serial import call_one_by_one
from kreduce.tasks.context import TaskContext

_ASYNC_CALLS = 16


def make_calls(
    context: TaskContext, mapping: AnyMapping, records: Records, has_answers: bool = False
) -> None:
    """`has_answers` says that the task has made some of the mapper's calls already."""
    step, is_awaited = context.step, is_async(mapping.mapper)
    settings = step_settings(step.name, step.asks, context.settings.spec)
    concurrency = settings.concurrency or (_ASYNC_CALLS if is_awaited else 1)
    pace = Pace(context, mapping.mapper, concurrency, records.seconds_a_call)
    asks_service = bool(is_awaited or concurrency > 1 or settings.rate or step.retries)
    outcomes = Outcomes(context, mapping, pace, asks_service)
    outcomes.has_answers = has_answers
    while True:
        if is_awaited or concurrency > 1:
            from kreduce.tasks.calls.concurrent import call_concurrently  # which loads asyncio

            left = call_concurrently(context, mapping, records, pace, outcomes)
        else:
            left = call_one_by_one(context, mapping, records, pace, outcomes)
        draft, rest = outcomes.take_draft(), chain(left, records)
        if isinstance(context.work, Sample):  # it needs no more
            return
        if draft.count and not (outcomes.has_answers or context.pulse.is_spoilt[0]):
            records = PlainRecords(chain(draft.read(), rest))  # there is nothing to keep
        elif (kept := hand_over(context, draft, rest, pace)) is not None:
            records, pace.may_hand_over = PlainRecords(kept), False
        else:
            return
