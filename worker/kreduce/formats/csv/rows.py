"""CSV as dicts. Python's csv module does the parsing."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from kreduce.arrow.names import recased
from kreduce.formats.csv import totals
from kreduce.formats.csv.dialect import Blocks, OpenQuoteError, lines_of, quote_problem
from kreduce.formats.csv.header import read_header, repeats, skip_advice
from kreduce.formats.csv.top import below, is_blank, kind_of_data
from kreduce.formats.source import MAX_RECORD, Batch, Source, bad_input
from kreduce.formats.text import BATCH_SIZE, BLOCK_SIZE, MARK, Text, count_line_ends
from kreduce.model.quantity import show_size
from kreduce.model.reasons import TaskError

_LINES_OF_CONTEXT = 50


class CsvPiece:
    """One piece of a CSV file."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._header = header = read_header(source)
        self.names, self.dialect = recased(header.names, source.column_names), header.dialect
        self.text = Text(source, newline="")
        # A row that begins with one of these may be the header again.
        first = "".join(header.names[:1])
        self.first_names = {
            cell
            for name in (first, first.lower(), first.upper(), first.title())
            for cell in (name, f"\ufeff{name}", f'\ufeff"{name}"')
        }

    def blocks(self, size: int) -> Blocks:
        """Runs of whole rows, each with the number of lines before it in the piece."""
        if not self.names:
            return
        piece, notes = self._source.piece, 0
        held: tuple[int, str] | None = None
        above = 0 if piece.start else self._header.lines
        try:
            for block in self.dialect.whole_rows(below(above, self.text.blocks(size))):
                notes += len(block[1])
                if (
                    held
                    and notes <= totals.MOST_NOTES
                    and totals.has_only_notes(block[1], self._header)
                ):
                    held = held[0], held[1] + block[1]
                elif _has_cells(block[1], self.dialect.delimiter):
                    yield from [held] if held else ()
                    self._source.position.offset = self._source.file.tell()
                    held, notes = block, 0
        except OpenQuoteError as error:
            yield from [held] if held else ()
            raise self._bad_quote(error.lines_before, error.text) from None
        if held:
            yield self._without_total(*held) if piece.end == piece.size else held

    def _without_total(self, before: int, block: str) -> tuple[int, str]:
        """The file's last block."""
        given = self._source.options.total_row
        keeps = given == "keep" or (self._header.is_own and not given)
        if keeps or not (footer := totals.find_footer(block, self._header, self._source)):
            return before, block
        rows = block[: footer.start]
        if footer.refusal:
            raise bad_input(self.text.place(before + count_line_ends(rows)), footer.refusal)
        return before, rows

    def parse(self, before: int, block: str) -> Batch:
        names, width, marked = self.names, len(self.names), MARK in block
        lines = lines_of(block).readlines()
        doubled = self.dialect.with_doubled_quotes(block)
        reader = self.dialect.reader(lines if doubled is block else lines_of(doubled))
        rows, starts, first_names = [], [], self.first_names
        start = 0
        while start < len(lines):
            try:
                for cells in reader:
                    if (
                        len(cells) == width
                        and not marked
                        and cells[0].strip()
                        and cells[0] not in first_names
                    ) or self._is_row(
                        cells, before + start, "".join(lines[start : reader.line_num])
                    ):
                        rows.append(dict(zip(names, cells)))  # noqa: B905
                        starts.append(start)
                    start = reader.line_num
            except csv.Error:
                # With another quoting, the row may end some lines further down.
                row = "".join(lines[start : reader.line_num + _LINES_OF_CONTEXT])
                bad = self._bad_quote(before + start, row)
                if reader.line_num > start + 1:  # nobody can tell how many rows that is
                    raise bad from None
                self._source.skip(bad, lines[start].rstrip("\r\n"))
                start = reader.line_num
        self.check_for_joined_lines(before, block, len(rows))
        return Batch(self._source.name, rows, lambda index: self.text.place(before, starts[index]))

    def _is_row(self, cells: list[str], number: int, text: str) -> bool:
        width = len(self.names)
        if is_blank(cells):
            # A spreadsheet's empty row has no quotes. A row of empty strings is written with them.
            return len(cells) == width and '"' in text
        if cells == ["```"] and width > 1:  # the end of a table that was copied from Markdown
            return False
        if MARK in text:
            self._source.skip(*self.text.undecodable(text.rstrip("\r\n"), number))
            return False
        if len(cells) >= width and is_blank(cells[width:]):
            return not self._is_header_again(cells, number)
        header = "input.header" if self._source.options.header else "the header"
        problem = f"the row has {len(cells)} cells and {header} {width}: "
        cause = quote_problem(text, self.dialect, width) or self._nameless_column()
        problem += cause or (
            "if most rows are like it, check input.delimiter, input.header and, for a title, "
            "input.skipRows; if only a few are, mend them, or skip them with maxBadRecords "
            "(--max-bad-records)"
        )
        bad = bad_input(self.text.place(number), problem)
        if self._joins_rows(text):  # skipping it would count several rows as one
            raise bad
        self._source.skip(bad, text.rstrip("\r\n"))
        return False

    def _nameless_column(self) -> str | None:
        """Advice for a file whose first rows all have one cell more than its header."""
        rows, width = self._header.rows, len(self.names) + 1
        lengths = {len(row.cells) for row in rows}
        if self._source.options.header or len(rows) < 2 or lengths != {width}:
            return None
        return (
            f"if a column has no name, as R's row names, name all {width} with input.header "
            f"(--header a,b,c) and {skip_advice(self._header.lines)}; else check input.delimiter"
        )

    def _is_header_again(self, cells: list[str], number: int) -> bool:
        options = self._source.options
        is_data = self._header.is_own or options.skip_rows is not None
        if is_data or not repeats(cells, self._header.names):
            return False
        if len(self.names) == 1 and not options.header:
            raise bad_input(
                self.text.place(number),
                f"{cells[0]!r:.60} is also the column's name: if files were joined, give the "
                f"files themselves; if it is data, {skip_advice(self._header.lines - 1)}",
            )
        return len(self.names) > 1

    def _bad_quote(self, number: int, row: str) -> TaskError:
        problem = quote_problem(row, self.dialect, len(self.names)) or (
            f"a quote is not closed within {show_size(MAX_RECORD)} characters, "
            "or text follows the closing one: mend the row"
        )
        return bad_input(self.text.place(number), problem)

    def _joins_rows(self, row: str) -> bool:
        """Whether this is several lines, each of which would be a whole row but for its quotes."""
        lines = [line for line in lines_of(row) if line.strip()]
        delimiters = len(self.names) - 1
        return len(lines) > 1 and all(s.count(self.dialect.delimiter) == delimiters for s in lines)

    def check_for_joined_lines(self, before: int, block: str, rows: int) -> None:
        """Refuses a row of several lines, each of which would be a row but for the quotes."""
        is_settled = self._header.is_own or self._source.options.quoting
        if is_settled or '"' not in block or rows > count_line_ends(block[:-2]):
            return
        delimiter = re.escape(self.dialect.delimiter)
        cell = rf"[^{delimiter}\r\n]*+"
        next_line = rf"(?:{cell}{delimiter}){{{len(self.names) - 1}}}{cell}(?:[\r\n]|\Z)"
        if not re.search(rf'"(?<![^{delimiter}\r\n]")[^"\r\n]*+[\r\n]++{next_line}', block):
            return
        for row in self.dialect.split(block):
            if self._joins_rows(row) and self._has_alike_lines(row):
                raise bad_input(
                    self.text.place(before),
                    "a cell starts with a quote that a later line closes, and each of those lines "
                    "looks like a row: if quotes are ordinary characters, set input.quoting "
                    "(--quoting) to none; if the lines are one row, to double",
                )
            before += count_line_ends(row)

    def _has_alike_lines(self, row: str) -> bool:
        """Text often has a comma or a semicolon, so with those it takes a column of numbers too."""
        if len(self.names) > 1 and self.dialect.delimiter not in ",;":
            return True
        lines = (line.split(self.dialect.delimiter) for line in lines_of(row) if line.strip())
        return any(all(map(kind_of_data, column)) for column in zip(*lines, strict=True))


