"""The map task, and the task that keeps what the rounds of a loop send to a tag."""

from kreduce.core import Merge, Pairs, Sink
from kreduce.plan.work import Keep, Map
from kreduce.program.job_errors import JobCode
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader, read_split
from kreduce.tasks.mapping import map_batches, map_pairs
from kreduce.tasks.outlets import open_outlets
from kreduce.tasks.sampling import read_bounds
from kreduce.tasks.segments import read_in_order


def run_map(context: TaskContext, work: Map) -> None:
    source, index = context.source_of(work.reading), context.task.id.index
    bounds = read_bounds(context, work.bounds) if work.bounds else None
    with open_outlets(context, work.outlets, bounds) as sink:
        if not isinstance(source, Edges):
            input = InputReader(context, source)
            with read_split(context, input, work.reading) as (batches, skipper):
                map_batches(context, work.reading.source, batches, sink, skipper)
            return
        files = source.run_of(index, work.tasks[context.round > 1])
        if source.has_tables:
            _map_rows(context, work.reading.source, source, files, sink)
            return
        with source.blaming_makers():
            map_pairs(context, work.reading.source, Merge([read_in_order(context, files)]), sink)


def run_keep(context: TaskContext, work: Keep) -> None:
    source = context.source_of(work.reading)
    assert isinstance(source, Edges)
    paths = source.every_nth(context.task.id.index, work.tasks)
    with open_outlets(context, work.outlets) as sink, source.blaming_makers():
        cursor = Merge([read_in_order(context, (("the rounds so far", path) for path in paths))])
        with JobCode("the output", str, cursor):
            context.caller.map_pairs(None, Pairs(cursor), sink)


def _map_rows(
    context: TaskContext, source: int, edges: Edges, files: list[tuple[str, str]], sink: Sink
) -> None:
    from kreduce.tasks.tables.files import TableFiles, as_pairs

    map_batches(context, source, as_pairs(TableFiles(context, edges).in_order(files)), sink, None)
