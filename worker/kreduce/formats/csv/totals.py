"""Finds what spreadsheets add below the rows of a CSV file: their sum, and notes."""

from collections.abc import Iterator
from decimal import Decimal
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from kreduce.arrow.number_grammar import MARKS
from kreduce.formats.csv.dialect import Blocks
from kreduce.formats.csv.header import Header, whole_file
from kreduce.formats.csv.top import Row, below, is_blank, kind_of_data, rows_in
from kreduce.formats.csv.total_cells import (
    amount,
    first_words,
    has_label,
    has_only_label,
    is_statistic,
)
from kreduce.formats.source import Source
from kreduce.formats.text import BLOCK_SIZE, Text

_SMALL_BLOCK = 16 << 10
# A sum with no label has so many digits and terms: 1, 2 and 3 are no rows and their total.
_LEAST_DIGITS = _LEAST_TERMS = 3
_MOST_ROWS = 2000  # above a sum with no label. Any clean file's last row may be taken for one
MOST_NOTES = 4096  # characters below a table
_DROP_OR_KEEP = "set input.totalRow (--total-row) to drop; if it is data, to keep"


class _Total(Enum):
    OF_ALL_ROWS = auto()
    BELOW_SUBTOTALS = auto()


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
    is_set_apart = _has_empty_row(block[end:notes_start], header)
    lower = [header.dialect.cells(note) or [] for note in notes]
    if drops and has_only_label(cells) and (is_set_apart or all(map(is_statistic, lower))):
        footer = Footer(start, None)
    elif total := _find_total(cells, lower, header, source):
        row = f"the last row ({line!r:.60}){', but for notes,' * bool(notes)}"
        refusal = f"{row} is the sum of the others: to leave it out, {_DROP_OR_KEEP}"
        if total is _Total.BELOW_SUBTOTALS:
            refusal = (
                f"{row} is a total, and there are subtotals above it: remove them all from the "
                "file, or set input.totalRow (--total-row) to keep and leave them out in the job"
            )
        footer = Footer(start, None if drops and total is _Total.OF_ALL_ROWS else refusal)
    elif notes and " " in notes[0] and is_set_apart:
        refusal = f"{notes[0]!r:.60} looks like a note below the table: to leave it out, "
        footer = Footer(notes_start, None if drops else refusal + _DROP_OR_KEEP)
    elif drops and len(notes) == 1 and has_only_label(lower[0]):  # a total whose cells are empty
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
    """Whether it is an average or the like, or has only words where the first row has more."""
    first, *others = cells = header.dialect.cells(line) or [""]
    is_filled = bool(header.rows) and len(header.rows[0].names) > 1
    is_only_words = bool(first.strip()) and is_blank(others) and not kind_of_data(first)
    return is_filled and (is_only_words or is_statistic(cells))


def _has_empty_row(gap: str, header: Header) -> bool:
    """Whether the text between two rows has a line such as `,,`."""
    return any(header.dialect.delimiter in line for line in gap.splitlines()[1:])


def _is_labelled(cells: list[str], header: Header) -> bool:
    """Whether a row says `Total` or the like, or leaves empty a first cell that others fill."""
    if first_words(cells):
        return has_label(cells)
    others = header.rows[:-1]
    return not cells[0].strip() and len(others) > 1 and all(r.names[:1] != [""] for r in others)


def _find_total(
    cells: list[str], lower: list[list[str]], header: Header, source: Source
) -> _Total | None:
    """Which sum a row holds in one of its columns, if any. `lower` are the rows below it."""
    totals = {
        (column, mark): total
        for column, cell in enumerate(cells)
        for mark in MARKS
        if (total := amount(cell, mark))
    }
    if not (totals and _is_labelled(cells, header)):
        return None if lower or not _is_exact_sum(totals, header, source) else _Total.OF_ALL_ROWS
    from kreduce.formats.csv.sums import find_sum

    blocks = _blocks(header, source, BLOCK_SIZE)
    of_all, of_some = find_sum(totals, [cells, *lower], blocks, header.dialect)
    return _Total.OF_ALL_ROWS if of_all else _Total.BELOW_SUBTOTALS if of_some else None


def _is_exact_sum(totals: dict[tuple[int, str], Decimal], header: Header, source: Source) -> bool:
    """For a last row with no label. It stops as soon as the rows exceed its numbers."""
    # The rows take in the last one, so a sum holds its total twice.
    sums = {at: (Decimal(), -1) for at, total in totals.items() if _digits(total) >= _LEAST_DIGITS}
    for count, row in enumerate(_rows(header, source) if sums else ()):
        for (column, mark), (so_far, terms) in list(sums.items()):
            if column < len(row.cells) and (number := amount(row.cells[column], mark)):
                sums[column, mark] = so_far + number, terms + 1
                if not 0 <= so_far + number <= 2 * totals[column, mark]:
                    del sums[column, mark]
        if not sums or count > _MOST_ROWS:
            return False
    return any(n >= _LEAST_TERMS and found == 2 * totals[at] for at, (found, n) in sums.items())


def _rows(header: Header, source: Source) -> Iterator[Row]:
    yield from (known := header.rows[:-1])  # the last may have been cut short
    yield from islice(
        rows_in(header.dialect, _blocks(header, source, _SMALL_BLOCK)), len(known), None
    )


def _blocks(header: Header, source: Source, size: int) -> Blocks:
    return below(header.lines, Text(whole_file(source), newline="").blocks(size))


def _digits(number: Decimal) -> int:
    return len(number.normalize().as_tuple().digits)
