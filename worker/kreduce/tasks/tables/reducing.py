"""The reduce task of a TableStep: calls the reducer on as many keys at once as fit in memory."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from kreduce.arrow.pair_rows import table_rows
from kreduce.model.activity import Activity
from kreduce.model.quantity import show_size
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.work import Reduce
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Step
from kreduce.shuffle.table_groups import KeyGroups, KeyTooLargeError
from kreduce.shuffle.table_keys import in_key_order
from kreduce.shuffle.table_sort import TableSorter
from kreduce.tasks.context import TaskContext
from kreduce.tasks.memory import resident_memory
from kreduce.tasks.tables.heavy_keys import HeavyKeys
from kreduce.tasks.tables.mapping import call, find_columns
from kreduce.tasks.tables.outlets import open_outlets
from kreduce.tasks.tables.reducer_input import ReducerInput, Share

ACTIVITY = Activity.SHUFFLE
_LEAST_GROWTH = 8 << 20


def reduce(context: TaskContext, work: Reduce) -> None:
    step, memory = context.step, context.table_memory
    assert step.by is not None
    context.pulse.place = place = f"partition {context.task.id.index}"
    input = ReducerInput(context, work)
    shares, make_room = input.shares(), _room_maker(memory.crowded)
    one_key = memory.one_key if step.reducer else None
    grouping = KeyGroups(memory.call, one_key, context.spills, make_room, step.total_order)
    # A group_by or a join gives its rows in any order.
    sorter = TableSorter(step.by[0], memory.sort, memory.batch, context.spills, make_room)
    order = sorter.in_order if step.total_order and step.reducer else None
    heavy, guard, has_rows = HeavyKeys(), JobCode("the reducer", lambda: place), False
    may_lag = work.partitions > 1 and (step.divisible is None or step.total_order)
    with open_outlets(context) as put:
        try:
            for tables in chain.from_iterable(_groups(step, grouping, each) for each in shares):
                context.pulse.place, has_rows = place, True
                for at in range(len(tables) if may_lag else 0):
                    heavy.add(tables[at], step.by[at])
                for at in range(len(tables) if step.total_order else 0):
                    make_room()
                    tables[at] = in_key_order(tables[at], step.by[at])
                rows = sum(map(len, tables))
                make_room()
                call(context, guard, step.reducer, tables, put, order)
                context.pulse.records[0] += rows
        except KeyTooLargeError as error:
            raise _too_large(step, error.key, memory.one_key) from None
        if not has_rows and input.must_tell_columns:
            find_columns(step.reducer, input.dtypes, put, is_total=not step.by[0])
    context.report.heavy_keys = heavy.shares_of(context.report.bytes_read)


def _groups(step: Step, grouping: KeyGroups, share: Share) -> Iterator[list[Any]]:
    if not (step.reducer or step.total_order):
        return grouping.as_they_come(share.sources)
    if share.cuts:
        return grouping.by_ranges(share.sources, list(share.cuts))
    return grouping.tables(share.sources, is_one_key=not share.sources[0].by)


def _room_maker(crowded: int) -> Callable[[], None]:
    """Arrow keeps freed memory for a while, and often cannot reuse it for a large copy."""
    most = crowded

    def make_room() -> None:
        nonlocal most
        if resident_memory() > most:
            pa.default_memory_pool().release_unused()
            # If job code holds the memory, asking again at once would only cost time.
            most = max(crowded, resident_memory() + _LEAST_GROWTH)

    return make_room


def _too_large(step: Step, key: Any, most: int) -> TaskError:
    named = ", ".join(f"{name}={value!r:.60}" for name, value in table_rows(key)[0].items())
    for_a_join = (
        "For a join, name the source with that many rows as `divisible`, or give a small table as"
        " `side` and join in the mapper; else add"
        if step.divisible is None
        else "That is without those of its `divisible` source: name another as that, filter the"
        " key out with `where`, add"
    )
    return TaskError(
        Reason.LIMIT_EXCEEDED,
        f"{step.described or 'the step'}: the rows {f'with {named}' if named else 'of its one key'}"
        f" take more than the {show_size(most)} that one call of its reducer may get. {for_a_join}"
        " a combiner, use a plain Step, whose values stream, or raise the memory limit (--memory)",
    )
