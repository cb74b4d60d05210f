"""Deals the excess of overfull partitions out to other reduce tasks, for a divisible source.

Each task works this out for itself from the sizes in the files' indexes, so all agree.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kreduce.shuffle.file import Segment

_OVERFULL = 1.2  # times the mean size
_LEAST_SLICE = 0.25  # of the mean size, since each slice has the other sources read once more


class Slice(NamedTuple):
    """Some bytes of the divisible source's segments of one partition, laid end to end."""

    partition: int
    start: int
    end: int


def deal(divisible: Sequence[int], others: Sequence[int]) -> list[list[Slice]]:
    """Takes each partition's sizes, and gives each task's slices. The first is of its own."""
    sizes = [own + other for own, other in zip(divisible, others, strict=True)]
    mean = -(-sum(sizes) // len(sizes))
    tasks = [[Slice(at, 0, size)] for at, size in enumerate(divisible)]
    takers = sorted((at for at, size in enumerate(sizes) if size < mean), key=sizes.__getitem__)
    rooms = [(at, max(mean - sizes[at], int(_LEAST_SLICE * mean))) for at in reversed(takers)]
    for at, (own, other) in enumerate(zip(divisible, others, strict=True)):
        if own <= other or own + other <= _OVERFULL * mean:
            continue
        kept, end = max(mean - other, mean // 4, 1), own
        while end > kept and rooms:
            taker, room = rooms.pop()
            start = max(kept, end - room)
            tasks[taker].append(Slice(at, start, end))
            if room > end - start:
                rooms.append((taker, room - (end - start)))
            end = start
        tasks[at][0] = Slice(at, 0, end)
    return tasks


def within(segments: Sequence[Segment], start: int, end: int) -> Iterator[tuple[Segment, range]]:
    """The segments that a slice reaches into, each with the slice's offsets in its file."""
    for segment in segments:
        if (first := max(start, 0)) < (last := min(end, segment.size)):
            yield segment, range(segment.start + first, segment.start + last)
        start, end = start - segment.size, end - segment.size
