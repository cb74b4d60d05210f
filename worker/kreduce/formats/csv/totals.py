"""Finds what spreadsheets add below the rows of a CSV file: their sum, and notes."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from kreduce.formats.csv.header import Header, whole_file
from kreduce.formats.csv.top import Row, below, is_blank, kind_of_data, rows_in
from kreduce.formats.source import Source
from kreduce.formats.text import Text

_LABEL = re.compile(
    r"\b(\w*totale?s?|totaal|totalt|sum|\w*summ[ae]|som|somme|suma|soma|\w*gesamt\w*|^all$|overall"
    r"|ergebnis"
    r"|razem|celkem|toplam|yhteensä|összesen|i alt|итого|всего)\b|合計|合计|総計|總計|总计|합계",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"([-(\u2212]?)[$€£]?\s?(\d[\d.,'\s]{0,40}?)\s?[€%)]?")
_BLOCK_SIZE = 16 << 10
_LABEL_WORDS = 4
_LEAST_DIGITS = 3  # of a sum with no label: 1, 2 and 3 are no rows and their total
_ROUNDING = Decimal("0.005")  # the share by which a sum of rounded numbers may be off
MOST_NOTES = 4096  # characters below a table
_DROP_OR_KEEP = "set input.totalRow (--total-row) to drop; if it is data, to keep"


class Footer(NamedTuple):
    start: int  # in the file's last block
    refusal: str | None  # none if it is to be left out


def find_footer(block: str, header: Header, source: Source) -> Footer | None:
    """Looks at the end of the file's last block of whole rows."""
    drops, width = source.options.total_row == "drop", len(header.names)
    start, end = _last_line(block, len(block), header)
    notes: list[str] = []
    notes_start = len(block)
    while start and len(block) - start <= MOST_NOTES and _is_note(block[start:end], header):
        notes.insert(0, block[start:end])
        notes_start, (start, end) = start, _last_line(block, start, header)
    line = block[start:end]
    cells = header.dialect.cells(block[start:notes_start]) or []
    if len(cells) < width:
        return None
    has_label = _is_labelled(cells, header)
    is_set_apart = _has_empty_row(block[end:notes_start], header)
    if drops and has_label and (is_set_apart or not notes):
        footer = Footer(start, None)
    elif (has_label or not notes) and (total := _matching_sum(cells, header, source)):
        row = f"the last row ({line!r:.60}){', but for notes,' * bool(notes)}"
        refusal = f"{row} is the sum of the others: to leave it out, {_DROP_OR_KEEP}"
        if total.has_subtotals:
            refusal = (
                f"{row} is a total, and there are subtotals above it: remove them all from the "
                "file, or set input.totalRow (--total-row) to keep and leave them out in the job"
            )
        footer = Footer(start, None if drops and not total.has_subtotals else refusal)
    elif notes and " " in notes[0] and is_set_apart:
        refusal = f"{notes[0]!r:.60} looks like a note below the table: to leave it out, "
        footer = Footer(notes_start, None if drops else refusal + _DROP_OR_KEEP)
    elif drops and len(notes) == 1 and _is_label(notes[0]):  # a total whose cells are empty
        footer = Footer(notes_start, None)
    else:
        return None
    rest = block[footer.start :]
    is_in_quotes = header.dialect.split(block)[-len(own := header.dialect.split(rest)) :] != own
    return None if is_in_quotes else footer


def has_only_notes(rows: str, header: Header) -> bool:
    """Whether these rows must stay with those before, which may end in a total."""
    return len(rows) <= MOST_NOTES and all(
        is_blank(header.dialect.cells(row) or []) or _is_note(row, header)
        for row in header.dialect.split(rows)
    )


def _last_line(block: str, end: int, header: Header) -> tuple[int, int]:
    """The start and end of the last text before `end`, without empty cells at its right."""
    end = len(block[:end].rstrip(f"\r\n \t{header.dialect.delimiter}"))
    return max(block.rfind("\n", 0, end), block.rfind("\r", 0, end)) + 1, end


