"""The sample task: maps a little of the input, and cuts the keys into ranges of about equal size.

The ranges decide only how even the partitions are. Any ranges give the right order.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from kreduce.core import BlockSink, CallSink, Merge, Pairs, Router, Sink, encode_key
from kreduce.formats.compression import compression_of
from kreduce.formats.source import Batch, Piece
from kreduce.formats.text import can_cut
from kreduce.plan.work import Feed, Sample
from kreduce.reasons import TaskError
from kreduce.settings import is_remote
from kreduce.shuffle.file import MIN_CHUNK, find_landmarks, find_segment, read_blocks
from kreduce.tasks.bad_records import allows_any
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader, Skipper
from kreduce.tasks.mapping import map_batches, map_pairs
from kreduce.tasks.outlets import intermediate_file

_WINDOW = 16 << 10  # bytes read at each place, where a file can be entered anywhere
_MAX_PLACES = 2000
_RECORDS = 50_000  # read in all from the heads of files that cannot
_MAX_KEYS = 200_000
_KEY_PREFIX = 256

_Item = TypeVar("_Item")


def run_sample(context: TaskContext, work: Sample) -> None:
    sample = _Sample(max(2, min(_MAX_KEYS, context.memory() // (_KEY_PREFIX + 64))))
    keeping = CallSink(lambda key, _: encode_key(key)[:_KEY_PREFIX], sample.add)
    sink = Router([keeping], {}, strict=False)  # tagged pairs do not reach the reducers
    skipper = _Unnoticed() if allows_any(context.settings.spec.max_bad_records) else None
    for reading in work.readings:
        source = context.source_of(reading)
        if isinstance(source, Edges):
            _sample_pairs(context, reading.source, source, work.partitions, sink)
        else:
            batches = _input_batches(InputReader(context, source), work.partitions, skipper)
            map_batches(context, reading.source, batches, sink, skipper)
    keys, count = sorted(sample.keys), work.partitions
    with intermediate_file(context, context.file_name) as file:
        blocks = BlockSink(file.add)
        if keys:
            blocks.extend((None, keys[len(keys) * i // count]) for i in range(1, count))
        blocks.flush()
    context.has_written = file.exists


def read_bounds(context: TaskContext, stage: str) -> list[bytes]:
    """The first key of each partition but the first, encoded."""
    edges = context.edges([Feed(stage)])
    with edges.blaming_makers():
        runs = (read_blocks(find_segment(path)) for path in edges.paths())
        return [bound for _, bound in Pairs(Merge(runs))]


class _Sample:
    """Keeps every nth key, and doubles n whenever that is too many."""

    def __init__(self, most: int) -> None:
        self.keys: list[bytes] = []
        self._most = most
        self._every = 1
        self._seen = 0

    def add(self, key: bytes) -> None:
        if self._seen % self._every == 0:
            self.keys.append(key)
            if len(self.keys) > self._most:
                del self.keys[1::2]
                self._every *= 2
        self._seen += 1


class _Unnoticed:
    """The map tasks will meet the same bad records, and account for them."""

    def count(self, records: int) -> None:
        pass

    def skip(self, error: TaskError, record: str) -> None:
        pass

    skip_unreadable = skip


def _places(partitions: int, remote: bool) -> int:
    """Many for each partition, in case the input is sorted already. Fewer where reads are slow."""
    return min(max(128, 16 * partitions) // (8 if remote else 1), _MAX_PLACES)


def _spread(items: Sequence[_Item], count: int) -> Sequence[_Item]:
    if len(items) <= count:
        return items
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def _input_batches(input: InputReader, partitions: int, skipper: Skipper | None) -> Iterator[Batch]:
    options = input.reader.options
    places = _places(partitions, any(map(is_remote, options.paths)))
    cuttable = input.plan.format in ("lines", "blocks", "jsonl") and can_cut(options.encoding)
    splits = _spread(range(input.plan.splits), places)
    for index in splits:
        pieces = _spread(input.split(index), places // len(splits))
        size = sum(piece.end - piece.start for piece in pieces)
        for piece in pieces:
            if cuttable and not compression_of(piece.name):
                share = places * (piece.end - piece.start) / (len(splits) * max(1, size))
                for window in _windows(piece, max(1, round(share))):
                    yield from input.read(window, skipper)
            else:
                records = _RECORDS // (len(splits) * len(pieces))
                yield from _head(input.read(piece, skipper), records)


def _windows(piece: Piece, count: int) -> list[Piece]:
    stride = (piece.end - piece.start) // count
    if stride <= _WINDOW:
        return [piece]
    starts = (piece.start + i * stride for i in range(count))
    return [piece._replace(start=start, end=start + _WINDOW) for start in starts]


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


def _sample_pairs(
    context: TaskContext, source: int, edges: Edges, partitions: int, sink: Sink
) -> None:
    places = _places(partitions, is_remote(context.settings.scratch))
    paths = _spread(edges.paths(), places)

    def blocks() -> Iterator[bytes]:
        for path in paths:
            for rest in _spread(find_landmarks(find_segment(path)), places // len(paths)):
                yield from islice(read_blocks(rest, 2 * MIN_CHUNK), 1)

    with edges.blaming_makers():
        map_pairs(context, source, Merge([blocks()]), sink)
