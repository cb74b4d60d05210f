"""The map task, and the task that keeps what the rounds of a loop send to a tag."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from kreduce.core import Merge, Pairs, Sink
from kreduce.plan.work import Keep, Map
from kreduce.program.job_errors import JobCode
from kreduce.shuffle.file import find_segment, read_blocks
from kreduce.tasks.bad_records import BadRecords, allows_any
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader
from kreduce.tasks.mapping import map_batches, map_pairs
from kreduce.tasks.outlets import open_outlets
from kreduce.tasks.sample_task import read_bounds


def run_map(context: TaskContext, work: Map) -> None:
    source, index = context.source_of(work.reading), context.task.id.index
    bounds = read_bounds(context, work.bounds) if work.bounds else None
    with open_outlets(context, work.outlets, bounds) as sink:
        if isinstance(source, Edges):
            files = source.run_of(index, work.tasks[context.round > 1])
            with source.blaming_makers():
                map_pairs(context, work.reading.source, Merge([_blocks(context, files)]), sink)
        else:
            _map_input(context, work, InputReader(context, source), sink)


def run_keep(context: TaskContext, work: Keep) -> None:
    source = context.source_of(work.reading)
    assert isinstance(source, Edges)
    paths = source.every_nth(context.task.id.index, work.tasks)
    with open_outlets(context, work.outlets) as sink, source.blaming_makers():
        cursor = Merge([_blocks(context, (("the rounds so far", path) for path in paths))])
        with JobCode("the output", str, cursor):
            context.caller.map_pairs(None, Pairs(cursor), sink)


def _map_input(context: TaskContext, work: Map, input: InputReader, sink: Sink) -> None:
    with ExitStack() as stack:
        skipper = None
        if allows_any(context.settings.spec.max_bad_records):
            skipper = stack.enter_context(
                BadRecords(context, input.plan.name, work.reading.accounts)
            )
        pieces = input.split(context.task.id.index)
        batches = (batch for piece in pieces for batch in input.read(piece, skipper))
        stack.callback(batches.close)
        map_batches(context, work.reading.source, batches, sink, skipper)


def _blocks(context: TaskContext, files: Iterable[tuple[str, str]]) -> Iterator[bytes]:
    for maker, path in files:
        context.pulse.place = f"the pairs of {maker}"
        segment = find_segment(path)
        context.bytes_read += segment.size
        yield from read_blocks(segment)
