"""Whether a shuffle gets a stage that merges small pieces, and how that stage is cut into tasks.

A piece is one reducer's share of one map task's file, and costs two requests in remote storage. A
merge task reads a band of partitions from a group of map tasks, with two requests for each of
those, and writes one piece for each partition. Riffle and Magnet merge the same way.
"""

import math
from typing import NamedTuple

from kreduce.model.spec import MAX_TASKS

SMALL_PIECE = 1 << 20  # above this, reading a piece takes longer than asking for it
_LEAST_SIDE = 16  # map tasks, and partitions. With fewer, a second pass saves too little
_TASK_SIZE = 256 << 20  # what a merge task holds on its local disk


class Grid(NamedTuple):
    groups: int  # of map tasks
    band: int  # the partitions in each

    def bands(self, partitions: int) -> int:
        return math.ceil(partitions / self.band)


def choose_grid(maps: int, partitions: int, size: int) -> Grid | None:
    """`size` is a guess at all bytes of the shuffle."""
    pieces = maps * partitions
    if min(maps, partitions) < _LEAST_SIDE or size >= pieces * SMALL_PIECE:
        return None
    # Twice what MAX_TASKS needs, since groups and bands are rounded.
    per_task = max(_TASK_SIZE * pieces // max(1, size), 2 * pieces // MAX_TASKS)
    # The root of `maps` leaves many tasks even if the mappers write far more than was guessed.
    group = min(math.isqrt(per_task), max(math.isqrt(maps), _LEAST_SIDE // 2))
    return Grid(math.ceil(maps / group), min(partitions, per_task // group))
