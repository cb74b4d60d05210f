"""Writes rows by partition, through spills on the local disk if they do not fit in memory."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.shuffle.file import FileWriter, find_segment, view_blocks
from kreduce.shuffle.spills import Spills
from kreduce.shuffle.table_file import Layout, TableWriter
from kreduce.shuffle.table_keys import keys_of

_LEAST_BLOCK, _BLOCK = 1 << 20, 8 << 20


class _Ordered(NamedTuple):
    layout: Layout
    batch: Any  # with its rows by partition
    starts: list[int]  # of each partition's rows
    row_size: float  # as a reader gets it


class PartitionWriter:
    """A row's partition follows from its key's hash, or from the ranges that `bounds` begin."""

    def __init__(
        self,
        writer: TableWriter,
        by: Sequence[str],
        bounds: list[bytes] | None,
        memory: int,
        spills: Spills,
    ) -> None:
        self._writer = writer
        self._by = by
        self._bounds = bounds
        self._memory = memory
        # A block is copied a few times on its way to the file.
        self._block = min(max(memory // 16, _LEAST_BLOCK), _BLOCK)
        self._spills = spills
        self._spilled: list[str] = []
        self._held: list[_Ordered] = []
        self._size = 0

    def put(self, batch: Any) -> None:
        """Raises MisfitError."""
        partitions = self._writer.partitions
        keys = keys_of(batch, self._by, self._bounds is not None) if self._by else None
        if keys is None or partitions == 1 or not len(batch):
            self._writer.put(batch)
            return
        order, starts = keys.split(partitions, self._bounds)
        indexes = pa.Array.from_buffers(pa.uint32(), len(batch), [None, pa.py_buffer(order)])
        layout, stored = self._writer.prepare(batch)
        ordered = pc.take(stored, indexes, boundscheck=False)
        self._held.append(_Ordered(layout, ordered, starts, batch.nbytes / len(batch)))
        self._size += ordered.get_total_buffer_size() + 40 * partitions
        if self._size > self._memory:
            with self._spills.writer(partitions) as spill:
                self._drain(spill, [])
            self._spilled.append(spill.path)

    def finish(self) -> None:
        if self._held or self._spilled:
            self._drain(self._writer.file, self._spilled)
            self._spills.remove(self._spilled)

    def _drain(self, file: FileWriter, earlier: list[str]) -> None:
        count = self._writer.partitions
        for file.partition in range(count):
            for path in earlier:
                segment = find_segment(path, file.partition, count)
                # In Arrow's memory, which has just been freed. Python's would come on top of that.
                for block in view_blocks(segment, _BLOCK, self._spills.advance, pa.allocate_buffer):
                    file.add(block)
            for layout, batch in self._batches_of(file.partition):
                self._writer.write(file, layout, batch)
        self._held, self._size = [], 0

    def _batches_of(self, partition: int) -> Iterator[tuple[Layout, Any]]:
        for layout, alike in groupby(self._held, itemgetter(0)):
            pieces, size = [], 0.0
            for _, batch, starts, row_size in alike:
                if rows := starts[partition + 1] - starts[partition]:
                    pieces.append(batch.slice(starts[partition], rows))
                    size += rows * row_size
                if size > self._block:
                    yield layout, pa.concat_batches(pieces)
                    pieces, size = [], 0
            if pieces:
                yield layout, pa.concat_batches(pieces)
