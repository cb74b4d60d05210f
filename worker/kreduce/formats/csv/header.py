"""Finds a CSV file's dialect and header, and refuses a top that can be read in two ways."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice, takewhile
from typing import NamedTuple

from kreduce.formats.compression import extension_of
from kreduce.formats.csv.cells import line_of, quoted, with_quotes_if_needed
from kreduce.formats.csv.delimiter import as_flag, find_delimiter
from kreduce.formats.csv.dialect import Dialect, quote_problem
from kreduce.formats.csv.top import (
    Row,
    could_be_names,
    holds_data,
    is_missing,
    kind_of_data,
    stands_above_data,
    top_rows,
    values_at,
)
from kreduce.formats.source import Source, bad_input
from kreduce.formats.text import MARK, Text

_FEW_ROWS, _MANY_ROWS = 16, 200  # to look at: in a plain table, and where a title may be long
_SEP_LINE = re.compile(r'"?sep=([^"])"?[,;\t]*[\r\n]*', re.IGNORECASE)  # as Excel reads it
_MARKDOWN_RULE = re.compile(r"\|?( *:?-{2,}:? *\|)+( *:?-{2,}:?)?\s*")  # below a header
_OWN_PART = re.compile(r"(^|/)part-\d{5,}(-[0-9a-f]{20})?\.csv(\.\w+)?$")
_WORDS_OF_A_NAME = 2  # a first line of more is a title
NAME_THE_COLUMNS = "name the columns with input.header (--header a,b,c)"


class Header(NamedTuple):
    names: list[str]  # none if the file is empty
    dialect: Dialect
    lines: int  # above the first row of data
    rows: list[Row]  # the first of data
    is_own: bool = False  # whether kreduce wrote the file, so that no row needs judging


def read_header(source: Source) -> Header:
    """Reads the header from the file's start, wherever the piece is."""
    source = whole_file(source)
    return _own_header(source) or _Top(source).header()


def _own_header(source: Source) -> Header | None:
    """That of a part whose header kreduce has put in quotes, to say that all below it is data."""
    options = source.options
    if not _OWN_PART.search(source.name) or options.header or options.skip_rows:
        return None
    rows = list(islice(top_rows(source, dialect := Dialect(","), 0), _FEW_ROWS))
    if not rows or rows[0].text != line_of(list(map(quoted, rows[0].cells))):
        return None
    for row in rows[1:2]:  # another program's file may have all cells in quotes, and no header
        if row.cells and row.text == line_of(list(map(quoted, row.cells))):
            texts = filter(str.strip, row.cells)
            if any(with_quotes_if_needed(text) == text for text in texts):
                return None
    return Header(rows[0].cells, dialect, rows[0].last_line, rows[1:], is_own=True)


def whole_file(source: Source) -> Source:
    return replace(source, piece=source.piece._replace(start=0, end=source.piece.size))


def skip_advice(lines: int) -> str:
    return f"set input.skipRows (--skip-rows {lines})"


def repeats(cells: list[str], names: list[str]) -> bool:
    """Whether a row is the header again, as where files were joined with `cat`."""
    plain = (cell.removeprefix("\ufeff").strip().strip('"').casefold() for cell in cells)
    return list(filter(None, plain)) == [name.casefold() for name in names if name]


