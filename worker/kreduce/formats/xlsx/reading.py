"""A sheet's table as rows or batches. Each column has one type, which all of its cells decide."""

import gc
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from itertools import repeat
from math import floor
from types import NoneType
from typing import Any, NamedTuple

from kreduce.arrow.names import recased
from kreduce.formats.interface import FileColumns, TableRequest
from kreduce.formats.source import Batch, Source, bad_input
from kreduce.formats.xlsx.grid import Unreadable, read_grid
from kreduce.formats.xlsx.layout import find_layout, text_of
from kreduce.formats.xlsx.workbook import address
from kreduce.model.place import Place

_CELLS = 1 << 16  # in a record batch
_ROW_CELLS = 1 << 10  # in a batch of dicts, which then never wake the collector
_EXACT = 1 << 53  # a float holds each integer up to this
_SKIP = "skip such rows with maxBadRecords (--max-bad-records)"
_ONE_AT_A_TIME = threading.Lock()  # the plan looks into many files at once
_TYPES: dict[frozenset[type], str] = {
    frozenset(): "null",
    frozenset([bool]): "bool",
    frozenset([float]): "double",
    frozenset([date]): "date32",
    frozenset([time]): "time64[us]",
    frozenset([datetime]): "timestamp[us]",
    frozenset([datetime, date]): "timestamp[us]",
    frozenset([timedelta]): "duration[us]",
    frozenset([timedelta, time]): "duration[us]",
}


class _Column(NamedTuple):
    name: str
    type: str  # by pyarrow's name for it
    values: tuple[Any, ...]  # the collector stops looking at a tuple of plain values


class _Table(NamedTuple):
    columns: list[_Column]
    rows: list[int]  # the number of each in the sheet, from 0
    bad: dict[int, tuple[str, str]]  # by such a number: the problem, and the row as text


def read_columns(source: Source) -> FileColumns:
    import pyarrow as pa

    from kreduce.arrow.tables import Columns

    with _ONE_AT_A_TIME:
        table = _read(source, (), {})
        dtype = pa.struct([(each.name, pa.type_for_alias(each.type)) for each in table.columns])
        has_rows = bool(table.rows)
        del table
    return FileColumns({Columns(dtype, frozenset(), has_rows): source.name} if len(dtype) else {})


def read_rows(source: Source) -> Iterator[Batch]:
    table = _read(source, None, {})
    names = [each.name for each in table.columns]
    for run, place in _runs(source, table, _ROW_CELLS):
        rows = zip(*(each.values[run] for each in table.columns), strict=True)
        yield Batch(source.name, list(map(dict, map(zip, repeat(names), rows))), place)


def read_batches(source: Source, request: TableRequest) -> Iterator[Batch]:
    """A table with no rows is one empty batch."""
    import pyarrow as pa

    from kreduce.arrow.types import is_number

    numbers = {field.name for field in request.schema or () if is_number(field.type)}
    table = _read(source, request.columns, numbers)
    names = [each.name for each in table.columns]
    empty = [(slice(0, 0), str)] if names and not table.rows else []
    for run, place in empty or _runs(source, table, _CELLS):
        arrays = [
            pa.array(each.values[run], pa.type_for_alias(each.type)) for each in table.columns
        ]
        yield Batch(source.name, [pa.record_batch(arrays, names)], place)


def _runs(
    source: Source, table: _Table, cells: int
) -> Iterator[tuple[slice, Callable[[int], str]]]:
    """Runs of good rows with their places. The bad ones between them are skipped in their turn."""
    rows, step = table.rows, max(1, cells // max(1, len(table.columns)))
    source.position.rows = len(rows)

    def places(first: int) -> Callable[[int], str]:
        return lambda at: Place(source.name, "row", rows[first + at] + 1)

    start = 0
    for end in (
        *(at for at, row in enumerate(rows if table.bad else ()) if row in table.bad),
        len(rows),
    ):
        for first in range(start, end, step):
            yield slice(first, min(first + step, end)), places(first)
        if end < len(rows):
            problem, text = table.bad[rows[end]]
            source.skip(bad_input(places(end)(0), f"{problem}, or {_SKIP}"), text)
        start = end + 1


@contextmanager
def _without_collections() -> Iterator[None]:
    """A sheet's rows hold no cycles, and to look for them again and again takes a fifth longer."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collections()
def _read(source: Source, wanted: Collection[str] | None, numbers: Collection[str]) -> _Table:
    """Only a cell of the `wanted` columns makes its row bad. `numbers` are declared as such."""
    grid = read_grid(source)
    layout = find_layout(grid, source)
    rows = list(map(grid.rows.__getitem__, layout.rows))
    table = _Table([], list(layout.rows), {})

    def reject(row: int, column: int, problem: str) -> None:
        text = ",".join(map(text_of, grid.rows[row]))
        table.bad.setdefault(row, (f"the cell {address((row, column))} {problem}", text))

    for column in layout.nameless:
        for row in (row for row in table.rows if text_of(grid.rows[row][column]).strip()):
            reject(row, column, "lies in a column with no name: give it one in the header")
    known = recased(layout.names, [*(wanted or ()), *numbers])
    for name, spelled, column in zip(layout.names, known, layout.columns, strict=True):
        cells = [row[column] for row in rows]
        kinds = set(map(type, cells))
        if Unreadable in kinds:
            for at in (at for at, cell in enumerate(cells) if type(cell) is Unreadable):
                if wanted is None or spelled in wanted:
                    reject(table.rows[at], column, cells[at].problem)
                cells[at] = None
        mark = (source.options.decimal or ".") if spelled in numbers else ""
        type_name, values = _typed(cells, kinds - {Unreadable, NoneType}, mark)
        table.columns.append(_Column(name, type_name, tuple(values)))
    return table


def _typed(cells: list[Any], kinds: set[type], mark: str) -> tuple[str, list[Any]]:
    """A column's type and values. One with cells of several kinds is text, as it is in CSV."""
    if kinds == {str}:
        return "string", cells
    if str in kinds and not any(cell.strip() for cell in cells if type(cell) is str):
        # A formula's way to leave its cell empty.
        cells, kinds = [None if type(cell) is str else cell for cell in cells], kinds - {str}
    name = _TYPES.get(frozenset(kinds), "string")
    if name == "string":
        return name, [None if cell is None else _as_text(cell, mark) for cell in cells]
    if name == "double":  # Excel has no other numbers
        is_whole = all(map(float.is_integer, filter(None, cells)))
        if is_whole and max(map(abs, filter(None, cells)), default=0) <= _EXACT:
            return "int64", [None if cell is None else floor(cell) for cell in cells]
    elif len(kinds) > 1:
        return name, list(map(_widened, cells))
    return name, cells


def _as_text(cell: Any, mark: str) -> str:
    """With a decimal `mark`, the text will be parsed, and 1.234 must not pass for a thousand."""
    text = text_of(cell)
    if mark and type(cell) is float:
        return (text + "0" * (text[-4:-3] == "." and "e" not in text)).replace(".", mark)
    return text


def _widened(cell: Any) -> Any:
    """calamine gives a date for a datetime at midnight."""
    if type(cell) is date:
        return datetime.combine(cell, time())
    return datetime.combine(date.min, cell) - datetime.min if type(cell) is time else cell
