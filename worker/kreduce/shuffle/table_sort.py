"""Sorts a table of any size by its key columns, through the local disk if it is large."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from kreduce.arrow.tables import table_of
from kreduce.shuffle.file import find_segment
from kreduce.shuffle.spills import Spills
from kreduce.shuffle.table_file import TableWriter, read_batches, read_columns
from kreduce.shuffle.table_groups import KeyGroups, Rows, weight_of
from kreduce.shuffle.table_keys import key_order


class TableSorter:
    """Sorts up to `memory` bytes at once, and gives tables of about `size` bytes. It is stable."""

    def __init__(
        self,
        by: Sequence[str],
        memory: int,
        size: int,
        spills: Spills,
        make_room: Callable[[], None],
    ) -> None:
        """`make_room` is called before a large copy."""
        self._by = by
        self._memory = memory
        self._size = size
        self._spills = spills
        self._make_room = make_room

    def in_order(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Takes one batch or more, with equal columns. If they lack a key, their order stays."""
        held = [next(batches)]
        if not self._by or not set(self._by) <= set(held[0].schema.names):
            yield from chain(held, batches)
            return
        dtype = pa.struct(held[0].schema)
        if self._hold_all(held, batches):
            tables = [table_of(held, dtype)]
            held.clear()
            yield from self._in_memory(tables)
        else:
            yield from self._through_disk(held, batches, dtype)

    def _hold_all(self, held: list[Any], rest: Iterator[Any]) -> bool:
        """Adds batches to those that are held. Returns False as soon as they do not fit."""
        room = self._memory - sum(map(weight_of, held))
        for batch in rest:
            held.append(batch)
            if (room := room - weight_of(batch)) < 0:
                return False
        return True

    def _in_memory(self, tables: list[Any]) -> Iterator[Any]:
        """Takes the one table out of the list, to free its chunks once they are joined."""
        self._make_room()
        table = tables.pop().combine_chunks()
        if len(table) < 2:
            yield table
            return
        self._make_room()
        order = key_order(table, self._by)
        step = max(1, len(table) * self._size // weight_of(table))
        for start in range(0, len(table), step):
            yield table.take(order.slice(start, step))

    def _through_disk(self, held: list[Any], rest: Iterator[Any], dtype: Any) -> Iterator[Any]:
        with self._spills.writer(2) as file:
            writer = TableWriter(file)
            while held:
                writer.put(held.pop(0))
            for batch in rest:
                writer.put(batch)
            writer.finish()
        segment, columns = find_segment(file.path, 0, 2), read_columns(file.path, 1)
        rows = Rows(partial(read_batches, segment, columns, self._spills.advance), dtype, self._by)
        ranges = KeyGroups(self._memory // 2, None, self._spills, self._make_room)
        for tables in ranges.tables([rows], is_one_key=False):
            yield from self._in_memory(tables)
        self._spills.remove([file.path])