def _has_cells(block: str, delimiter: str) -> bool:
    return bool(re.search(rf"[^\s{re.escape(delimiter)}]", block))


def read_rows(source: Source) -> Iterator[Batch]:
    table = CsvPiece(source)
    for before, block in table.blocks(BATCH_SIZE):
        if (batch := table.parse(before, block)).values:
            yield batch


def row_borders(source: Source, size: int, advance: Callable[[], None]) -> list[int]:
    """Offsets about `size` apart at which rows start, with the file's start and end.

    A line end may lie inside quotes, and only reading from the start tells.
    """
    header = read_header(source)
    names, dialect, header_lines = header.names, header.dialect, header.lines
    file, borders = source.file, [0]
    file.seek(0)
    position = file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
    # In Latin-1 a character is a byte, and quotes and line ends are themselves.
    text = io.TextIOWrapper(file, "latin-1", newline="")
    next_line = partial(text.readline, MAX_RECORD)
    for _, line in zip(range(header_lines), iter(next_line, ""), strict=False):
        if not line.endswith(("\n", "\r")):
            return [0, source.piece.size]
        position += len(line)

    def blocks() -> Blocks:
        while True:
            room = borders[-1] + size - position
            block = text.read(max(1, min(BLOCK_SIZE, room if room > 0 else size))) + next_line()
            advance()
            if not block.endswith(("\n", "\r")):  # the file's end, or too long a line
                raise EOFError
            yield 0, block

    if names and dialect.delimiter.isascii():
        with suppress(EOFError, OpenQuoteError):  # the rest is one piece, whose task reports faults
            for _, rows in dialect.whole_rows(blocks()):
                # The last piece must hold the last row, which may be a total.
                is_near_end = source.piece.size - position <= totals.MOST_NOTES
                if (
                    borders[-1] + size <= position
                    and _has_cells(rows, dialect.delimiter)
                    and not (is_near_end and totals.has_only_notes(rows, header))
                ):
                    borders.append(position)
                position += len(rows)
    return [*borders, source.piece.size]
