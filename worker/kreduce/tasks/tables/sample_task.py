"""The sample task of a TableStep with `total_order`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise
from typing import Any

from kreduce.core import Merge, Pairs
from kreduce.formats.columns.misfit import MisfitError
from kreduce.formats.compression import compression_of
from kreduce.formats.pair_tables import batches_of_pairs
from kreduce.formats.source import Batch, Piece
from kreduce.formats.text import can_cut
from kreduce.plan.work import Sample
from kreduce.shuffle.table_keys import keys_of
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader
from kreduce.tasks.sample_places import input_heads, some_blocks
from kreduce.tasks.sampling import SAMPLED_ROWS, KeySample, quiet_skipper, spread, table_places
from kreduce.tasks.tables.calls import map_tables
from kreduce.tasks.tables.files import TableFiles
from kreduce.tasks.tables.map_task import as_tables

_BATCH = 64 << 10


def run_sample(context: TaskContext, work: Sample) -> None:
    sample, step = KeySample(context), context.step
    assert step.by is not None

    def keep(by: list[str], tag: str | None, batch: Any) -> None:
        with suppress(MisfitError):  # the map tasks will report it
            for key in keys_of(batch, by).encoded() if tag is None else ():
                sample.add(key)

    for reading in work.readings:
        source, by = context.source_of(reading), step.by[reading.source]
        if isinstance(source, Edges):
            batches = _of_steps(context, source, work.partitions)
        else:
            input = InputReader(context, source, _BATCH)
            if input.reader.tables and not step.mappers[reading.source]:
                input.reader.tables.narrow(by)
            batches = _of_input(context, input, work.partitions)
        map_tables(context, reading.source, batches, partial(keep, by))
    sample.write_bounds(work.partitions)


def _of_steps(context: TaskContext, edges: Edges, partitions: int) -> Iterable[Batch]:
    if edges.has_tables:
        yield from TableFiles(context, edges).heads(partitions)
        return
    with edges.blaming_makers():
        pairs = Pairs(Merge([some_blocks(context, edges, partitions)]))
        for batch in batches_of_pairs(pairs):
            yield Batch(None, [batch], lambda _: "a sample")


def _of_input(context: TaskContext, input: InputReader, partitions: int) -> Iterable[Batch]:
    skipper, places = quiet_skipper(context), table_places(partitions)
    if input.has_limit or not input.plan.tables:
        yield from as_tables(input, input_heads(input, partitions, skipper))
        return
    splits = spread(range(input.plan.splits), places)
    for index in splits:
        pieces = spread(input.split(index), places // len(splits))
        for piece in pieces:
            for window in _windows(input, piece, -(-places // (len(splits) * len(pieces)))):
                for batch in islice(input.read(window, skipper), 1):
                    yield batch._replace(values=[batch.values[0].slice(0, SAMPLED_ROWS)])


def _windows(input: InputReader, piece: Piece, count: int) -> Iterator[Piece]:
    layout = input.reader.layout_of(piece.name)
    is_lines = layout == "jsonl" and can_cut(input.reader.options.encoding)
    if compression_of(piece.name) or not (is_lines or layout == "parquet"):
        count = 1
    borders = (piece.start + (piece.end - piece.start) * n // count for n in range(count + 1))
    return (piece._replace(start=start, end=end) for start, end in pairwise(borders) if start < end)
