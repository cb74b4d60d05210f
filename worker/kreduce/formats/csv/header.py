"""The top of a CSV file: the names of its columns, and the signs that they are no such thing."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple

from msgspec import structs

from kreduce.formats.compression import extension_of
from kreduce.formats.csv.dialect import Blocks, Dialect, OpenQuoteError, lines_of
from kreduce.formats.source import Source, bad_input
from kreduce.formats.text import MARK, Text, count_line_ends
from kreduce.model.warnings import warn

_DELIMITERS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas", "\x01": "Hive's Ctrl-A"}
_ROWS_TO_LOOK_AT = 24
_BLOCK_SIZE = 4096
_MOST_BLOCKS = 16  # to look at below the header
_KINDS_OF_DATA = re.compile(
    r"(?P<year>(19|20)\d\d)|(?P<number>[-+]?\d*[.,]?\d+(e[-+]?\d+)?)"
    r"|(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?)|(?P<address>\S+@\S+\.\S+|https?://\S+)"
)
_NAME_THE_COLUMNS = "name the columns with input.header (--header a,b,c)"


class Header(NamedTuple):
    names: list[str]  # none if the file is empty
    dialect: Dialect
    lines: int  # above the first row of data


class _Row(NamedTuple):
    text: str
    cells: list[str]  # none if its quotes are wrong
    lines_before: int

    @property
    def names(self) -> list[str]:
        """The cells, without the empty columns that spreadsheets leave at the right."""
        names = [cell.strip() for cell in self.cells]
        while names and not names[-1]:
            names.pop()
        return names

    @property
    def last_line(self) -> int:
        return self.lines_before + count_line_ends(self.text.rstrip("\r\n")) + 1

    @property
    def unquoted(self) -> str:
        return "".join(self.text.split('"')[::2])


def read_header(source: Source) -> Header:
    """Reads the header from the file's start, wherever the piece is."""
    options, piece = source.options, source.piece
    source = replace(source, piece=piece._replace(start=0, end=piece.size))
    delimiter = options.delimiter or ("\t" if extension_of(source.name) == ".tsv" else ",")
    top = _Top(source, Dialect(delimiter, options.quoting or "double"))
    if options.header:
        top.check_given(options.header)
        return Header(options.header, top.dialect, options.skip_rows or 0)
    if not top.rows:
        return Header([], top.dialect, 0)
    others = top.rows[0].cells[1 : len(top.rows[0].names)]
    if others and all(cell.startswith(" ") for cell in others):
        top = _Top(source, top.dialect._replace(spaced=True))
    top.check_first_row()
    first = top.rows[0]
    return Header(first.names, top.dialect, first.last_line)


def below(lines: int, blocks: Blocks) -> Blocks:
    """The blocks without their first lines, whose quotes mean nothing to the rest."""
    for before, block in blocks:
        if before < lines:
            rest = lines_of(block)
            before += sum(1 for _ in islice(rest, min(lines - before, len(block))))
            block = rest.read()
        if block:
            yield before, block


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def quote_problem(row: str, dialect: Dialect, width: int | None) -> str | None:
    """For text whose first row cannot be read: the quoting that would give it `width` cells."""
    if '"' not in row:
        return None
    line = lines_of(row).readline()

    def fits(cells: list[str] | None) -> bool:
        return cells is not None and width in (None, len(cells))

    if dialect.quoting == "double" and fits(dialect._replace(quoting="backslash").cells(row)):
        return 'a quote is written as \\", as by Spark: set input.quoting (--quoting) to backslash'
    if dialect.quoting == "backslash" and fits(dialect._replace(quoting="double").cells(row)):
        return "a cell ends with a backslash that escapes nothing: leave input.quoting out"
    if dialect.quoting != "none" and fits(dialect._replace(quoting="none").cells(line)):
        return (
            "a cell starts with a quote, and does not end with one: if quotes are ordinary "
            "characters throughout the file, as in quoted speech, set input.quoting (--quoting) "
            "to none; if they enclose other cells, mend this row"
        )
    return None


