"""The first rows of a CSV file, by which its delimiter and its header are judged."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from kreduce.formats.csv.dialect import Blocks, Dialect, OpenQuoteError, lines_of
from kreduce.formats.source import Source
from kreduce.formats.text import Text, count_line_ends

_BLOCK_SIZE = 4096
_MOST_BLOCKS = 16  # to look at below the first row
_KINDS_OF_DATA = re.compile(
    r"(?P<year>(19|20)\d\d)|(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?|\d\d?:\d\d(:[\d.]+)?)"
    r"|(?P<number>[-+(\u2212]?[$€£]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?\s?[-%€)]?)|(?P<flag>true|false)"
    r"|(?P<address>[^\s@]+@[^\s.]+\.\S+|https?://\S+|[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8})",
    re.IGNORECASE,
)
_MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", r"\n", "inf"}


class Row(NamedTuple):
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
    def shown(self) -> str:
        return f"{self.text.strip()!r:.60}"


def top_rows(source: Source, dialect: Dialect, skipped: int) -> Iterator[Row]:
    """The rows that are not blank, in the first 64 KiB or so below the `skipped` lines."""
    has_rows = False

    def blocks() -> Blocks:
        rest = below(skipped, Text(source, newline="").blocks(_BLOCK_SIZE))
        for block in rest:
            yield block
            if has_rows:
                yield from islice(rest, _MOST_BLOCKS)
                return

    try:
        for row in rows_in(dialect, blocks()):
            has_rows = True
            yield row
    except OpenQuoteError as error:
        yield Row(error.text, [], error.lines_before)


def rows_in(dialect: Dialect, blocks: Blocks) -> Iterator[Row]:
    """Those that are not blank. Raises OpenQuoteError."""
    for before, block in dialect.whole_rows(blocks):
        for text in dialect.split(block):
            if (cells := dialect.cells(text)) is None or not is_blank(cells):
                yield Row(text, cells or [], before)
            before += count_line_ends(text)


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


def kind_of_data(cell: str) -> str | None:
    """Such as "number" or "date", for a cell that would be an odd name of a column."""
    found = _KINDS_OF_DATA.fullmatch(cell.strip()[:200])
    return found and found.lastgroup


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def values_at(column: int, rows: Sequence[Row]) -> Iterator[str]:
    cells = (row.cells[column] for row in rows if column < len(row.cells))
    return (cell.strip() for cell in cells if not is_missing(cell))


def holds_data(column: int, rows: Sequence[Row], least: int = 1) -> bool:
    """Whether a column has so many numbers, dates or the like, and no other text."""
    kinds = (kind_of_data(value) for value in values_at(column, rows))
    return sum(1 for _ in islice(values_at(column, rows), least)) == least and all(kinds)


def could_be_names(row: Row) -> bool:
    names = row.names
    is_plain = all(kind_of_data(name) in (None, "year") for name in names)
    return bool(names) and is_plain and len(set(names)) == len(names)


def stands_above_data(names: list[str], rest: Sequence[Row], least: int = 1) -> bool:
    """Whether a word stands above a column of numbers or the like, as only in a header."""
    return any(
        not (is_missing(name) or kind_of_data(name) or re.search(r"\d", name))
        and holds_data(column, rest, least)
        for column, name in enumerate(names)
    )
