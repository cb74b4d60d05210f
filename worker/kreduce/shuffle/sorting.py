"""The map side: pairs in any order and amount become one file, sorted by partition and key."""

from collections.abc import Callable

from kreduce.core import BlockSink, Grouper, Sorted
from kreduce.shuffle.file import FileWriter, find_segment
from kreduce.shuffle.merging import merge_into
from kreduce.shuffle.spills import Spills

_FIRST_MEMORY = 1 << 20
_MAX_MEMORY = 1 << 30  # a Grouper's offsets have 32 bits


class SpillingGrouper:
    """A Grouper that hands over to `drain` whenever it has filled the memory that is left."""

    def __init__(
        self, memory: Callable[[], int], drain: Callable[[Grouper], None], **grouping: bool
    ) -> None:
        self._memory = memory
        self._drain = drain
        self._measured = False
        self.sink = Grouper(min(_FIRST_MEMORY, memory()), self._on_full, **grouping)

    def _on_full(self, grouper: Grouper) -> None:
        # The first time it only measures: by now, readers and job code have loaded what they need.
        if self._measured:
            self._drain(grouper)
        self._measured = True
        grouper.memory = min(self._memory(), _MAX_MEMORY)


class Sorter:
    """`sort` empties a Grouper, and `write` writes one partition of the result."""

    def __init__(
        self,
        partitions: int,
        spills: Spills,
        sort: Callable[[Grouper], Sorted],
        write: Callable[[Sorted, BlockSink], None],
    ) -> None:
        self._partitions = partitions
        self._spills = spills
        self._sort = sort
        self._write = write
        self._spilled: list[str] = []

    def spill(self, grouper: Grouper) -> None:
        with self._spills.writer(self._partitions) as file:
            self._write_all(grouper, file)
        if file.exists:
            self._spilled.append(file.path)

    def finish(self, grouper: Grouper, file: FileWriter, memory: Callable[[], int]) -> None:
        if not self._spilled:
            self._write_all(grouper, file)
            return
        self.spill(grouper)
        count = self._partitions
        band = ([find_segment(path, at, count) for path in self._spilled] for at in range(count))
        merge_into(file, band, memory(), self._spills)

    def _write_all(self, grouper: Grouper, file: FileWriter) -> None:
        if not grouper:
            return
        cursor, blocks = self._sort(grouper), BlockSink(file.add)
        while (partition := cursor.next_partition()) is not None:
            file.partition = partition
            self._write(cursor, blocks)
            blocks.flush()
