"""Sorts one key's values as `sorted` would, on disk if they do not fit in memory."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from operator import itemgetter
from typing import Any

from kreduce.core import Merge, Pairs, Values
from kreduce.shuffle.file import MIN_CHUNK, Segment, find_segment, in_order, read_blocks
from kreduce.shuffle.merging import narrow
from kreduce.shuffle.spills import Spills


class ValueSorter:
    def __init__(self, key: Callable[[Any], Any] | None, memory: int, spills: Spills) -> None:
        self._key = key
        self._memory = memory
        self._spills = spills
        self._runs: list[Segment] = []
        # Job code may catch what reading raises. It is kept, so that it cannot pass for the end.
        self.failure: BaseException | None = None

    def sort(self, values: Values) -> Iterator[Any]:
        """The result is good until the next call."""
        if self._runs:
            self._remove(self._runs)
            self._runs = []
        chunk = values.take(self._memory)
        if not (more := values.take(0)):
            chunk.sort(key=self._key)
            return iter(chunk)
        chunk += more
        while chunk:
            chunk.sort(key=self._key)
            self._runs.append(self._write(chunk))
            chunk.clear()
            chunk = values.take(self._memory)
        self._runs = narrow(self._runs, self._memory, _cost, self._combine)
        return self._merge(self._runs)

    def _write(self, values: Iterable[Any]) -> Segment:
        with self._spills.writer() as file, in_order(file) as blocks:
            blocks.extend(zip(repeat(None), values))
        return find_segment(file.path)

    def _merge(self, runs: list[Segment]) -> Iterator[Any]:
        readers = (Merge([read_blocks(run, MIN_CHUNK, self._spills.advance)]) for run in runs)
        try:
            yield from heapq.merge(*(map(itemgetter(1), Pairs(r)) for r in readers), key=self._key)
        except Exception as error:
            self.failure = error
            raise

    def _combine(self, runs: list[Segment]) -> Segment:
        combined = self._write(self._merge(runs))
        self._remove(runs)
        return combined

    def _remove(self, runs: list[Segment]) -> None:
        self._spills.remove(run.path for run in runs)


def _cost(run: Segment) -> int:
    return MIN_CHUNK + 2 * run.largest
