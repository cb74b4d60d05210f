"""The MAP task."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from kreduce.core import BlockSink, Grouper, Groups, Merge, Sink, Sorted
from kreduce.engine.attempt import Attempt
from kreduce.engine.bad_records import BadRecords, allows_any
from kreduce.engine.job_errors import JobCode, key_place
from kreduce.engine.mapping import map_batches, map_pairs, read_piece
from kreduce.engine.program import Function
from kreduce.engine.sample_task import read_bounds
from kreduce.shuffle.file import find_segment, read_blocks
from kreduce.shuffle.sorting import Gathering, Sorter


def run_map(attempt: Attempt) -> None:
    with _shuffled(attempt) if attempt.task.partitions else attempt.output() as sink:
        if attempt.task.HasField("source"):
            _map_step_before(attempt, sink)
        else:
            _map_input(attempt, sink)


def _map_input(attempt: Attempt, sink: Sink) -> None:
    with ExitStack() as stack:
        skipper = None
        if allows_any(attempt.settings.spec.max_bad_records):
            skipper = stack.enter_context(BadRecords(attempt))
        pieces = attempt.plan.split(attempt.task.id.index)
        batches = (batch for piece in pieces for batch in read_piece(attempt, piece, skipper))
        stack.callback(batches.close)
        map_batches(attempt, batches, sink, skipper)


def _map_step_before(attempt: Attempt, sink: Sink) -> None:
    source, index = attempt.task.source, attempt.task.id.index
    attempt.pulse.place = f"the pairs of task {index} of {source.stage}"
    with attempt.reading(source):
        runs = []
        if path := attempt.files_of(source).get(index):
            segment = find_segment(path)
            attempt.bytes_read = segment.size
            runs.append(read_blocks(segment))
        map_pairs(attempt, Merge(runs), sink)


@contextmanager
def _shuffled(attempt: Attempt) -> Iterator[Sink]:
    """For pairs that go to the step's reducers."""
    step, partitions = attempt.step, attempt.task.partitions
    bounds = read_bounds(attempt) if attempt.task.HasField("sample") else None
    sorter = Sorter(
        partitions, attempt.spills, partial(_sort, attempt, bounds), partial(_write, attempt)
    )
    once_a_key = bool(step.combiner or step.partitioner)
    # In a plain sort each pair keeps the spelling of its own key.
    plain_sort = not (once_a_key or step.reducer or step.reduce_task)
    memory = (lambda: attempt.memory() // 2) if step.combine_task else attempt.memory
    with attempt.file(partitions) as file:
        sink = Gathering(memory, sorter.spill, always=once_a_key, never=plain_sort).sink
        if step.combine_task:
            drain = partial(_combine_all, step.combine_task, sink)
            uncombined = Gathering(memory, drain).sink
            yield uncombined
            drain(uncombined)
        else:
            yield sink
        sorter.finish(sink, file, attempt.memory)


def _sort(attempt: Attempt, bounds: list[bytes] | None, grouper: Grouper) -> Sorted:
    partitions, partitioner = attempt.task.partitions, attempt.step.partitioner
    if partitioner is None:
        return grouper.sort(partitions, bounds=bounds)
    progress, last = attempt.pulse.progress, None

    def partition(key: object, count: int) -> object:
        nonlocal last
        last = key
        progress[0] += 1
        return partitioner(key, count)

    with JobCode("the partitioner", lambda: key_place(last)):
        return grouper.sort(partitions, partition)


def _write(attempt: Attempt, cursor: Sorted, blocks: BlockSink) -> None:
    if attempt.step.combiner is None:
        blocks.copy(cursor)
        return
    with JobCode("the combiner", lambda: key_place(attempt.caller.key), cursor):
        attempt.caller.combine(attempt.step.combiner, cursor, blocks)


def _combine_all(combine_task: Function, sink: Sink, grouper: Grouper) -> None:
    """What it yields is partitioned and sorted afresh, so it may have any keys in any order."""
    cursor = grouper.sort(1)
    if cursor.next_partition() is not None:
        with JobCode("the combiner", str, cursor):
            sink.extend(combine_task(Groups(cursor)))
