"""The SAMPLE task: maps a little of the input, and cuts the keys into ranges of about equal size.

The ranges decide only how even the partitions are. Any ranges give the right order.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from kreduce.core import BlockSink, CallSink, Merge, Pairs, Sink, encode_key
from kreduce.engine.attempt import Attempt
from kreduce.engine.bad_records import allows_any
from kreduce.engine.mapping import Skipper, map_batches, map_pairs, read_piece
from kreduce.formats.compression import compression_of
from kreduce.formats.source import Batch, Piece
from kreduce.formats.text import can_cut
from kreduce.reasons import TaskError
from kreduce.settings import is_remote
from kreduce.shuffle.file import MIN_CHUNK, find_landmarks, find_segment, read_blocks

_WINDOW = 16 << 10  # bytes read at each place, where a file can be entered anywhere
_MAX_PLACES = 2000
_RECORDS = 50_000  # read in all from the heads of files that cannot
_MAX_KEYS = 200_000
_KEY_PREFIX = 256

_Item = TypeVar("_Item")


def run_sample(attempt: Attempt) -> None:
    task = attempt.task
    sample = _Sample(max(2, min(_MAX_KEYS, attempt.memory() // (_KEY_PREFIX + 64))))
    sink = CallSink(lambda key, _: encode_key(key)[:_KEY_PREFIX], sample.add)
    if task.HasField("source"):
        _sample_step_before(attempt, sink)
    else:
        skipper = _Unnoticed() if allows_any(attempt.settings.spec.max_bad_records) else None
        map_batches(attempt, _input_batches(attempt, skipper), sink, skipper)
    keys = sorted(sample.keys)
    with attempt.file() as file:
        blocks = BlockSink(file.add)
        if keys:
            count = task.partitions
            blocks.extend((None, keys[len(keys) * i // count]) for i in range(1, count))
        blocks.flush()


def read_bounds(attempt: Attempt) -> list[bytes]:
    """The first key of each partition but the first, encoded."""
    with attempt.reading(attempt.task.sample):
        paths = attempt.files_of(attempt.task.sample).values()
        return [bound for _, bound in Pairs(Merge(read_blocks(find_segment(p)) for p in paths))]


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


def _places(attempt: Attempt, remote: bool) -> int:
    """Many for each partition, in case the input is sorted already. Fewer where reads are slow."""
    return min(max(128, 16 * attempt.task.partitions) // (8 if remote else 1), _MAX_PLACES)


def _spread(items: Sequence[_Item], count: int) -> Sequence[_Item]:
    if len(items) <= count:
        return items
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def _input_batches(attempt: Attempt, skipper: Skipper | None) -> Iterator[Batch]:
    options, header = attempt.settings.spec.input, attempt.plan.header
    places = _places(attempt, any(map(is_remote, options.paths)))
    cuttable = header.input_format in ("lines", "blocks", "jsonl") and can_cut(options.encoding)
    splits = _spread(range(header.splits), places)
    for index in splits:
        pieces = _spread(attempt.plan.split(index), places // len(splits))
        size = sum(piece.end - piece.start for piece in pieces)
        for piece in pieces:
            if cuttable and not compression_of(piece.name):
                share = places * (piece.end - piece.start) / (len(splits) * max(1, size))
                for window in _windows(piece, max(1, round(share))):
                    yield from read_piece(attempt, window, skipper)
            else:
                records = _RECORDS // (len(splits) * len(pieces))
                yield from _head(read_piece(attempt, piece, skipper), records)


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


def _sample_step_before(attempt: Attempt, sink: Sink) -> None:
    source = attempt.task.source
    places = _places(attempt, is_remote(attempt.settings.scratch))
    paths = _spread(list(attempt.files_of(source).values()), places)

    def blocks() -> Iterator[bytes]:
        for path in paths:
            for rest in _spread(find_landmarks(find_segment(path)), places // len(paths)):
                yield from islice(read_blocks(rest, 2 * MIN_CHUNK), 1)

    with attempt.reading(source):
        map_pairs(attempt, Merge([blocks()]), sink)
