"""Cuts the keys of row groups into ranges of like size. A bound is the first key of a range."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

_ONE = 1 << 96  # sizes per key are whole numbers of such parts, since floats would not cancel out


class Extent(NamedTuple):
    """The keys of a row group, and the size of its rows in memory."""

    least: int
    greatest: int
    size: int


def overlap(extents: Iterable[Extent]) -> float:
    """How many row groups reach over a key, on average. It is 1 if they at most touch."""
    ordered = sorted(extents)
    covered, reached = 0, ordered[0].least if ordered else 0
    for least, greatest, _ in ordered:
        covered += max(0, greatest - max(least, reached))
        reached = max(reached, greatest)
    return sum(each.greatest - each.least for each in ordered) / covered if covered else 1.0


def size_read(extents: Iterable[Extent], bounds: Sequence[int]) -> int:
    """A row group is read whole for each range that it reaches into."""
    return sum(each.size * len(ranges_of(each, bounds)) for each in extents)


def ranges_of(extent: Extent, bounds: Sequence[int]) -> range:
    return range(bisect_right(bounds, extent.least), bisect_right(bounds, extent.greatest) + 1)


class KeySizes:
    """How the rows are spread over the keys, were each row group's spread evenly."""

    def __init__(self, extents: Iterable[Extent]) -> None:
        slopes, open_sizes, starts = Counter[int](), Counter[int](), Counter[int]()
        for least, greatest, size in extents:
            slopes[least] += (slope := size * _ONE // (greatest + 1 - least))
            slopes[greatest + 1] -= slope
            open_sizes[least] += size
            open_sizes[greatest + 1] -= size
            starts[least] += size
        self._keys = sorted(slopes)
        self.first, self.end = self._keys[0], self._keys[-1]
        self._below: list[int] = []  # for each of the keys
        self._slopes: list[int] = []
        # Where a row group begins: the size below, that of the groups which it cuts, and the key.
        self._borders: list[tuple[int, int, int]] = []
        below = slope = open_size = 0
        for before, key in pairwise([self.first, *self._keys]):
            below += slope * (key - before)
            slope, open_size = slope + slopes[key], open_size + open_sizes[key]
            self._below.append(below)
            self._slopes.append(slope)
            if key in starts:
                self._borders.append((below // _ONE, open_size - starts[key], key))

    def between(self, low: int, high: int) -> int:
        return self._size_below(high) - self._size_below(low)

    def largest(self, bounds: Sequence[int]) -> int:
        return max(self.between(*ends) for ends in pairwise([self.first, *bounds, self.end]))

    def cut(self, low: int, high: int, count: int, anywhere: bool = False) -> list[int]:
        """The bounds of at most `count` ranges. They lie where row groups begin, or `anywhere`."""
        start, share = self._size_below(low), self.between(low, high) / max(1, count)
        bounds = set()
        for goal in (start + share * number for number in range(1, count)):
            # Close to the goal, the border that cuts the least is best. Else the nearest will do.
            near = [(cut, abs(at - goal), key) for at, cut, key in self._around(goal, share / 8)]
            far = [(0, abs(at - goal), key) for at, _, key in self._around(goal, share / 2)]
            if near or far:
                bounds.add(min(near or far)[-1])
            elif anywhere:
                bounds.add(self._key_at(int(goal)))
        return sorted(
            bound for bound in bounds if max(low, self.first) < bound < min(high, self.end)
        )

    def _around(self, size: float, reach: float) -> list[tuple[int, int, int]]:
        ends = (bisect_left(self._borders, (size + side * reach,)) for side in (-1, 1))
        return self._borders[slice(*ends)]

    def _size_below(self, key: int) -> int:
        if (at := bisect_right(self._keys, key) - 1) < 0:
            return 0
        return (self._below[at] + self._slopes[at] * (key - self._keys[at])) // _ONE

    def _key_at(self, size: int) -> int:
        at = bisect_right(self._below, size * _ONE) - 1
        slope = self._slopes[at]
        return self._keys[at] + ((size * _ONE - self._below[at]) // slope if slope else 0)
