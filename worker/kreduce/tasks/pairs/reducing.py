"""The reduce task: merges one partition of each source, and calls the reducer for each key."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, repeat
from typing import Any

from kreduce.core import CoGroups, Cursor, Groups, Once, Pairs, Sink, Values
from kreduce.model.activity import Activity
from kreduce.model.work import Reduce
from kreduce.program.job_errors import JobCode, job_error, key_place
from kreduce.shuffle.file import UnreadableError
from kreduce.shuffle.merging import merged
from kreduce.shuffle.value_order import ValueSorter
from kreduce.tasks.context import TaskContext
from kreduce.tasks.outlets import count_sorts
from kreduce.tasks.pairs.join_keys import check_keys_can_match
from kreduce.tasks.pairs.outlets import open_outlets
from kreduce.tasks.segments import check_all, find_segments, take_as_input

ACTIVITY = Activity.SHUFFLE


def reduce(context: TaskContext, work: Reduce) -> None:
    context.pulse.place = f"partition {context.task.id.index}"
    step, index = context.step, context.task.id.index
    # With no reducer to keep them apart, the sources are sorted as one.
    feeds = work.sources if step.reducer else [list(chain(*work.sources))]
    sources = [context.edges(each) for each in feeds]
    segments = [find_segments(context, edges, work.partitions, index) for edges in sources]
    take_as_input(context, list(chain(*segments)))
    shares = len(sources) * (2 if step.sort_values else 1) + count_sorts(context)
    if len(sources) > 1 and index == 0 and context.round <= 1:
        check_keys_can_match(context, sources, segments, work.partitions)
    try:
        with open_outlets(context) as sink, ExitStack() as stack:
            memory = context.memory() // shares
            cursors = [stack.enter_context(merged(s, memory, context.spills)) for s in segments]
            for cursor in cursors:
                cursor.count_bytes_in(context.pulse.passed)
            _reduce(context, list(cursors), sink, memory)
    except UnreadableError:
        for edges, found in zip(sources, segments, strict=True):
            check_all(context, edges, found)
        raise


def _reduce(context: TaskContext, cursors: list[Cursor], sink: Sink, memory: int) -> None:
    step, caller = context.step, context.caller
    if not (step.reducer or step.reduce_task or step.sort_values):
        with JobCode("the output", lambda: key_place(caller.key), *cursors):
            caller.map_pairs(None, Pairs(cursors[0]), sink)
        return

    groups = Groups(cursors[0]) if len(cursors) == 1 else CoGroups(cursors)
    reducer = step.reducer or _identity
    by = step.sort_values if callable(step.sort_values) else None
    sorters = [ValueSorter(by, memory, context.spills) for _ in cursors]

    def place() -> str:
        return key_place(groups.key)

    def in_order(sorter: ValueSorter, values: Iterator[Any]) -> Iterator[Any]:
        if not (step.sort_values and isinstance(values, Values)):  # or the source lacks this key
            return values
        try:
            return Once(sorter.sort(values), "values")
        except Exception as error:
            raise job_error(error, "sort_values", place) from None

    def sorting_reducer(key: Any, *sources: Iterator[Any]) -> Any:
        return reducer(key, *map(in_order, sorters, sources))

    def each_group(groups: Groups) -> Iterator[tuple[Any, Iterator[Any]]]:
        for key, values in groups:
            context.pulse.advance()
            yield key, in_order(sorters[0], values)

    call = sorting_reducer if step.sort_values else reducer
    with JobCode("the reducer", place, *cursors, *sorters):
        if isinstance(groups, CoGroups):
            caller.reduce_together(call, groups, sink)
        elif step.reduce_task:
            sink.extend(step.reduce_task(each_group(groups)))
        else:
            caller.reduce(call, groups, sink)
    for size, key in groups.heaviest:
        context.report.heavy_keys[key_place(key).removeprefix("key ")] += size


def _identity(key: Any, values: Iterable[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(repeat(key), values)
