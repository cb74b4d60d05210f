"""Finds the header and the end of a sheet's table, by showing the sheet to the CSV reader."""

import io
import re
from collections.abc import Iterator, Sequence
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from kreduce.formats.csv import totals
from kreduce.formats.csv.cells import quoted
from kreduce.formats.csv.header import NAME_THE_COLUMNS, read_header, repeats, skip_advice
from kreduce.formats.headed import as_cell_text
from kreduce.formats.source import Piece, Source, bad_input, refuse
from kreduce.formats.xlsx.grid import Grid, Unreadable
from kreduce.model.place import Place
from kreduce.model.reasons import TaskError

_LAST_ROWS = 200
_MAY_BE_NO_DATA = {str, NoneType}  # the kinds of a first cell whose row needs a closer look
_ENDLESS = 1 << 62
_CONTROL = re.compile("[\0-\x1f\ufeff]")


class Layout(NamedTuple):
    names: list[str]
    columns: list[int]  # where each stands
    rows: Sequence[int]  # those of data
    nameless: Sequence[int] = ()  # columns at the right, in which a row must have nothing


def text_of(cell: Any) -> str:
    """Much as Excel would export it."""
    if type(cell) is float:
        return str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else repr(cell)
    if type(cell) is Unreadable:
        return cell.shown
    return "" if cell is None else as_cell_text(cell)


def find_layout(grid: Grid, source: Source) -> Layout:
    rows, options = grid.rows, source.options
    if grid.is_own and not (options.header or options.skip_rows or options.total_row == "drop"):
        return Layout(list(map(text_of, rows[0])), list(range(len(rows[0]))), range(1, len(rows)))
    below = rows[options.skip_rows or 0 :]
    width = len(rows[0]) if rows else 0
    used = [at for at in range(width) if not all(_is_empty(row[at]) for row in below)]
    if not used:
        return Layout([], [], [])
    if options.header:  # which names the empty columns between them too
        used = list(range(used[0], max(used[-1] + 1, min(width, used[0] + len(options.header)))))
    try:
        return _judged(grid, source, used)
    except TaskError as error:
        raise _for_a_sheet(error, source.name) from None


def _judged(grid: Grid, source: Source, used: list[int]) -> Layout:
    rows, options = grid.rows, source.options
    lines = (_line(row, used) for row in rows)
    as_csv = Source(
        Piece("sheet.csv", _ENDLESS, "", 0, _ENDLESS),
        cast(Any, _OnDemand(lines)),
        replace(options, delimiter=",", quoting="double", encoding="utf-8"),
        refuse,
        lambda start, length: b"",
    )
    header = read_header(as_csv)
    names, start, end = header.names, header.lines, len(rows)
    if names and not options.header:
        names = _names_in(grid, start - 1, used[: len(names)], source.name)
    while end > start and all(_is_empty(rows[end - 1][at]) for at in used):
        end -= 1
    block = "".join(_line(row, used) for row in rows[max(start, end - _LAST_ROWS) : end])
    may_end_in_total = block and options.total_row != "keep"
    if may_end_in_total and (footer := totals.find_footer(block, header, as_csv)):
        end -= block.count("\n", footer.start)
        if footer.refusal:
            raise bad_input(Place(source.name, "row", end + 1), footer.refusal)
    columns = used[: len(names)]
    if len(columns) < len(names):
        problem = f"input.header has {len(names)} names, and the sheet {len(used)} columns"
        raise bad_input(source.name, f"{problem}: give a name for each")
    first = used[0]
    data = [
        at
        for at, row in enumerate(rows[start:end], start)
        if type(row[first]) not in _MAY_BE_NO_DATA or _is_data(row, used, names, source)
    ]
    # Beside a title in the first column, the table may begin in the second.
    if names[:1] == [""] and all(_is_empty(rows[at][columns[0]]) for at in data):
        names, columns = names[1:], columns[1:]
    return Layout(names, columns, data, used[len(header.names) :])


def _names_in(grid: Grid, row: int, columns: list[int], file: str) -> list[str]:
    names = [text_of(grid.rows[row][at]).strip() for at in columns]
    for (top, left), (bottom, right) in grid.merged:
        covered = (
            cell for cells in grid.rows[bottom + 1 :] for cell in cells[left + 1 : right + 1]
        )
        if top <= row <= bottom and right > left and not all(map(_is_empty, covered)):
            raise bad_input(
                Place(file, "row", row + 1),
                f"the heading {text_of(grid.rows[top][left])!r:.60} is merged over several columns:"
                f" {NAME_THE_COLUMNS}, and for the rows above the data {skip_advice(bottom + 2)}"
                " or as many as they are",
            )
    for cell in (grid.rows[row][at] for at in columns):
        if type(cell) is Unreadable:
            raise bad_input(Place(file, "row", row + 1), f"a cell of the header {cell.problem}")
    return names


def _is_data(row: list[Any], used: list[int], names: list[str], source: Source) -> bool:
    """Whether it is neither empty nor the header again."""
    if (first := row[used[0]]) is None or not first.strip():
        return not all(_is_empty(row[at]) for at in used)
    if len(names) < 2 or first.strip().casefold() != names[0].casefold():
        return True
    cells = list(map(text_of, itemgetter(*used)(row)))
    return source.options.skip_rows is not None or not repeats(cells, names)


def _is_empty(cell: Any) -> bool:
    return cell is None or (type(cell) is str and not cell.strip())


def _line(row: list[Any], used: list[int]) -> str:
    """One line for each row, so that their numbers agree."""
    texts = (_CONTROL.sub(" ", text_of(row[at])).strip()[:200] for at in used)
    return ",".join([quoted(text) if re.search('[,"]', text) else text for text in texts]) + "\n"


def _for_a_sheet(error: TaskError, file: str) -> TaskError:
    """The CSV reader's refusal, with rows for lines."""
    if not (isinstance(error.place, Place) and error.place.unit == "line"):
        return error
    problem = error.message.removeprefix(f"{error.place}: ").partition("; if the file is no")[0]
    problem = re.sub(r"\bline(?= \d| is data)", "row", problem)
    return bad_input(Place(file, "row", error.place.number), problem)


class _OnDemand(io.RawIOBase):
    """A file of these lines. Mostly only its start is read."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._made = bytearray()
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + whence * self._position
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = self._position + len(buffer)
        while len(self._made) < end and (line := next(self._lines, "")):
            self._made += line.encode(errors="replace")
        data = self._made[self._position : end]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
