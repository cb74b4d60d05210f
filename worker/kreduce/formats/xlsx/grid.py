"""The cells of a workbook's sheet, as Python's values. Those that have none are `Unreadable`."""

from datetime import time
from itertools import chain
from typing import Any, NamedTuple

from python_calamine import CellError

from kreduce.formats.source import Source
from kreduce.formats.xlsx.workbook import Cell, opened

_CALCULATE = "open the workbook in Excel or LibreOffice, and save it"


class Unreadable(NamedTuple):
    problem: str  # and the way out. It follows the cell's address
    shown: str = "#N/A"  # for judging the header and totals


class Grid(NamedTuple):
    rows: list[list[Any]]  # from the sheet's first row and column, all of one length
    merged: list[tuple[Cell, Cell]]  # the corners of each
    is_own: bool = False  # whether kreduce wrote it, so that no row needs judging


def read_grid(source: Source) -> Grid:
    if source.name.rpartition("/")[2].startswith("~$") and not source.head.startswith(b"PK"):
        return Grid([], [])  # while Excel has a workbook open, this file says who did
    with opened(source) as book:
        if not (chosen := book.choose(source.options.sheet)):
            return Grid([], [])
        (uncalculated, has_merges), own_rows = book.check(chosen), book.own_rows()
        totals = [] if source.options.total_row == "keep" else list(book.total_rows(chosen))
        sheet = book.load(chosen, has_merges)
        rows: list[list[Any]] = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
        grid = Grid(rows, sheet.merged_cell_ranges if has_merges else [], own_rows is not None)
        del sheet
        _extend(rows, [*uncalculated, (min(own_rows or 0, 1 << 20), 0)])
        kinds = set(map(type, chain.from_iterable(rows)))
        for row, column in book.negative_cells(chosen) if time in kinds else ():
            if type(rows[row][column]) is time:  # which calamine makes of it
                problem = "is a date before 1900, or a time below zero: make it text"
                rows[row][column] = Unreadable(problem)
    for row, column in uncalculated:
        rows[row][column] = Unreadable(f"has a formula that was never calculated: {_CALCULATE}")
    for cells in rows if CellError in kinds else ():
        cells[:] = [_of_error(cell) if type(cell) is CellError else cell for cell in cells]
    for (row, left), (_, right) in totals:
        for cells in rows[row : row + 1]:
            cells[left : right + 1] = [None] * len(cells[left : right + 1])
    _fill_down(grid)
    return grid


def _extend(rows: list[list[Any]], cells: list[Cell]) -> None:
    """Makes room for cells that are empty to calamine."""
    height, width = (max(each) + 1 for each in zip(*cells, strict=True))
    if rows and len(rows[0]) < width:
        for row in rows:
            row += [None] * (width - len(row))
    width = len(rows[0]) if rows else width
    rows += ([None] * width for _ in range(height - len(rows)))


def _of_error(error: CellError) -> Unreadable | None:
    """`#N/A` is Excel's word for a missing value."""
    return None if error.value == "#N/A" else Unreadable(f"is {error.value}: mend it")


def _fill_down(grid: Grid) -> None:
    """A label that is merged over several rows holds for each. An amount may be their sum."""
    rows, labels = grid.rows, set[Cell]()
    width = len(rows[0])
    for (top, column), (bottom, _) in sorted(grid.merged, key=lambda corners: corners[0][1]):
        if top >= len(rows) or column >= width or (value := rows[top][column]) is None:
            continue
        before = (at for at in range(column) if rows[top][at] is not None)
        if type(value) is float and not all((top, at) in labels for at in before):
            value = Unreadable(
                "is merged with a number above, which may hold for each row or for all together:"
                " unmerge it"
            )
        else:
            labels.update((row, column) for row in range(top, min(bottom + 1, len(rows))))
        for cells in rows[top + 1 : bottom + 1]:
            cells[column] = value
