"""Merges any number of sorted segments in bounded memory, keeping equal keys in their order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from kreduce.core import Merge
from kreduce.model.settings import is_remote
from kreduce.shuffle.file import MIN_CHUNK, FileWriter, Segment, find_segment, in_order, read_blocks
from kreduce.shuffle.spills import Spills
from kreduce.storage.threads import MOST_AHEAD

_OVERHEAD = 4 << 10  # the objects that read one segment
_LOCAL_CHUNK = 256 << 10  # more would only fall out of the CPU's cache

Band = Iterable[Sequence[Segment]]  # neighbouring partitions, each with its segments


@contextmanager
def merged(segments: Sequence[Segment], memory: int, spills: Spills) -> Iterator[Merge]:
    own: set[str] = set()

    def combine(group: list[Segment]) -> Segment:
        with spills.writer() as file, in_order(file) as blocks:
            blocks.copy(_open(group, memory, spills))
        spills.remove(own.intersection(segment.path for segment in group))
        own.add(file.path)
        return find_segment(file.path)

    few = narrow([segment for segment in segments if segment.size], memory, _cost, combine)
    yield _open(few, memory, spills)
    spills.remove(own)


def merge_into(file: FileWriter, band: Band, memory: int, spills: Spills) -> None:
    for file.partition, segments in enumerate(band):
        with merged(segments, memory, spills) as cursor, in_order(file) as blocks:
            blocks.copy(cursor)


def narrow(
    segments: list[Segment],
    memory: int,
    cost: Callable[[Segment], int],
    combine: Callable[[list[Segment]], Segment],
) -> list[Segment]:
    """Combines neighbours, but no more than it must, until all can be read at once."""
    while len(segments) > 2 and (excess := sum(map(cost, segments)) - memory) > 0:
        narrowed: list[Segment] = []
        start = 0
        while excess > 0 and start + 1 < len(segments):
            end = start + 2
            used = cost(segments[start]) + cost(segments[start + 1])
            # The result takes memory too: about as much as a segment of full blocks.
            enough = excess + 4 * MIN_CHUNK
            while end < len(segments) and used < enough and used + cost(segments[end]) <= memory:
                used += cost(segments[end])
                end += 1
            narrowed.append(combine(segments[start:end]))
            excess -= used - cost(narrowed[-1])
            start = end
        segments = narrowed + segments[start:]
    return segments


def _cost(segment: Segment) -> int:
    return _OVERHEAD + segment.largest + min(segment.size, MIN_CHUNK * _chunks_held(segment))


def _chunks_held(segment: Segment) -> int:
    return 2 if is_remote(segment.path) else 1


def _open(segments: list[Segment], memory: int, spills: Spills) -> Merge:
    share = max(0, memory - sum(map(_cost, segments))) // max(1, len(segments))

    def chunk(segment: Segment) -> int:
        most = MOST_AHEAD if is_remote(segment.path) else _LOCAL_CHUNK
        return min(MIN_CHUNK + share // _chunks_held(segment), most)

    return Merge([read_blocks(segment, chunk(segment), spills.advance) for segment in segments])
