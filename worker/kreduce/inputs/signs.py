"""Finds how a file's columns spell their numbers or dates, in one pass from the file's start.

A cell that can be read in only one way is a sign. Rows are judged in windows of fixed sizes, so no
result depends on where the file's batches end.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pyarrow as pa

from kreduce.arrow import spelled_dates, spelled_numbers
from kreduce.arrow.conform import conform
from kreduce.arrow.spelled_dates import DAY_FIRST
from kreduce.arrow.types import is_number, is_text, plain_layout

_FIRST_WINDOW, _LATER_WINDOW = 256, 4096  # rows


@dataclass
class Column:
    name: str
    dtype: Any
    proven: str | None = None  # the way of its first sign
    assumed: str | None = None  # the usual way, taken before any sign
    doubtful: str = ""  # its first cell with two readings
    window: list[Any] = field(default_factory=list)  # its cells, until their window is judged
    is_judged: bool = False


class Signs:
    """Reads only as far as the columns that are asked for need, and never a row twice."""

    def __init__(
        self,
        dtypes: Mapping[str, Any],
        batches: Iterator[Any],
        may_have_decimal_commas: Callable[[], bool],
    ) -> None:
        self.columns = {name: Column(name, dtype) for name, dtype in dtypes.items()}
        self._may_have_decimal_commas = cache(may_have_decimal_commas)
        self._steps = self._read(batches)

    def read_until(self, is_enough: Callable[[], object]) -> None:
        """Or to the file's end."""
        while not is_enough() and next(self._steps, False):
            pass

    def kin_of(self, column: Column) -> list[Column]:
        """The columns of numbers, or those of dates and times."""
        of_numbers = is_number(column.dtype)
        return [each for each in self.columns.values() if is_number(each.dtype) == of_numbers]

    def _read(self, batches: Iterator[Any]) -> Iterator[bool]:
        room = _FIRST_WINDOW
        for batch in batches:
            while len(batch):
                rows, batch = batch.slice(0, room), batch.slice(min(room, len(batch)))
                self._look_at(rows)
                if not (room := room - len(rows)):
                    self._judge_window()
                    room = _LATER_WINDOW
                yield True
        self._judge_window()

    def _look_at(self, rows: Any) -> None:
        for name, array in zip(rows.schema.names, rows.columns, strict=True):
            column = self.columns.get(name)
            if not column or column.proven or not is_text(plain_layout(array.type)):
                continue
            found = ways_to_read(cells := conform(array, pa.string()), column.dtype)
            column.proven = next((min(ways) for _, ways in found if len(ways) == 1), None)
            column.doubtful = column.doubtful or next((cell for cell, ways in found if ways), "")
            if not column.is_judged:
                column.window.append(cells)

    def _judge_window(self) -> None:
        """A column with only doubtful cells takes the usual way, unless its kin have another."""
        proven = {(is_number(c.dtype), c.proven) for c in self.columns.values() if c.proven}
        for column in self.columns.values():
            if column.doubtful and not (column.proven or column.is_judged):
                column.is_judged, usual = True, self._usual_way(column)
                if all(way == usual for kind, way in proven if kind == is_number(column.dtype)):
                    column.assumed = usual
            column.window.clear()

    def _usual_way(self, column: Column) -> str | None:
        """Where hardly anyone means the other. A later cell that does is refused."""
        cell = column.doubtful
        if not is_number(column.dtype):
            return DAY_FIRST if "." in cell[:3] else None
        if "." in cell and not (
            self._may_have_decimal_commas()
            or spelled_numbers.suggests_thousands(pa.concat_arrays(column.window))
        ):
            return "."
        if pa.types.is_integer(column.dtype) and not cell.endswith("000"):  # or it is not whole
            return "," if "." in cell else "."
        return None


def ways_to_read(cells: Any, dtype: Any) -> list[tuple[str, set[str]]]:
    if not is_number(dtype):
        return spelled_dates.ways_to_read(cells)
    return spelled_numbers.ways_to_read(cells) if spelled_numbers.has_marks(cells) else []
