"""The tasks that run a mapper: map, sample, and keep, which collects a loop's tagged records."""

from collections.abc import Iterator
from contextlib import contextmanager

from kreduce.model.work import Keep, Map, Sample
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader, read_split
from kreduce.tasks.kinds import kind_of
from kreduce.tasks.sampling import KeySample, read_bounds
from kreduce.tasks.streams import Stream, input_stream


def run_map(context: TaskContext, work: Map) -> None:
    kind = kind_of(context.step.records)
    bounds = read_bounds(context, work.bounds) if work.bounds else None
    with kind.open_outlets(context, work.outlets, bounds) as sink, _share(context, work) as stream:
        kind.map_stream(context, work.reading.source, stream, sink)


def run_keep(context: TaskContext, work: Keep) -> None:
    kind, edges = kind_of(context.step.records), context.source_of(work.reading)
    assert isinstance(edges, Edges)
    files = [("the rounds so far", p) for p in edges.every_nth(context.task.id.index, work.tasks)]
    with kind.open_outlets(context, work.outlets) as sink, edges.blaming_makers():
        kind.map_stream(context, None, kind.read_files(context, edges, files), sink)


def run_sample(context: TaskContext, work: Sample) -> None:
    """Maps a little of each source, and cuts the keys into ranges of like size."""
    kind, sample = kind_of(context.step.records), KeySample(context)
    for reading in work.readings:
        at, source = reading.source, context.source_of(reading)
        sink = kind.key_sink(context, at, sample.add)
        if not isinstance(source, Edges):
            stream = kind.sample_input(context, source, at, work.partitions)
            kind.map_stream(context, at, stream, sink)
            continue
        with source.blaming_makers():
            stream = kind_of(source.records).sample_files(context, source, work.partitions)
            kind.map_stream(context, at, stream, sink)
    sample.write_bounds(work.partitions)


@contextmanager
def _share(context: TaskContext, work: Map) -> Iterator[Stream]:
    """The task's split of an input, or its share of the files of earlier stages."""
    source = context.source_of(work.reading)
    if isinstance(source, Edges):
        files = source.run_of(context.task.id.index, work.tasks[context.round > 1])
        with source.blaming_makers():
            yield kind_of(source.records).read_files(context, source, files)
    else:
        input = InputReader(context, source)
        with read_split(context, input, work.reading) as (batches, skipper):
            yield input_stream(input, batches, skipper)
