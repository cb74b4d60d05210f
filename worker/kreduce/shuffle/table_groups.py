"""Cuts a partition into tables that fit in memory, each with all rows of some keys.

If it does not fit, its keys are sampled, and its rows are split into ranges of keys on the local
disk. Ranges keep the order that a sort needs, and give a heavy key a range of its own.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from kreduce.arrow.tables import gathered, table_of
from kreduce.shuffle.file import find_segment
from kreduce.shuffle.spills import Spills
from kreduce.shuffle.table_file import TableWriter, read_batches, read_columns
from kreduce.shuffle.table_keys import keys_of
from kreduce.shuffle.table_partitions import PartitionWriter

_SAMPLES = 64  # of keys, for each call's worth of rows
_FILL = 0.7  # of a call's share that a range is meant to take, since the sample is rough


class Rows(NamedTuple):
    """The rows of one source of a reducer."""

    read: Callable[[], Iterator[Any]]  # each time from the start
    dtype: Any
    by: Sequence[str]
    is_divisible: bool = False  # then a call may get part of a key's rows
    combine: Callable[[Iterator[Any]], Iterator[Any]] | None = None  # if no map task has done so
    is_combined: bool = False

    def combined(self) -> "Rows":
        if not (combine := self.combine):
            return self
        return self._replace(read=lambda: combine(self.read()), combine=None, is_combined=True)


class KeyTooLargeError(Exception):
    def __init__(self, key: Any) -> None:
        self.key = key  # a batch with one row


class KeyGroups:
    """A call gets `share` bytes. One key may have `most`, or any number if that is None."""

    def __init__(
        self,
        share: int,
        most: int | None,
        spills: Spills,
        make_room: Callable[[], None],
        keeps_order: bool = True,
    ) -> None:
        """`make_room` is called before a step that takes much memory."""
        self._share = share
        self._most = most
        self._spills = spills
        self._make_room = make_room
        self._keeps_order = keeps_order

    def tables(self, sources: Sequence[Rows], is_one_key: bool) -> Iterator[list[Any]]:
        """A table for each source at a time. If it keeps the order, ranges come by their keys."""
        if is_one_key and self._most is None:
            yield from self.as_they_come(sources)
            return
        divided = next((at for at, source in enumerate(sources) if source.is_divisible), None)
        if divided is not None and (is_one_key or not self._keeps_order):
            others = [*sources[:divided], *sources[divided + 1 :]]
            tables = self._load_key(others) if is_one_key else self._load(others, self._share // 2)
            if tables is not None:
                yield from self._in_parts(sources[divided], divided, tables)
                return
        tables = self._load_key(sources) if is_one_key else self._load(sources, self._share)
        if tables is None:
            yield from self.by_ranges(sources, *self._cut(sources))
        elif any(map(len, tables)):
            yield tables

    def by_ranges(
        self, sources: Sequence[Rows], bounds: list[bytes], heavy: Collection[bytes] = ()
    ) -> Iterator[list[Any]]:
        """Splits the rows on the local disk. Each `heavy` key begins a range that has no other."""
        paths = [self._split(source, bounds) for source in sources]
        for index, first in enumerate([None, *bounds]):
            ranges = [
                source._replace(read=partial(self._read, path, index, len(bounds) + 1))
                for source, path in zip(sources, paths, strict=True)
            ]
            yield from self.tables(ranges, is_one_key=first in heavy)
        self._spills.remove(filter(None, paths))

    def as_they_come(self, sources: Sequence[Rows]) -> Iterator[list[Any]]:
        """Small tables, for rows that need not meet in one call."""
        for source in sources:
            yield from ([table_of([batch], source.dtype)] for batch in self._batches(source))

    def _batches(self, source: Rows) -> Iterator[Any]:
        return gathered(source.read(), min(self._share // 16, 256 << 10))

    def _in_parts(self, source: Rows, at: int, others: list[Any]) -> Iterator[list[Any]]:
        """As much of the divisible source as fits at a time, each time with all of the others."""
        room = max(self._share - sum(map(weight_of, others)), self._share // 4)
        held: list[Any] = []
        size = 0

        def take() -> list[Any]:
            table = table_of(held, source.dtype)
            held.clear()
            return [*others[:at], table, *others[at:]]

        for batch in filter(len, self._batches(source)):
            if (size := size + weight_of(batch)) > room and held:
                yield take()
                size = weight_of(batch)
            held.append(batch)
        if held or any(map(len, others)):
            yield take()

    def _load(self, sources: Sequence[Rows], room: int) -> list[Any] | None:
        """A table for each source, or None if they do not fit."""
        held = []
        for source in sources:
            batches = []
            for batch in self._batches(source):
                batches.append(batch)
                if (room := room - weight_of(batch)) < 0:
                    return None
            held.append(batches)
        return [
            # A combiner may have widened the types.
            table_of(batches, None if source.is_combined and batches else source.dtype)
            for batches, source in zip(held, sources, strict=True)
        ]

    def _load_key(self, sources: Sequence[Rows]) -> list[Any]:
        """A table for each source, which all hold one key."""
        tables = self._load(sources, self._most or 0)
        if tables is None and any(source.combine for source in sources):
            tables = self._load([source.combined() for source in sources], self._most or 0)
        if tables is None:
            keys = (b.select(list(s.by)) for s in sources for b in filter(len, s.read()))
            raise KeyTooLargeError(next(keys).slice(0, 1))
        return tables

    def _cut(self, sources: Sequence[Rows]) -> tuple[list[bytes], set[bytes]]:
        """The first key of each range but the first, and those keys that are alone in theirs."""
        weights: dict[bytes, float] = defaultdict(float)
        held = 0
        for source in sources:
            for batch in self._batches(source):
                every = max(1, len(batch) * self._share // (_SAMPLES * max(1, weight_of(batch))))
                keys = keys_of(batch, source.by).encoded(every)
                for key in keys:
                    held += 0 if key in weights else len(key)
                    weights[key] += weight_of(batch) / len(keys)
                if held > self._share and len(weights) > _SAMPLES:
                    weights = _thinned(weights)
                    held = sum(map(len, weights))
        # The heaviest is always set apart, so each range has fewer keys than the whole.
        full, heavy = _FILL * self._share, {max(weights, key=weights.__getitem__)}
        heavy |= {key for key, weight in weights.items() if weight > full / 2}
        bounds, size = set(), 0.0
        for key in sorted(weights):
            size += weights[key]
            if key in heavy:
                bounds |= {key, key + b"\0"}  # no key lies between those two
                size = 0
            elif size > full:
                bounds.add(key)
                size = weights[key]
        return sorted(bounds), heavy

    def _split(self, source: Rows, bounds: list[bytes]) -> str | None:
        self._make_room()
        with self._spills.writer(len(bounds) + 2) as file:
            writer = TableWriter(file)
            by_partition = PartitionWriter(writer, source.by, bounds, self._share, self._spills)
            for batch in gathered(source.read(), self._share // 8):
                by_partition.put(batch)
            self._make_room()
            by_partition.finish()
            writer.finish()
        return file.path if file.exists else None

    def _read(self, path: str | None, index: int, count: int) -> Iterator[Any]:
        if path:
            segment = find_segment(path, index, count + 1)
            yield from read_batches(segment, read_columns(path, count), self._spills.advance)


def weight_of(batch: Any) -> int:
    """Sorting or grouping takes some 16 bytes a row, however narrow it is."""
    return int(max(batch.nbytes, 16 * len(batch)))


def _thinned(weights: dict[bytes, float]) -> dict[bytes, float]:
    """Of each two neighbours the heavier stays, with the weight of both. For very long keys."""
    keys = sorted(weights)
    pairs = (keys[at : at + 2] for at in range(0, len(keys), 2))
    kept = {max(pair, key=weights.__getitem__): sum(weights[k] for k in pair) for pair in pairs}
    return defaultdict(float, kept)
