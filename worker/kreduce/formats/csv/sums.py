"""Tells whether a labelled row holds the sum of a column. pyarrow adds up the whole file."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.spelled_numbers import has_marks, numbers_among
from kreduce.formats.csv.dialect import Blocks, Dialect
from kreduce.formats.csv.native import parse_natively
from kreduce.formats.csv.total_cells import LABEL_HINT, UNIT, amount, has_label

_ROUNDING = 0.005  # the share by which a sum of rounded numbers may be off
_FLOAT_ERROR = 1e-13


@dataclass(frozen=True)
class _Sum:
    """Of a column with one decimal mark."""

    column: int
    mark: str
    total: Decimal  # that the row claims
    sum: float = 0
    terms: int = 0

    def plus(self, amounts: Any) -> "_Sum":
        more = pc.sum(amounts, min_count=0).as_py()
        return replace(self, sum=self.sum + more, terms=self.terms + len(amounts))

    def without(self, rows: list[list[str]]) -> "_Sum":
        cells = (row[self.column] for row in rows)
        found = [each for cell in cells if (each := amount(cell, self.mark))]
        return replace(self, sum=self.sum - float(sum(found)), terms=self.terms - len(found))

    def matches(self) -> bool:
        total, last_place = float(self.total), 10.0 ** int(self.total.as_tuple().exponent)
        rounding = min(self.terms * last_place / 2, abs(total) * _ROUNDING)
        return abs(self.sum - total) <= max(rounding, abs(total) * _FLOAT_ERROR)


def find_sum(
    totals: Mapping[tuple[int, str], Decimal],
    footer: list[list[str]],
    blocks: Blocks,
    dialect: Dialect,
) -> tuple[bool, bool]:
    """Whether a total is the sum of the rows above it, and whether of those that are no subtotals.

    `totals` is by column and decimal mark. `footer` has their row and those below it, with which
    the `blocks` end.
    """
    width, may_have_subtotals = len(footer[0]), has_label(footer[0])
    footer = [_fitted(row, width) for row in footer]
    sums = [_Sum(column, mark, total) for (column, mark), total in totals.items()]
    nets = list(sums)  # without the subtotals
    for table in _tables(blocks, dialect, width):
        labelled = _labelled_rows(table) if may_have_subtotals else []
        subtotals = [row for row in labelled if row not in footer]
        for at, each in enumerate(sums):
            amounts = _amounts(table[each.column].combine_chunks(), each.mark)
            sums[at], nets[at] = each.plus(amounts), nets[at].plus(amounts).without(subtotals)
    of_all, of_some = (any(s.without(footer).matches() for s in each) for each in (sums, nets))
    return of_all, of_some


def _tables(blocks: Blocks, dialect: Dialect, width: int) -> Iterator[Any]:
    names = list(map(str, range(width)))
    for _, block in dialect.whole_rows(blocks):
        if (table := parse_natively(block, dialect, names)) is None:
            texts = dialect.split(block.encode(errors="replace").decode())
            rows = (_fitted(dialect.cells(text) or [], width) for text in texts)
            table = pa.table(list(map(list, zip(*rows, strict=True))), names)
        if len(table):
            yield table


def _fitted(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def _labelled_rows(table: Any) -> list[list[str]]:
    hinted = pa.repeat(False, len(table))
    for cells in table.columns:
        hinted = pc.or_(hinted, pc.match_substring_regex(cells, LABEL_HINT, ignore_case=True))
    rows = (list(row.values()) for row in table.filter(hinted).to_pylist())
    return list(filter(has_label, rows))


def _amounts(cells: Any, mark: str) -> Any:
    """As `amount` finds them in each cell."""
    numbers = None
    if mark == "." or not has_marks(cells):
        with suppress(pa.ArrowInvalid):
            numbers = cells.cast(pa.float64())
    if numbers is None:
        numbers = numbers_among(pc.replace_substring_regex(cells, UNIT, ""), mark)
    return numbers.filter(pc.and_(pc.is_finite(numbers), pc.not_equal(numbers, 0)))
