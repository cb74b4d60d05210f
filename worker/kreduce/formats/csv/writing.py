"""Rows become a CSV file, as RFC 4180 has it but with LF. A null is an empty cell, and "" is text.

kreduce's reader judges a file as one that a person may have saved, and could take one of our rows
for a title, a total or the header again. Then the header's names get quotes, by which it knows.
"""

import io
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple, Self

from kreduce.arrow.pair_rows import PairRows, is_many_rows
from kreduce.formats.csv import totals
from kreduce.formats.csv.cells import cell_of, line_of, quoted, with_quotes_if_needed
from kreduce.formats.csv.dialect import Dialect
from kreduce.formats.csv.header import read_header
from kreduce.formats.headed import GrowingHeader, Header, Names, encoded
from kreduce.formats.interface import Part, PartOptions
from kreduce.formats.part_size import SizeEstimate
from kreduce.formats.source import Piece, Source, refuse
from kreduce.formats.spool import open_spool
from kreduce.model.activity import Activity
from kreduce.model.reasons import TaskError
from kreduce.model.spec import InputSpec

ACTIVITY = Activity.WRITING
_BUFFER = 256 << 10
_CELL = re.compile(r',((?:"[^"]*+")++|[^,]*+)')


class _Rows(NamedTuple):
    names: Names
    lines: bytes
    rows: int


class CsvPart(Part):
    def __init__(self, file: BinaryIO, options: PartOptions) -> None:
        self._file = file
        self._workspace, self._pair_rows = options.workspace, options.pair_rows
        self._header = GrowingHeader(options.schema)
        self._size = SizeEstimate(options.max_size, options.compression)
        self._spool = open_spool(options.workspace)  # a whole file, with the first rows' header
        self._first_names: Names | None = None
        self._buffer = bytearray()
        self._rows = self._line_ends = 0
        self._may_repeat_header = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def prepare(self, key: Any, value: Any) -> _Rows:
        if is_many_rows(key, value):
            from kreduce.formats.csv.table_lines import lines_of_table

            return _Rows(
                self._header.checked(value.schema.names), lines_of_table(value), len(value)
            )
        row = self._pair_rows.row_of(key, value)
        line = line_of(list(map(cell_of, row.values())))
        return _Rows(self._header.checked(row), encoded(line), 1)

    def write(self, prepared: _Rows) -> None:
        names, lines, count = prepared
        self._header.add(names, count > 0)
        if not count:
            return
        if self._first_names is None:
            self._first_names = self._header.names
            self._spool.write(_header_line(self._first_names))
        if names != self._header.names:
            rows = (row[: len(names)] for row in _rows_in(io.BytesIO(lines)))
            lines = "".join([line_of(self._header.in_order(names, r, "")) for r in rows]).encode()
        self._buffer += lines
        self._rows += count
        self.is_full = self._size.add(lines)
        if len(self._buffer) > _BUFFER:
            self._flush()

    def _flush(self) -> None:
        first = "".join(self._header.names[:1]).strip().casefold()
        text = "\n" + self._buffer.decode().casefold()
        self._may_repeat_header |= bool(
            re.search(rf'\n[\s"\ufeff]*+{re.escape(first)}[\s"]*[,\n]', text)
        )
        self._line_ends += text.count("\n") + text.count("\r") - 1
        self._spool.write(self._buffer)
        self._buffer.clear()

    def finish(self) -> None:
        self._flush()
        if not (names := self._header.final(self._rows > 0)):
            return
        if names != self._first_names:
            self._widen(names)
        header = _header_line(names)
        if self._may_repeat_header or self._line_ends > self._rows or self._is_misjudged(names):
            self._file.write(line_of(list(map(quoted, names))).encode())
        else:
            self._file.write(header)
        self._spool.seek(len(header))
        shutil.copyfileobj(self._spool, self._file, 1 << 20)

    def _widen(self, names: Names) -> None:
        with self._spool as narrow:
            narrow.seek(0)
            rows, self._spool = _rows_in(narrow), open_spool(self._workspace)
            next(rows, None)
            self._spool.write(_header_line(names))
            for row in rows:
                self._spool.write(line_of(row + [""] * (len(names) - len(row))).encode())

    def _is_misjudged(self, names: Names) -> bool:
        size = self._spool.seek(0, io.SEEK_END)
        piece = Piece("part.csv", size, "", 0, size)
        source = Source(piece, self._spool, InputSpec(), refuse, lambda start, length: b"")
        start = self._spool.seek(max(len(_header_line(names)), size - 2 * totals.MOST_NOTES))
        while not (end := self._spool.read()).count(b"\n") > 2 and start > 0:  # long rows
            start = self._spool.seek(max(0, 2 * start - size - 1))
        try:
            header = read_header(source)
            if (tuple(header.names), header.dialect, header.lines) != (names, Dialect(","), 1):
                return True
            last = end.decode(errors="replace")
            return bool(self._rows and totals.find_footer(last, header, source))
        except TaskError:
            return True


def _header_line(names: Names) -> bytes:
    return line_of(list(map(with_quotes_if_needed, names))).encode()


def _rows_in(file: BinaryIO) -> Iterator[list[str]]:
    """The cells of a part as they are written. The csv module would take "" for a null."""
    lines: list[bytes] = []
    quotes = 0
    for line in file:
        lines.append(line)
        quotes += line.count(b'"')
        if not quotes % 2:
            row = b"".join(lines).decode(errors="replace").rstrip("\r\n")
            yield _CELL.findall("," + row) if quotes else row.split(",")
            lines, quotes = [], 0


def _names_of(cells: Sequence[str]) -> Names:
    return tuple(cell[1:-1].replace('""', '"') if cell[:1] == '"' else cell for cell in cells)


def part_header(file: BinaryIO) -> Header:
    rows = _rows_in(file)
    cells = next(rows, [])
    cells[:1] = [cell.removeprefix("\ufeff") for cell in cells[:1]]
    return Header(_names_of(cells), next(rows, None) is not None)


def rewrite(old: BinaryIO, new: BinaryIO, header: Header, advance: Callable[[], None]) -> None:
    rows = _rows_in(old)
    names = _names_of(next(rows, []))
    with CsvPart(new, PartOptions(None, "", header, "", PairRows())) as part:
        order = GrowingHeader(header)
        for row in rows:
            advance()
            part.write(_Rows(header.names, line_of(order.in_order(names, row, "")).encode(), 1))
        part.finish()