class _Top:
    """The first rows that are not blank, below those that `skipRows` leaves out."""

    def __init__(self, source: Source, dialect: Dialect) -> None:
        self._source = source
        self._text = Text(source, newline="")
        self.dialect = dialect
        self.rows: list[_Row] = []
        try:
            for before, block in dialect.whole_rows(self._blocks()):
                for text in dialect.split(block):
                    if (cells := dialect.cells(text)) is None or not is_blank(cells):
                        self.rows.append(_Row(text, cells or [], before))
                    if len(self.rows) == _ROWS_TO_LOOK_AT:
                        return
                    before += count_line_ends(text)
        except OpenQuoteError as error:
            self.rows.append(_Row(error.text, [], error.lines_before))

    def _blocks(self) -> Blocks:
        blocks = below(self._source.options.skip_rows or 0, self._text.blocks(_BLOCK_SIZE))
        for block in blocks:
            yield block
            if self.rows:
                yield from islice(blocks, _MOST_BLOCKS)
                return

    def check_given(self, names: list[str]) -> None:
        for first in self.rows[:1]:
            if len(first.cells) != len(names):
                self._check_delimiter(first)
            if [name.casefold() for name in first.names] == [name.casefold() for name in names]:
                warn(
                    "csv-header-as-row",
                    f"{self._place(first)} repeats input.header, and is read as a row of data: "
                    "if every file has a header row, leave input.header (--header) out",
                )
            if self._source.options.skip_rows and first.text.count('"') % 2:
                self._check_for_cut_header(first, len(names))

    def _check_for_cut_header(self, first: _Row, width: int) -> None:
        """`skipRows` counts lines, and a header that is to be replaced may have several."""
        options = structs.replace(self._source.options, skip_rows=None)
        for row in _Top(replace(self._source, options=options), self.dialect).rows:
            if row.lines_before < first.lines_before < row.last_line and len(row.cells) == width:
                warn(
                    "csv-header-as-row",
                    f"{self._place(first)} is read as a row of data, but seems to end a quoted "
                    f"cell of the line above: if that is the header, {_skip(row.last_line)}",
                )

    def check_first_row(self) -> None:
        first, *others = self.rows
        if MARK in first.text:
            raise self._text.undecodable(first.text, first.lines_before)[0]
        if stated := re.fullmatch(r"(?i)sep=(.)[\r\n]*", first.text):
            problem = f"{first.text.strip()} is not a header: {_skip(first.lines_before + 1)}"
            raise self._bad(first, f"{problem}, and input.delimiter (--delimiter {stated[1]!r})")
        self._check_delimiter(first)
        if len(first.cells) == 1:
            self._check_delimiter_below_title(others)
        self._check_for_title(first, others)
        if not first.cells:
            cause = quote_problem(first.text, self.dialect, None)
            title = "if it is a title, leave it out with input.skipRows"
            raise self._bad(first, f"cannot read the header, since {cause}; {title}")
        name, uses = Counter(first.names).most_common(1)[0]
        if uses > 1:
            raise self._bad(
                first,
                f"{uses} columns are called {name!r:.60}, and each needs a name of its own: "
                f"{_NAME_THE_COLUMNS} and, unless this line is data, " + _skip(first.last_line),
            )
        if value := _data_in(first.names, others[0].cells if others else first.cells):
            warn(
                "csv-no-header",
                f"{self._place(first)} is taken for the header, but {value!r:.40} looks like data: "
                f"if the files have no header row, {_NAME_THE_COLUMNS}",
            )

    def _check_delimiter(self, row: _Row) -> None:
        own, likeliest = self.dialect.delimiter, self._likeliest_delimiter(row)
        if likeliest != own and not self._source.options.delimiter:
            typed = r"$'\x01'" if likeliest == "\x01" else repr(likeliest)  # as a shell takes it
            raise self._bad(
                row,
                f"the cells seem to be separated by {_DELIMITERS[likeliest]}, not "
                f"{_DELIMITERS[own]}: set input.delimiter (--delimiter {typed}) or, if "
                f"those are a part of the text, --delimiter {own!r}",
            )

    def _check_delimiter_below_title(self, rows: list[_Row]) -> None:
        likeliest = [self._likeliest_delimiter(row) for row in rows]
        for delimiter, count in Counter(likeliest).most_common(1):
            if count * 2 > len(rows):
                self._check_delimiter(rows[likeliest.index(delimiter)])
        # With decimal commas, as in `1;2,5`, only the header shows the delimiter plainly.
        for at, header in enumerate(rows[:-1]):
            if len(header.cells) > 1:
                return
            if len({row.unquoted.count(likeliest[at]) for row in rows[at:]}) == 1:
                self._check_delimiter(header)

    def _likeliest_delimiter(self, row: _Row) -> str:
        return max((self.dialect.delimiter, *_DELIMITERS), key=row.unquoted.count)

    def _check_for_title(self, first: _Row, others: list[_Row]) -> None:
        """Below a title every row would be a bad record, and skipping those would leave nothing."""
        # Headings that span several columns leave gaps. One gap is pandas' nameless index.
        gaps = first.names.count("")
        width = len(first.names) - (gaps if gaps > 1 else 0)
        if all(len(row.cells) <= width for row in others):
            return
        length = Counter(len(row.cells) for row in reversed(others)).most_common(1)[0][0]
        table = [row for row in others if len(row.cells) == length]
        header = max(table, key=lambda row: sum(map(bool, row.names)))
        if not first.cells and quote_problem(first.text, self.dialect, length):
            return  # it is as wide as the rest, and only its quotes are misread
        if len(first.names) > 1 and quote_problem(header.text, self.dialect, len(first.names)):
            return  # it is the rest whose quotes are misread
        names = header.names
        are_names = len(set(names)) == len(names) and not any(map(_kind_of_data, names))
        if len(names) > width and (width <= 1 or (are_names and len(table) > 1)):
            raise self._bad(
                first,
                f"{first.text.strip()!r:.60} looks like a title above rows of {len(names)} cells: "
                f"if line {header.lines_before + 1} ({header.text.strip()!r:.60}) is the header, "
                f"{_skip(header.lines_before)}; if it is data, check its quotes and input.header; "
                "if the file is no table, the job needs --input-format lines",
            )

    def _place(self, row: _Row) -> str:
        return self._text.place(row.lines_before)

    def _bad(self, row: _Row, problem: str) -> Exception:
        return bad_input(self._place(row), problem)


