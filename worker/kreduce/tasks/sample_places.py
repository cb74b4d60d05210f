"""A little of an input, from places spread all over it."""

from collections.abc import Iterator
from typing import Any

from kreduce.formats.compression import compression_of
from kreduce.formats.interface import Cut
from kreduce.formats.source import Batch, Piece
from kreduce.model.settings import is_remote
from kreduce.tasks.input_reading import InputReader, Skipper
from kreduce.tasks.sampling import MAX_PLACES, spread

_WINDOW = 16 << 10  # bytes read at each place, where a file can be entered anywhere
_RECORDS = 50_000  # read in all from the heads of files that cannot


def count_places(partitions: int, remote: bool) -> int:
    """Many for each partition, in case the input is sorted already. Fewer where reads are slow."""
    return min(max(128, 16 * partitions) // (8 if remote else 1), MAX_PLACES)


def input_heads(input: InputReader, partitions: int, skipper: Skipper | None) -> Iterator[Batch]:
    if input.has_limit:  # job code must meet no record beyond it
        for piece in input.up_to_limit(input.split(0)):
            yield from input.read(piece, skipper)
        return
    options, format = input.reader.options, input.reader.format
    places = count_places(partitions, any(map(is_remote, options.paths)))
    cuttable = format.is_text and format.cut(options.encoding) is Cut.ANYWHERE
    splits = spread(range(input.plan.splits), places)
    for index in splits:
        pieces = spread(input.split(index), places // len(splits))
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