def _is_note(line: str, header: Header) -> bool:
    """Whether it has only words in its first cell, where the table's first row has more."""
    first, *others = header.dialect.cells(line) or [""]
    is_filled = bool(header.rows) and len(header.rows[0].names) > 1
    return is_filled and bool(first.strip()) and is_blank(others) and not kind_of_data(first)


def _has_empty_row(gap: str, header: Header) -> bool:
    """Whether the text between two rows has a line such as `,,`."""
    return any(header.dialect.delimiter in line for line in gap.splitlines()[1:])


def _first_words(cells: list[str]) -> str:
    texts = map(str.strip, cells)
    return next((text for text in texts if text and not _NUMBER.fullmatch(text)), "")


def _is_label(words: str) -> bool:
    return len(words.split()) <= _LABEL_WORDS and bool(_LABEL.search(words[:60]))


def _is_labelled(cells: list[str], header: Header) -> bool:
    """Whether a row says `Total` or the like, or leaves empty a first cell that others fill."""
    if words := _first_words(cells):
        return _is_label(words)
    others = header.rows[:-1]
    return not cells[0].strip() and len(others) > 1 and all(r.names[:1] != [""] for r in others)


def _matching_sum(cells: list[str], header: Header, source: Source) -> "_Sum | None":
    """Sums the file's columns. With no label it stops at once, unless the row is near the sums."""
    has_label = _is_labelled(cells, header)
    sums = [
        _Sum(column, mark, total, has_subtotals)
        for has_subtotals in ((False, True) if _is_label(_first_words(cells)) else (False,))
        for column, cell in enumerate(cells)
        for mark in ".,"
        if (total := _number(cell, mark)) and (has_label or _digits(total) >= _LEAST_DIGITS)
    ]
    for row in _rows(header, source) if sums else ():
        is_subtotal = has_label and row.cells != cells and _is_label(_first_words(row.cells))
        for each in sums:
            if not (is_subtotal and each.has_subtotals):
                each.add(row.cells)
        if not has_label and not (sums := [each for each in sums if each.may_match()]):
            break
    return next((each for each in sums if each.matches(has_label)), None)


class _Sum:
    """Of a column with one decimal mark, through all rows. So it holds the total twice."""

    def __init__(self, column: int, mark: str, total: Decimal, has_subtotals: bool) -> None:
        self.has_subtotals = has_subtotals  # which are not added
        self._column, self._mark, self._total = column, mark, total
        self._sum, self._terms = Decimal(), -1

    def add(self, cells: list[str]) -> None:
        if self._column < len(cells) and (number := _number(cells[self._column], self._mark)):
            self._sum += number
            self._terms += 1

    def may_match(self) -> bool:
        return 0 <= self._sum <= 2 * self._total

    def matches(self, has_label: bool) -> bool:
        error = abs(self._sum - 2 * self._total)
        if not has_label:
            return self._terms >= 3 and not error
        last_place = Decimal(1).scaleb(int(self._total.as_tuple().exponent))
        return error <= min(self._terms * last_place / 2, abs(self._total) * _ROUNDING)


def _rows(header: Header, source: Source) -> Iterator[Row]:
    yield from (known := header.rows[:-1])  # the last may have been cut short
    blocks = below(header.lines, Text(whole_file(source), newline="").blocks(_BLOCK_SIZE))
    yield from islice(rows_in(header.dialect, blocks), len(known), None)


def _number(cell: str, mark: str) -> Decimal | None:
    if not (found := _NUMBER.fullmatch(cell.strip())):
        return None
    whole, _, places = found[2].partition(mark)
    if (
        not re.fullmatch(r"\d+|\d{1,3}([.,'\s]\d{2,3})*[.,'\s]\d{3}", whole)
        or not f"0{places}".isdecimal()
    ):
        return None
    return Decimal(f"{found[1] and '-'}{''.join(filter(str.isdecimal, whole))}.{places}")


def _digits(number: Decimal) -> int:
    return len(number.normalize().as_tuple().digits)