class _Top:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._options = options = source.options
        self._skipped = options.skip_rows or 0
        self._usual = "\t" if extension_of(source.name) == ".tsv" else ","
        self._read(Dialect(options.delimiter or self._usual, options.quoting or "double"))
        stated = _SEP_LINE.fullmatch(self._rows[0].text) if self._rows else None
        if stated:
            self._skipped = self._rows[0].last_line
            self._usual = options.delimiter or stated[1]
            self._read(self._dialect._replace(delimiter=self._usual))
        elif options.delimiter:
            self._usual = options.delimiter
        elif self._rows and not self._fits_given_names():
            found = find_delimiter(source, self._dialect, self._skipped, self._rows)
            if found != self._usual:
                self._read(self._dialect._replace(delimiter=found))

    def _read(self, dialect: Dialect) -> None:
        rows = top_rows(self._source, dialect, self._skipped)
        self._dialect, self._rows = dialect, list(islice(rows, _FEW_ROWS))
        width = _width(self._rows[0]) if self._rows else 0
        if width < 2 or any(len(row.cells) != width for row in self._rows):
            self._rows += islice(rows, _MANY_ROWS)

    def _fits_given_names(self) -> bool:
        return len(self._rows[0].cells) == len(self._options.header or ()) > 0

    def header(self) -> Header:
        if names := self._options.header:
            return self._with_given(names)
        if not self._rows:
            return Header([], self._dialect, 0, [])
        at = self._below_title()
        others = self._rows[at].cells[1 : len(self._rows[at].names)]
        if others and all(cell.startswith(" ") for cell in others):
            self._skipped, at = self._rows[at].lines_before, 0
            self._read(self._dialect._replace(spaced=True))
        first, *rest = self._rows[at:]
        self._check_names(first)
        if rest and self._dialect.delimiter == "|" and _MARKDOWN_RULE.fullmatch(rest[0].text):
            return Header(first.names, self._dialect, rest[0].last_line, rest[1:])
        if self._options.skip_rows is None:
            self._check_is_no_data(first, rest)
            self._check_is_no_title(first, rest)
        return Header(first.names, self._dialect, first.last_line, rest)

    def _with_given(self, names: list[str]) -> Header:
        rows, lines = self._rows, self._skipped
        if rows and self._options.skip_rows and rows[0].text.count('"') % 2:
            self._check_for_cut_header(rows[0], len(names))
        if rows and self._options.skip_rows is None and repeats(rows[0].cells, names):
            rows, lines = rows[1:], rows[0].last_line
        return Header(names, self._dialect, lines, rows)

    def _check_for_cut_header(self, first: Row, width: int) -> None:
        """`skipRows` counts lines, and a header that is to be replaced may have several."""
        for row in islice(top_rows(self._source, self._dialect, 0), _MANY_ROWS):
            if row.lines_before < first.lines_before < row.last_line and len(row.cells) == width:
                problem = "ends a quoted cell of the line above, which was left out"
                raise self._bad(first, f"{problem}: {skip_advice(row.last_line)}")

    def _below_title(self) -> int:
        """The index of the header: the first row that is as wide as the table."""
        rows, first = self._rows, self._rows[0]
        at = sum(1 for _ in takewhile(lambda row: row.text.startswith(("# ", "##")), rows))
        has_comments = 1 < at < len(rows) and self._options.skip_rows is None
        if has_comments and stands_above_data(rows[at].names, rows[at + 1 :]):
            return at  # below comments, whose commas mean nothing
        later = rows[len(rows) // 2 :]
        length = Counter(len(row.cells) for row in reversed(later)).most_common(1)[0][0]
        table = [row for row in rows if len(row.cells) == length]
        header = max(table, key=_width)
        if _width(header) <= _width(first) or self._has_misread_quotes(first, header):
            return 0
        at = rows.index(header)
        title, rest = rows[:at], rows[at + 1 :]
        is_names = could_be_names(header)
        has_gaps = any(len(row.cells) == 1 for row in rows[at : rows.index(table[-1])])
        if (_width(first) > 1 or (has_gaps and not is_names)) and not (is_names and rest):
            return 0  # the wider rows are bad records
        if is_names and self._options.skip_rows is None and self._is_title(title, header, rest):
            return at
        unused = next(each for each in (self._usual, ";", "\t") if each != self._dialect.delimiter)
        one_column = f"; if the file has one column, set {as_flag(unused)}"
        raise self._bad(
            first,
            f"{first.shown} looks like a title above rows of {len(header.names)} cells: if line "
            f"{header.lines_before + 1} ({header.shown}) is the header, "
            f"{skip_advice(header.lines_before)}; if it is data, {NAME_THE_COLUMNS} as well"
            f"{one_column * (len(first.cells) == 1)}; "
            "if the file is no table, the job needs --input-format lines",
        )

    def _has_misread_quotes(self, first: Row, header: Row) -> bool:
        """Whether the two would be equally wide with another quoting."""
        if not first.cells:
            return bool(quote_problem(first.text, self._dialect, len(header.cells)))
        width = len(first.names)
        return width > 1 and bool(quote_problem(header.text, self._dialect, width))

    def _is_title(self, title: list[Row], header: Row, rest: list[Row]) -> bool:
        """Whether the narrow rows above a row of names can be nothing else."""
        most = max(sum(map(bool, row.names)) for row in title)
        if most > 1 and 2 * sum(sum(map(bool, row.names)) > most for row in rest) <= len(rest):
            return False  # the table's own rows are as narrow
        is_set_apart = title[-1].last_line < header.lines_before or title[-1].text[0] in "#`"
        if is_set_apart or stands_above_data(header.names, rest):
            return True
        if not rest or most > 1:
            return False
        if len(title[0].cells) > 1:  # with two cells, it may be a header that lacks a name
            return len(header.names) > 2
        # The file may have one column, with values such as `a;b` or `Smith,Ann`.
        if len(title[0].text.split()) <= _WORDS_OF_A_NAME:
            return False
        return self._dialect.delimiter == self._usual and not header.cells[1].startswith(" ")

    def _check_names(self, first: Row) -> None:
        if MARK in first.text:
            raise Text(self._source).undecodable(first.text, first.lines_before)[0]
        if not first.cells:
            cause = quote_problem(first.text, self._dialect, None)
            title = "if it is a title, leave it out with input.skipRows"
            if '" "' in first.text:  # as R's write.table writes
                cause = f"its cells seem to be separated by spaces: set {as_flag(' ')}"
            raise self._bad(first, f"cannot read the header, since {cause}; {title}")
        name, uses = Counter(first.names).most_common(1)[0]
        if uses > 1:
            raise self._bad(
                first,
                f"{uses} columns are called {name!r:.60}, and each needs a name of its own: "
                f"{NAME_THE_COLUMNS} and, unless this line is data, {skip_advice(first.last_line)}",
            )

    def _check_is_no_data(self, first: Row, rest: list[Row]) -> None:
        rest = [row for row in rest if not repeats(row.cells, first.names)]
        value = _data_in(first, rest)
        if value and not stands_above_data(first.names, rest, least=2):
            raise self._bad(
                first,
                f"{value!r:.40} looks like data, and not like the name of a column: if the file "
                f"has no header row, {NAME_THE_COLUMNS}; if this is its header, "
                f"{skip_advice(first.lines_before)}",
            )

    def _check_is_no_title(self, first: Row, rest: list[Row]) -> None:
        """Refuses a second header further down, and a row of units."""
        keep = f"if it is data, {skip_advice(first.lines_before)}"
        rest = [row for row in rest if not repeats(row.cells, first.names)]
        # pandas writes columns of two levels in three rows.
        for count in (1, 2) if len(first.names) > 1 else (1,):
            if rest and all(_holds_units(row, rest[count:]) for row in rest[:count]):
                raise self._bad(
                    rest[0],
                    f"{rest[0].shown} looks like a row of units: to leave it out, "
                    f"{NAME_THE_COLUMNS} and {skip_advice(rest[count - 1].last_line)}; if it is "
                    f"the header, {skip_advice(rest[0].lines_before)}; {keep}",
                )
        for at, (above, row) in enumerate(zip([first, *rest], rest[:-1], strict=False)):
            is_set_apart, lower = above.last_line < row.lines_before, rest[at + 1 :]
            if (at and not is_set_apart) or len(row.names) != len(lower[0].cells) - _padding(first):
                continue
            begins_a_table = is_set_apart and not at and row.last_line == lower[0].lines_before
            if could_be_names(row) and (
                begins_a_table
                or stands_above_data(row.names, lower, least=1 if is_set_apart else 2)
            ):
                raise self._bad(
                    row,
                    f"{row.shown} looks like a header, below the title {first.shown}: if it is the "
                    f"header, {skip_advice(row.lines_before)}; {keep}",
                )

    def _bad(self, row: Row, problem: str) -> Exception:
        return bad_input(Text(self._source).place(row.lines_before), problem)


def _width(row: Row) -> int:
    """Headings that span several columns leave gaps. One gap is pandas' nameless index."""
    names = row.names
    gaps = names.count("")
    return len(names) - (gaps if gaps > 1 else 0)


def _padding(row: Row) -> int:
    return len(row.cells) - len(row.names)


def _data_in(first: Row, rest: list[Row]) -> str | None:
    """A name that is like the values below it. Years or dates above numbers are names."""
    names = first.names
    numbers = [int(name) for name in names if re.fullmatch(r"[0-9]{1,9}", name)]
    if len(numbers) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers))):
        # Numbered columns: pandas' `,0,1` or `0,1` above other values, or `month,1,2,3`.
        has_label = not names[0].isdigit() and (len(numbers) > 2 or not names[0])
        if has_label or (numbers[0] == 0 and not all(map(str.isdigit, values_at(0, rest)))):
            return None
    for column, name in enumerate(names):
        values = list(values_at(column, rest))
        if kind := kind_of_data(name):
            kinds = Counter(map(kind_of_data, values or [name]))
            if kinds.most_common(1)[0][0] in (kind, "year" if kind == "number" else kind):
                return name
        elif (
            name in values
            or _is_one_of_the_codes(name, values)
            or (name and is_missing(name) and holds_data(column, rest, 2))
        ) and not stands_above_data(first.names, rest):
            return name
    return None


def _is_one_of_the_codes(name: str, values: list[str]) -> bool:
    """Whether it differs from all values only in its digits, as `A001` from `A002`."""
    shapes = {re.sub(r"\d", "0", text) for text in (name, *values)}
    return bool(values) and len(shapes) == 1 and "000" in shapes.pop()


def _holds_units(row: Row, rest: list[Row]) -> bool:
    """Whether it has text above columns of numbers or the like, and nothing else."""
    filled = [column for column, name in enumerate(row.names) if name]
    is_text = not any(kind_of_data(row.cells[column]) for column in filled)
    is_all_missing = len(filled) == len(row.cells) and all(map(is_missing, row.cells))
    return (
        bool(filled)
        and is_text
        and not is_all_missing
        and all(holds_data(c, rest, 2) for c in filled)
    )
