"""The sink for pairs that go to a step's reducers: it combines, partitions and sorts them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from kreduce.core import BlockSink, Grouper, Groups, Sink, Sorted
from kreduce.model.activity import Activity
from kreduce.program.job_errors import JobCode, key_place
from kreduce.program.model import Function, Step
from kreduce.shuffle.file import FileWriter
from kreduce.shuffle.sorting import Sorter, SpillingGrouper
from kreduce.tasks.context import TaskContext
from kreduce.tasks.sampling import read_bounds

ACTIVITY = Activity.SHUFFLE


@contextmanager
def shuffle_sink(
    context: TaskContext, step: Step, file: FileWriter, memory: Callable[[], int]
) -> Iterator[Sink]:
    """`step` is the one whose reducers read the file."""
    sort = partial(_sort, context, step, file.partitions, read_bounds(context, step))
    sorter = Sorter(file.partitions, context.spills, sort, partial(_write, context, step))
    once_a_key = bool(step.combiner or step.partitioner)
    # In a plain sort each pair keeps the spelling of its own key.
    plain_sort = not (once_a_key or step.reducer or step.reduce_task)
    share = (lambda: memory() // 2) if step.combine_task else memory
    sink = SpillingGrouper(share, sorter.spill, always=once_a_key, never=plain_sort).sink
    if step.combine_task:
        drain = partial(_combine_all, step.combine_task, sink)
        uncombined = SpillingGrouper(share, drain).sink
        yield uncombined
        drain(uncombined)
    else:
        yield sink
    sorter.finish(sink, file, memory)


def _sort(
    context: TaskContext, step: Step, partitions: int, bounds: list[bytes] | None, grouper: Grouper
) -> Sorted:
    if (partitioner := step.partitioner) is None:
        return grouper.sort(partitions, bounds=bounds)
    progress, last = context.pulse.progress, None

    def partition(key: object, count: int) -> object:
        nonlocal last
        last = key
        progress[0] += 1
        return partitioner(key, count)

    with JobCode("the partitioner", lambda: key_place(last)):
        return grouper.sort(partitions, partition)


def _write(context: TaskContext, step: Step, cursor: Sorted, blocks: BlockSink) -> None:
    if step.combiner is None:
        blocks.copy(cursor)
        return
    with JobCode("the combiner", lambda: key_place(context.caller.key), cursor):
        context.caller.combine(step.combiner, cursor, blocks)


def _combine_all(combine_task: Function, sink: Sink, grouper: Grouper) -> None:
    """What it yields is partitioned and sorted afresh, so it may have any keys in any order."""
    cursor = grouper.sort(1)
    if cursor.next_partition() is not None:
        with JobCode("the combiner", str, cursor):
            sink.extend(combine_task(Groups(cursor)))
