"""Rows become a workbook of one sheet. XlsxWriter holds one row at a time."""

import pickle
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, BinaryIO, NamedTuple, Self
from xml.etree import ElementTree

from kreduce.arrow.pair_rows import is_many_rows, table_rows
from kreduce.formats.headed import GrowingHeader, Header, Names, cannot_write
from kreduce.formats.interface import Part, PartOptions
from kreduce.formats.part_size import SizeEstimate
from kreduce.formats.spool import open_spool, unpickled
from kreduce.formats.xlsx.cells import cell_of, checked_text
from kreduce.formats.xlsx.workbook import MOST_CELLS, MOST_XML, OWN_ROWS, own_rows
from kreduce.model.activity import Activity
from kreduce.storage import is_away

ACTIVITY = Activity.WRITING
MOST_ROWS, MOST_COLUMNS = 1_048_575, 16_384  # Excel's, below the header
_CELL_IN_XML = 64  # bytes, at most, beside its value
_CELL_IN_ZIP = 3  # bytes that a cell's address takes in the file
_WIDTHS = 11, 40  # of a column, in characters: the least shows a date
_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
    int: "0",  # or Excel shows a long one as 1.2E+11
}


class _Rows(NamedTuple):
    names: Names
    rows: list[list[Any]]


class _Exact(float):
    """XlsxWriter formats a number with 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self).upper()


class XlsxPart(Part):
    def __init__(self, file: BinaryIO, options: PartOptions) -> None:
        self._file = file
        self._workspace, self._pair_rows = options.workspace, options.pair_rows
        self._header = GrowingHeader(options.schema)
        self._max_size, self._advance = options.max_size, options.advance
        self._size = SizeEstimate(options.max_size, "gzip")
        self._spool = open_spool(options.workspace)
        self._rows = self._xml = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def prepare(self, key: Any, value: Any) -> _Rows:
        if is_many_rows(key, value):
            names, rows = self._header.checked(value.schema.names), table_rows(value)
        else:
            rows = [self._pair_rows.row_of(key, value)]
            names = self._header.checked(rows[0])
        _check_width(names)
        return _Rows(names, [list(map(cell_of, row.values())) for row in rows])

    def write(self, prepared: _Rows) -> None:
        names, rows = prepared
        self._header.add(names, bool(rows))
        for at, row in enumerate(rows):
            if self._has_no_room():
                self.rest = _Rows(names, rows[at:])
                return
            self._spool.write(data := pickle.dumps(self._header.in_order(names, row, None)))
            self._rows += 1
            self._xml += len(data) + _CELL_IN_XML * len(row)
            if self._max_size:
                cells = self._rows * len(self._header.names)
                self.is_full = self._size.add(data, beside=_CELL_IN_ZIP * cells)

    def _has_no_room(self) -> bool:
        """A part also stays well within what kreduce reads."""
        cells = (self._rows + 2) * len(self._header.names)
        is_large = cells > MOST_CELLS or self._xml > MOST_XML // 2
        return self.is_full or self._rows == MOST_ROWS or is_large

    def finish(self) -> None:
        names = self._header.final(self._rows > 0)
        _write_workbook(self._file, names, unpickled(self._spool), self._workspace, self._advance)


def _check_width(names: Names) -> None:
    if len(names) > MOST_COLUMNS:
        problem = f"they have {len(names):,} columns, and a sheet of Excel has {MOST_COLUMNS:,}"
        raise cannot_write(f"{problem}: leave some out, or write csv or parquet")


def _write_workbook(
    file: BinaryIO,
    names: Names,
    rows: Iterable[Sequence[Any]],
    workspace: str | None,
    advance: Callable[[], None],
) -> None:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    _check_width(names)
    with tempfile.TemporaryDirectory(dir=workspace) as folder:
        options = {"constant_memory": True, "tmpdir": folder}
        book = xlsxwriter.Workbook(f"{folder}/part.xlsx", options)
        try:
            count = _fill(book, names, rows, advance)
            book.set_custom_property(OWN_ROWS, str(count))
        finally:
            try:
                book.close()
            except FileCreateError as error:
                raise error.args[0] from None
        with open(book.filename, "rb") as local:
            shutil.copyfileobj(local, file, 1 << 20)


def _fill(
    book: Any, names: Names, rows: Iterable[Sequence[Any]], advance: Callable[[], None]
) -> int:
    """Returns the number of rows. XlsxWriter's `write` would take text for formulas or links."""
    sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
    formats = {kind: book.add_format({"num_format": text}) for kind, text in _FORMATS.items()}
    widths = [len(name) + 2 for name in names]
    for column, name in enumerate(names):
        sheet.write_string(0, column, checked_text(name), bold)
    sheet.freeze_panes(1, 0)
    number = 0
    for number, row in enumerate(rows, 1):
        advance()
        for column, cell in enumerate(row):
            if (kind := type(cell)) is str:
                sheet.write_string(number, column, cell)
            elif kind is float:
                sheet.write_number(number, column, _Exact(cell))
            elif kind is int:
                sheet.write_number(number, column, cell, formats[int])
            elif kind is bool:
                sheet.write_boolean(number, column, cell)
            elif cell is not None:
                sheet.write_datetime(number, column, cell, formats[kind])
            if number <= 100:  # Excel shows ### for a date or a number that has no room
                widths[column] = max(widths[column], len(str(cell)) + 1)
    for column, width in enumerate(widths):
        sheet.set_column(column, column, min(max(width, _WIDTHS[0]), _WIDTHS[1]))
    return number


def part_header(file: BinaryIO) -> Header | None:
    """It reads only the first row, where calamine would load the whole sheet."""
    try:
        if (count := own_rows(file)) is None:  # someone has saved it anew
            rows = _read_back(file)
            return Header(tuple(map(str, next(iter(rows), ()))))
        with zipfile.ZipFile(file) as book, book.open("xl/worksheets/sheet1.xml") as sheet:
            ends = (each for _, each in ElementTree.iterparse(sheet) if each.tag.endswith("}row"))
            texts = ("".join(cell.itertext()) for cell in next(ends, ()))
            return Header(tuple(map(_unescaped, texts)), count > 0)
    except (zipfile.BadZipFile, KeyError, ElementTree.ParseError) as error:
        if error.__context__ and is_away(error.__context__):  # which zipfile takes for damage
            raise error.__context__ from None
        return None


def _unescaped(text: str) -> str:
    return re.sub("_x([0-9A-Fa-f]{4})_", lambda found: chr(int(found[1], 16)), text)


def _read_back(file: BinaryIO) -> Any:
    from python_calamine import load_workbook

    file.seek(0)
    sheet = load_workbook(file).get_sheet_by_index(0, load_merged_cells=False)
    return sheet.iter_rows(empty_as_none=True) if sheet.start else iter(())


def rewrite(old: BinaryIO, new: BinaryIO, header: Header, advance: Callable[[], None]) -> None:
    count, rows, order = own_rows(old) or 0, _read_back(old), GrowingHeader(header)
    names = tuple(name or "" for name in next(rows, ()))
    nulls = [None] * len(names)  # calamine does not see the last rows if they are empty

    def widened() -> Iterable[Sequence[Any]]:
        for _ in range(count):
            cells = [
                int(c) if type(c) is float and c.is_integer() and abs(c) < 1e15 else c
                for c in next(rows, nulls)
            ]
            yield order.in_order(names, cells, None)

    _write_workbook(new, header.names, widened(), None, advance)
