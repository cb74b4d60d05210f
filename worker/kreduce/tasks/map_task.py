"""The tasks that read a source: survey, sample, map, and keep, for a loop's tagged records."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext

from kreduce.model.spec import allows_any
from kreduce.model.work import Keep, Map, Sample, Survey
from kreduce.tasks.bad_records import BadRecords
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader
from kreduce.tasks.kinds import kind_of
from kreduce.tasks.sampling import KeySample, places_in_files, sample_input
from kreduce.tasks.streams import InputRecords, Rest, Stream, Tables


def run_map(context: TaskContext, work: Map) -> None:
    kind = kind_of(context.step.records)
    with kind.open_outlets(context) as sink, _share(context, work) as stream:
        kind.map_stream(context, work.reading.source, stream, sink)


def run_keep(context: TaskContext, work: Keep) -> None:
    kind, edges = kind_of(context.step.records), context.source_of(work.reading)
    assert isinstance(edges, Edges)
    files = [("the rounds so far", p) for p in edges.every_nth(context.task.id.index, work.tasks)]
    with kind.open_outlets(context) as sink, edges.blaming_makers():
        kind.map_stream(context, None, kind.read_files(context, edges, files), sink)


def run_sample(context: TaskContext, work: Sample) -> None:
    """Maps a little of each source, and cuts the keys into ranges of like size."""
    kind, sample = kind_of(context.step.records), KeySample(context)
    for reading in work.readings:
        at, source = reading.source, context.source_of(reading)
        sink = kind.key_sink(context, at, sample.add)
        if isinstance(source, Edges):
            with source.blaming_makers():
                places = places_in_files(context, source, work.partitions)
                stream = kind_of(source.records).sample_files(context, source, places)
                kind.map_stream(context, at, stream, sink)
        else:
            kind.map_stream(context, at, sample_input(context, source, at, work.partitions), sink)
    sample.write_bounds(work.partitions)


def run_survey(context: TaskContext, work: Survey) -> None:
    from kreduce.tasks.survey_task import survey_split  # which loads pyarrow

    survey_split(context, work)


@contextmanager
def _share(context: TaskContext, work: Map) -> Iterator[Stream]:
    """The task's split of an input, its share of the files of earlier stages, or its piece."""
    source = context.source_of(work.reading)
    skips_records = allows_any(context.settings.spec.max_bad_records)
    if context.task.piece:
        from kreduce.tasks.calls.rest import edges_of_piece

        edges = edges_of_piece(context)
        with edges.blaming_makers(), _bad_records(context, work, source) as listed:
            yield Rest(edges.paths()[0], listed if skips_records else None)
        return
    if isinstance(source, Edges):
        files = source.run_of(context.task.id.index, work.tasks[context.round > 1])
        with source.blaming_makers():
            yield kind_of(source.records).read_files(context, source, files)
        return
    with ExitStack() as stack:
        listed = stack.enter_context(_bad_records(context, work, source))
        input = InputReader(context, source, bad_files=listed)
        skipper = listed if skips_records else None
        read = (batch for piece in input.own_pieces() for batch in input.read(piece, skipper))
        batches = stack.enter_context(closing(read))
        # A table on its way to be side data passes through a Step, with its batches as values.
        if input.gives_tables and input.reader.tables and not input.is_side:
            tables = Tables(batches, input.reader.tables.dtype)
            yield tables if listed else tables._replace(scans=input.own_scans)
        else:
            yield InputRecords(batches, skipper)


def _bad_records(
    context: TaskContext, work: Map, source: int | Edges
) -> AbstractContextManager[BadRecords | None]:
    spec = context.settings.spec
    if isinstance(source, Edges) or not any(
        map(allows_any, (spec.max_bad_records, spec.max_bad_files))
    ):
        return nullcontext()
    return BadRecords(context, context.plan.header.inputs[source].name, work.reading)
