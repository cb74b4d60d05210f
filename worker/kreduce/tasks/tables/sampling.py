"""The sample of a TableStep with `total_order`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

from kreduce.arrow.misfit import MisfitError
from kreduce.formats.interface import Cut
from kreduce.formats.source import Batch, Piece
from kreduce.shuffle.table_keys import keys_of
from kreduce.tasks.context import TaskContext
from kreduce.tasks.input_reading import InputReader, Skipper
from kreduce.tasks.sample_places import input_heads
from kreduce.tasks.sampling import SAMPLED_ROWS, quiet_skipper, spread, table_places
from kreduce.tasks.streams import InputRecords, Stream, Tables
from kreduce.tasks.tables.mapping import Put

_BATCH = 64 << 10


def key_sink(context: TaskContext, source: int, add: Callable[[bytes], None]) -> Put:
    assert context.step.by is not None
    by = context.step.by[source]

    def put(tag: str | None, batch: Any) -> None:
        with suppress(MisfitError):  # the map tasks will report it
            for key in keys_of(batch, by).encoded() if tag is None else ():
                add(key)

    return put


def sample_input(context: TaskContext, index: int, source: int, partitions: int) -> Stream:
    step, input, skipper = context.step, InputReader(context, index, _BATCH), quiet_skipper(context)
    if not input.reader.tables:
        return InputRecords(input_heads(input, partitions, skipper), None)
    if step.by and not step.mappers[source]:
        input.reader.tables.narrow(step.by[source])
    heads = input_heads if input.has_limit else _first_rows
    return Tables(heads(input, partitions, skipper))


def _first_rows(input: InputReader, partitions: int, skipper: Skipper | None) -> Iterator[Batch]:
    places = table_places(partitions)
    splits = spread(range(input.plan.splits), places)
    for index in splits:
        pieces = spread(input.split(index), places // len(splits))
        for piece in pieces:
            for window in _windows(input, piece, -(-places // (len(splits) * len(pieces)))):
                for batch in islice(input.read(window, skipper), 1):
                    yield batch._replace(values=[batch.values[0].slice(0, SAMPLED_ROWS)])


def _windows(input: InputReader, piece: Piece, count: int) -> Iterator[Piece]:
    if input.reader.cut_of(piece.name) is not Cut.ANYWHERE:
        count = 1
    borders = (piece.start + (piece.end - piece.start) * n // count for n in range(count + 1))
    return (piece._replace(start=start, end=end) for start, end in pairwise(borders) if start < end)
