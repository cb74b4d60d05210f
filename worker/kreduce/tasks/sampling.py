"""The sample of a step with `total_order`: what it reads, the keys it keeps, and their ranges.

The ranges decide only how even the partitions are. Any ranges give the right order.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, TypeVar

from kreduce.core import Merge, Pairs
from kreduce.formats.interface import Cut
from kreduce.formats.source import Batch, Piece
from kreduce.model.settings import is_remote
from kreduce.model.spec import allows_any
from kreduce.model.work import Feed, Map
from kreduce.program.model import Records, Step
from kreduce.shuffle.file import Segment, find_landmarks, find_segment, in_order, read_blocks
from kreduce.tasks.bad_records import Skipper
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader
from kreduce.tasks.streams import InputRecords, Stream, Tables

SAMPLED_ROWS = 1024  # of a table, at each place
_MAX_PLACES = 2000
_WINDOW = 16 << 10  # bytes of text that are read at each place, if a file can be entered anywhere
_RECORDS = 50_000  # read in all from the heads of files that cannot
_BATCH = 64 << 10
_MAX_KEYS = 200_000
_KEY_PREFIX = 256

_Item = TypeVar("_Item")


class KeySample:
    """Keeps every nth key, and doubles n whenever that is too many."""

    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._keys: list[bytes] = []
        self._most = max(2, min(_MAX_KEYS, context.memory() // (_KEY_PREFIX + 64)))
        self._every = 1
        self._seen = 0

    def add(self, key: bytes) -> None:
        if self._seen % self._every == 0:
            self._keys.append(key[:_KEY_PREFIX])
            if len(self._keys) > self._most:
                del self._keys[1::2]
                self._every *= 2
        self._seen += 1

    def write_bounds(self, partitions: int) -> None:
        keys, context = sorted(self._keys), self._context
        starts = (len(keys) * i // partitions for i in range(1, partitions) if keys)
        with context.intermediate_file(context.file_name) as file, in_order(file) as blocks:
            blocks.extend((None, keys[start]) for start in starts)
        context.report.has_written = file.exists


def read_bounds(context: TaskContext, reader: Step) -> list[bytes] | None:
    """If a step's keys were sampled: the first key of each partition but the first, encoded."""
    if not (reader is context.step and isinstance(context.work, Map) and context.work.bounds):
        return None
    edges = context.edges([Feed(context.work.bounds)])
    with edges.blaming_makers():
        runs = (read_blocks(find_segment(path)) for path in edges.paths())
        return [bound for _, bound in Pairs(Merge(runs))]


def spread(items: Sequence[_Item], count: int) -> Sequence[_Item]:
    if len(items) <= count:
        return items
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def _count_places(partitions: int, records: Records, remote: bool) -> int:
    """The places to sample: many a partition, as the input may be sorted. Fewer if remote."""
    if records is Records.TABLES:  # each place costs a whole batch
        return min(max(16, partitions), _MAX_PLACES)
    return min(max(128, 16 * partitions) // (8 if remote else 1), _MAX_PLACES)


def places_in_files(context: TaskContext, edges: Edges, partitions: int) -> Iterator[Segment]:
    """The rest of a file from each of some places, spread over files with one partition."""
    places = _count_places(partitions, edges.records, is_remote(context.settings.intermediate_root))
    for path in (paths := spread(edges.paths(), places)):
        whole = find_segment(path, 0, 1 + edges.records.extra_partitions)
        yield from spread(find_landmarks(whole), places // len(paths))


def sample_input(context: TaskContext, index: int, source: int, partitions: int) -> Stream:
    """A little of an input, from places all over it."""
    step, input = context.step, InputReader(context, index, _BATCH, bad_files=Skipper())
    skipper = Skipper() if allows_any(context.settings.spec.max_bad_records) else None
    if input.reader.tables and step.by and not step.mappers[source]:
        input.reader.tables.narrow(step.by[source])
    heads = _heads(input, partitions, skipper)
    return Tables(heads) if input.gives_tables else InputRecords(heads, skipper)


def _heads(input: InputReader, partitions: int, skipper: Skipper | None) -> Iterator[Batch]:
    if input.limit:  # job code must meet no record beyond it
        for piece in input.up_to_limit(input.split(0)):
            yield from input.read(piece, skipper)
        return
    reader, records = input.reader, Records.TABLES if input.gives_tables else Records.PAIRS
    places = _count_places(partitions, records, any(map(is_remote, reader.options.paths)))
    for index in (splits := spread(range(input.plan.splits), places)):
        pieces = spread(input.split(index), places // len(splits))
        size = sum(piece.end - piece.start for piece in pieces)
        for piece in pieces:
            share = places * (piece.end - piece.start) / (len(splits) * max(1, size))
            can_cut = not piece.members and reader.cut_of(piece) is Cut.ANYWHERE
            if input.gives_tables:
                count = max(1, math.ceil(share)) if can_cut else 1
                for window in _windows(piece, count, piece.size):
                    for batch in islice(input.read(window, skipper), 1):
                        yield batch._replace(values=[batch.values[0].slice(0, SAMPLED_ROWS)])
            elif can_cut and reader.format.is_text:
                count = max(1, round(share))
                is_small = piece.end - piece.start <= count * _WINDOW
                for window in [piece] if is_small else _windows(piece, count, _WINDOW):
                    yield from input.read(window, skipper)
            else:
                most = _RECORDS // (len(splits) * len(pieces))
                yield from _head(input.read(piece, skipper), most)


def _windows(piece: Piece, count: int, longest: int) -> Iterator[Piece]:
    """The first bytes of each of `count` equal parts of a piece."""
    size = piece.end - piece.start
    for start, end in pairwise(piece.start + size * n // count for n in range(count + 1)):
        if start < end:
            yield piece._replace(start=start, end=min(end, start + longest))


def _head(batches: Iterator[Batch], records: int) -> Iterator[Batch]:
    for batch in batches:
        yield batch._replace(values=batch.values[:records])
        # A record may be a block of lines or a table, which stands for many.
        records -= sum(_weight(value) for value in batch.values)
        if records <= 0:
            return


def _weight(record: Any) -> int:
    if isinstance(record, str | bytes):
        return 1 + len(record) // 256
    return int(getattr(record, "num_rows", 1))
