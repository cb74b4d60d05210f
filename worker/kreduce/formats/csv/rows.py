"""CSV as dicts. Python's csv module does the parsing."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from kreduce.formats.csv.dialect import Blocks, OpenQuoteError, lines_of
from kreduce.formats.csv.header import below, is_blank, quote_problem, read_header
from kreduce.formats.source import MAX_RECORD, Batch, Source, bad_input
from kreduce.formats.text import BATCH_SIZE, BLOCK_SIZE, MARK, Text, count_line_ends
from kreduce.model.quantity import show_size
from kreduce.model.reasons import TaskError
from kreduce.model.warnings import warn

_LINES_OF_CONTEXT = 50
_TOTALS = re.compile(r"(grand )?totals?", re.IGNORECASE)


class CsvPiece:
    """One piece of a CSV file."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.names, self.dialect, self._header_lines = read_header(source)
        self.text = Text(source, newline="")

    def blocks(self, size: int) -> Blocks:
        """Runs of whole rows, each with the number of lines before it in the piece."""
        if not self.names:
            return
        above = 0 if self._source.piece.start else self._header_lines
        # Files with commas or semicolons are always written with quoting. Others may not be.
        may_be_plain = not self._source.options.quoting and self.dialect.delimiter not in ",;"
        block = ""
        try:
            for before, block in self.dialect.whole_rows(below(above, self.text.blocks(size))):
                if may_be_plain and '"' in block:
                    self._warn_of_joined_lines(before, block)
                yield before, block
        except OpenQuoteError as error:
            raise self._bad_quote(error.lines_before, error.text) from None
        if self._source.piece.end == self._source.piece.size:
            self._warn_of_totals(block)

    def parse(self, before: int, block: str) -> Batch:
        names, width, marked = self.names, len(self.names), MARK in block
        lines = lines_of(block).readlines()
        doubled = self.dialect.with_doubled_quotes(block)
        reader = self.dialect.reader(lines if doubled is block else lines_of(doubled))
        rows, starts = [], []
        start = 0
        while start < len(lines):
            try:
                for cells in reader:
                    if (len(cells) == width and not marked and cells[0].strip()) or self._is_row(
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
        return Batch(self._source.name, rows, lambda index: self.text.place(before, starts[index]))

    def _is_row(self, cells: list[str], number: int, text: str) -> bool:
        width = len(self.names)
        if is_blank(cells):
            # A spreadsheet's empty row has no quotes. A row of empty strings is written with them.
            return len(cells) == width and '"' in text
        if MARK in text:
            self._source.skip(*self.text.undecodable(text.rstrip("\r\n"), number))
            return False
        if len(cells) >= width and is_blank(cells[width:]):
            return True
        header = "input.header" if self._source.options.header else "the header"
        problem = f"the row has {len(cells)} cells and {header} {width}: "
        problem += quote_problem(text, self.dialect, width) or (
            "if most rows are like it, check input.delimiter, input.header and, for a title, "
            "input.skipRows; if only a few are, mend them, or skip them with maxBadRecords "
            "(--max-bad-records)"
        )
        bad = bad_input(self.text.place(number), problem)
        if self._joins_rows(text):  # skipping it would count several rows as one
            raise bad
        self._source.skip(bad, text.rstrip("\r\n"))
        return False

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

    def _warn_of_totals(self, last_block: str) -> None:
        delimiter = self.dialect.delimiter
        last_line = re.split(r"[\r\n]", last_block[-4096:].rstrip(f"\r\n {delimiter}"))[-1]
        label, found, _ = last_line.lstrip(delimiter).partition(delimiter)
        if found and _TOTALS.fullmatch(label.strip('" :')):
            warn(
                "csv-totals",
                f"the last row of {self._source.name} begins with {label}, and is read like any "
                "other: if it sums up the rest, remove it, or have the mapper leave it out",
            )

    def _warn_of_joined_lines(self, before: int, block: str) -> None:
        rows = self.dialect.split(block)
        if len(rows) == count_line_ends(block) + (not block.endswith(("\r", "\n"))):
            return  # each row is one line
        for row in rows:
            lines = count_line_ends(row.rstrip("\r\n")) + 1
            if lines > 1 and self._joins_rows(row):
                warn(
                    "csv-joined-lines",
                    f"{self.text.place(before)}: a cell starts with a quote that a later line "
                    f"closes, so {lines} lines are one row: if quotes are ordinary characters, "
                    "set input.quoting (--quoting) to none",
                )
                return
            before += lines


def read_rows(source: Source) -> Iterator[Batch]:
    table = CsvPiece(source)
    for before, block in table.blocks(BATCH_SIZE):
        if (batch := table.parse(before, block)).values:
            yield batch


def row_borders(source: Source, size: int, advance: Callable[[], None]) -> list[int]:
    """Offsets about `size` apart at which rows start, with the file's start and end.

    A line end may lie inside quotes, and only reading from the start tells.
    """
    names, dialect, header_lines = read_header(source)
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
            block = text.read(max(1, min(BLOCK_SIZE, borders[-1] + size - position))) + next_line()
            advance()
            if not block.endswith(("\n", "\r")):  # the file's end, or too long a line
                raise EOFError
            yield 0, block

    if names and dialect.delimiter.isascii():
        with suppress(EOFError, OpenQuoteError):  # the rest is one piece, whose task reports faults
            for _, rows in dialect.whole_rows(blocks()):
                position += len(rows)
                if borders[-1] + size <= position < source.piece.size:
                    borders.append(position)
    return [*borders, source.piece.size]
