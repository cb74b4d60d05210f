"""Tells whether the last row of a CSV file is the sum of the others, as spreadsheets add one."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

from kreduce.formats.csv.header import Header, whole_file
from kreduce.formats.csv.top import Row, below, rows_in
from kreduce.formats.source import Source
from kreduce.formats.text import Text

_LABEL = re.compile(
    r"\b(\w*totale?s?|totaal|totalt|sum|\w*summ[ae]|som|somme|suma|soma|\w*gesamt\w*|^all$|overall"
    r"|razem|celkem|toplam|yhteensä|összesen|i alt|итого|всего)\b|合計|合计|総計|總計|总计|합계",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"([-(\u2212]?)[$€£]?\s?(\d[\d.,'\s]{0,40}?)\s?[€)]?")
_BLOCK_SIZE = 16 << 10
_LABEL_WORDS = 4
_LEAST_DIGITS = 3  # of a sum with no label: 1, 2 and 3 are no rows and their total
_ROUNDING = Decimal("0.005")  # the share by which a sum of rounded numbers may be off


def is_labelled(cells: list[str], header: Header) -> bool:
    """Whether a row says `Total` or the like, or leaves empty a first cell that others fill."""
    words = [cell for cell in cells if cell.strip() and not _NUMBER.fullmatch(cell.strip())]
    if words:
        return len(words[0].split()) <= _LABEL_WORDS and bool(_LABEL.search(words[0].strip()[:60]))
    others = header.rows[:-1]
    return not cells[0].strip() and len(others) > 1 and all(r.names[:1] != [""] for r in others)


def is_total(cells: list[str], header: Header, source: Source) -> bool:
    """Sums the file's columns. With no label it stops at once, unless the row is near the sums."""
    has_label = is_labelled(cells, header)
    sums = [
        _Sum(column, mark, total)
        for column, cell in enumerate(cells)
        for mark in ".,"
        if (total := _number(cell, mark)) and (has_label or _digits(total) >= _LEAST_DIGITS)
    ]
    for row in _rows(header, source) if sums else ():
        for each in sums:
            each.add(row.cells)
        if not has_label and not (sums := [each for each in sums if each.may_match()]):
            break
    return any(each.matches(has_label) for each in sums)


class _Sum:
    """Of a column with one decimal mark, through all rows. So it holds the total twice."""

    def __init__(self, column: int, mark: str, total: Decimal) -> None:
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