def _skip(lines: int) -> str:
    return f"set input.skipRows (--skip-rows {lines}) for all files"


def _kind_of_data(cell: str) -> str | None:
    found = _KINDS_OF_DATA.fullmatch(cell.strip())
    return found and found.lastgroup


def _data_in(names: list[str], next_row: list[str]) -> str | None:
    """A name of the same kind as the cell below it. Years or dates above numbers are names."""
    numbers = [int(name) for name in names if re.fullmatch(r"[0-9]{1,9}", name)]
    counts_up = len(numbers) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    if counts_up and (numbers[0] == 0 or (len(numbers) > 2 and not names[0].isdigit())):
        return None  # numbered columns: pandas' `0,1`, or `month,1,2,3`
    for name, cell in zip(names, next_row, strict=False):
        if (kind := _kind_of_data(name)) and kind == _kind_of_data(cell):
            return name
    return None


def compare_headers(headers: Iterable[tuple[str, list[str]]]) -> None:
    """Warns of files that look like parts of one table, and whose first rows differ.

    Tables of their own, as in a join, have other widths or folders, or share a column.
    """
    for (file, names), (other, other_names) in combinations(headers, 2):
        (folder, stem), (other_folder, other_stem) = _family(file), _family(other)
        alike = len(names) == len(other_names) and folder == other_folder
        unrelated = set(names).isdisjoint(other_names)
        if alike and set(names) != set(other_names) and (stem == other_stem or unrelated):
            warn(
                "csv-no-header",
                f"the headers of {file} ({','.join(names):.40}) and {other} "
                f"({','.join(other_names):.40}) differ: if the files have no header row, each "
                f"loses its first row, so {_NAME_THE_COLUMNS}",
            )


def _family(file: str) -> tuple[str, str]:
    """The folder and the name, without what tells one part of a table from another."""
    folder, name = posixpath.split(file)
    return re.sub(r"=[^/]*|\d+", "", folder), re.sub(
        r"[-0-9a-f]{32,}|\d+|^.{1,3}(?=\.|$)", "", name
    )
