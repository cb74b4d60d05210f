"""The reduce task of a TableStep: calls the reducer on as many keys at once as fit in memory."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from kreduce.arrow.carried import categories_of
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.pair_rows import table_rows
from kreduce.model.activity import Activity
from kreduce.model.quantity import show_size
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.work import Reduce
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Step, invalid_job
from kreduce.shuffle.table_groups import KeyGroups, KeyTooLargeError, Rows
from kreduce.shuffle.table_keys import in_key_order, with_common_keys
from kreduce.shuffle.table_sort import TableSorter
from kreduce.tasks.context import TaskContext
from kreduce.tasks.memory import resident_memory
from kreduce.tasks.segments import find_segments, take_as_input
from kreduce.tasks.tables.files import TableFiles
from kreduce.tasks.tables.heavy_keys import HeavyKeys
from kreduce.tasks.tables.mapping import call, find_columns
from kreduce.tasks.tables.outlets import open_outlets

ACTIVITY = Activity.SHUFFLE
_LEAST_GROWTH = 8 << 20


def reduce(context: TaskContext, work: Reduce) -> None:
    step, memory, index = context.step, context.table_memory, context.task.id.index
    context.pulse.place = place = f"partition {index}"
    sources, has_rows = _sources(context, work)
    make_room = _room_maker(memory.crowded)
    one_key = memory.one_key if step.reducer else None
    grouping = KeyGroups(memory.call, one_key, context.spills, make_room)
    if step.reducer or step.total_order:
        groups = grouping.tables(sources, is_one_key=not sources[0].by)
    else:
        groups = grouping.as_they_come(sources)
    # A group_by or a join gives its rows in any order.
    sorter = TableSorter(sources[0].by, memory.sort, memory.batch, context.spills, make_room)
    order = sorter.in_order if step.total_order and step.reducer else None
    heavy, guard = HeavyKeys(), JobCode("the reducer", lambda: place)
    with open_outlets(context) as put:
        try:
            for tables in groups:
                for at, source in enumerate(sources if work.partitions > 1 else ()):
                    heavy.add(tables[at], source.by)
                for at, source in enumerate(sources if step.total_order else ()):
                    make_room()
                    tables[at] = in_key_order(tables[at], source.by)
                rows = sum(map(len, tables))
                make_room()
                call(context, guard, step.reducer, tables, put, order)
                context.pulse.records[0] += rows
        except KeyTooLargeError as error:
            raise _too_large(step, error.key, memory.one_key) from None
        if index == 0 and not has_rows:
            dtypes = [source.dtype for source in sources]
            find_columns(step.reducer, dtypes, put, is_total=not sources[0].by)
    context.report.heavy_keys = heavy.shares_of(context.report.bytes_read)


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


def _sources(context: TaskContext, work: Reduce) -> tuple[list[Rows], bool]:
    """The task's rows of each source, and whether any task has rows."""
    step = context.step
    assert step.by is not None
    # With no reducer to keep them apart, the sources are one.
    feeds = work.sources if step.reducer else [list(chain(*work.sources))]
    all_edges, by = [context.edges(each) for each in feeds], step.by[: len(feeds)]
    all_files = [TableFiles(context, edges, work.partitions) for edges in all_edges]
    try:
        dtypes = with_common_keys([files.columns for files in all_files], by)
    except MisfitError as error:
        way_out = ": such keys never match, so cast them to one type in a mapper or with `schema`"
        problem = f"{error}{way_out}" if error.path else error.problem
        raise invalid_job(f"{step.described or 'the step'}: {problem}") from None
    if step.total_order:
        _check_one_order(step, all_files, by)
    sources = []
    for edges, files, dtype, names in zip(all_edges, all_files, dtypes, by, strict=True):
        segments = find_segments(context, edges, work.partitions, context.task.id.index)
        take_as_input(context, segments)
        sources.append(Rows(partial(files.read, segments, dtype), dtype, names))
    return sources, any(files.columns.has_rows for files in all_files)


def _check_one_order(step: Step, all_files: list[TableFiles], by: list[list[str]]) -> None:
    """The map tasks have sorted each category by its position in their own tables."""
    for names in zip(*by, strict=True):
        dtypes = set().union(*map(TableFiles.types_of, all_files, names))
        if len(dtypes) > 1 and any(categories_of(dtype) is not None for dtype in dtypes):
            raise invalid_job(
                f"{step.described or 'the step'}: the column {names[0]!r} has other categories in"
                " some tables, so it has no one order: give all of them the same, or make it text"
            )


def _too_large(step: Step, key: Any, most: int) -> TaskError:
    named = ", ".join(f"{name}={value!r:.60}" for name, value in table_rows(key)[0].items())
    return TaskError(
        Reason.LIMIT_EXCEEDED,
        f"{step.described or 'the step'}: the rows {f'with {named}' if named else 'of its one key'}"
        f" take more than the {show_size(most)} that one call of its reducer may get. For a join"
        " with a small table, give that as `side` and join in the mapper; else add a combiner, use"
        " a plain Step, whose values stream, or raise the memory limit (--memory)",
    )
