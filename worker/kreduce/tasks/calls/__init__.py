"""Makes the calls of a step's mapper, for pairs and tables alike.

A fast mapper runs in the core's loop, and pays nothing for the rest of this folder. A slow one is
called with more care: its task may stop early, keep what it has done, and hand its other records
over to new tasks. So it gets all workers, and a failure repeats little.
"""

from inspect import isasyncgenfunction, iscoroutinefunction
from itertools import chain

from kreduce.model.shapes import step_settings
from kreduce.model.work import Sample
from kreduce.tasks.calls.call import AnyMapping, PlainRecords, Records
from kreduce.tasks.calls.pace import Pace
from kreduce.tasks.calls.serial import call_one_by_one
from kreduce.tasks.context import TaskContext

_ASYNC_CALLS = 16


def is_async(mapper: object) -> bool:
    functions = mapper, type(mapper).__call__
    return any(iscoroutinefunction(each) or isasyncgenfunction(each) for each in functions)


def make_calls(context: TaskContext, mapping: AnyMapping, records: Records) -> None:
    step, mapper = context.step, mapping.mapper
    given = step_settings(step.name, step.asks, context.settings.spec).concurrency
    concurrency = given or (_ASYNC_CALLS if is_async(mapper) else 1)
    pace = Pace(context, mapper, concurrency, records.seconds_a_call)
    while True:
        if is_async(mapper) or concurrency > 1:
            from kreduce.tasks.calls.concurrent import call_concurrently  # which loads asyncio

            left = call_concurrently(context, mapping, records, pace, is_async(mapper))
        else:
            left = call_one_by_one(context, mapping, records, pace)
        rest = chain(left, records)
        if isinstance(context.work, Sample) or (first := next(rest, None)) is None:
            return
        from kreduce.tasks.calls.rest import hand_over

        if (kept := hand_over(context, mapping, chain([first], rest), pace)) is None:
            return
        records, pace.may_hand_over = PlainRecords(kept), False
