"""Numbers as people write them, such as `1.234,5` and `(12)`, become what pyarrow parses."""

from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.number_grammar import FIRST_DIGIT, LOOKALIKES, MARKS, SIGNS, pattern, separators


def has_marks(cells: Any) -> bool:
    characters = pa.concat_arrays([cells]).buffers()[2].to_pybytes()
    return any(mark.encode() in characters for mark in MARKS)


def ways_to_read(cells: Any) -> list[tuple[str, set[str]]]:
    """Each cell that has a point or a comma, with the decimal marks under which it is a number."""
    cells = _with_plain_signs(cells)
    cells = cells.filter(pc.match_substring_regex(cells, r"\d[.,]|[.,]\d"))
    fits = [pc.match_substring_regex(cells, pattern(mark)).to_pylist() for mark in MARKS]
    return [
        (cell, {mark for mark, fit in zip(MARKS, both, strict=True) if fit})
        for cell, *both in zip(cells.to_pylist(), *fits, strict=True)
    ]


def suggests_thousands(cells: Any) -> bool:
    """Whether `2.500` stands beside `12`. With fixed places that would be `12.000`, else `2.5`."""
    cells = _with_plain_signs(cells)
    patterns = r"^-?[1-9]\d{0,2}\.\d\d0$", r"^-?[1-9]\d{0,2}$"
    return all(pc.match_substring_regex(cells, each).true_count for each in patterns)


def plain_numbers(cells: Any, mark: str, is_whole: bool) -> Any:
    """The cells with a decimal point and no separators of thousands. Raises MisfitError."""
    cells = _with_plain_signs(cells)
    is_odd = pc.and_not(
        pc.match_substring_regex(cells, "[.,' ]"), pc.match_substring_regex(cells, pattern(mark))
    )
    if is_odd.true_count:
        odd = cells.filter(is_odd)[:1]
        is_other_way = any(ways for _, ways in ways_to_read(odd))
        cause = f"with the decimal mark {mark!r}" if is_other_way else "by itself"
        raise MisfitError(f"{odd[0].as_py()!r:.40} is no number {cause}")
    cells = _with_plain_marks(cells, mark)
    return _as_integers(cells) if is_whole else cells


def numbers_among(cells: Any, mark: str) -> Any:
    """Those cells that are numbers, as floats."""
    cells = _with_plain_signs(cells)
    for each in FIRST_DIGIT, pattern(mark):
        cells = cells.filter(pc.match_substring_regex(cells, each))
    return _with_plain_marks(cells, mark).cast(pa.float64())


def _with_plain_marks(cells: Any, mark: str) -> Any:
    return pc.replace_substring(pc.replace_substring_regex(cells, separators(mark), ""), ",", ".")


def _as_integers(cells: Any) -> Any:
    """R writes 100000 as 1e+05. Excel's 1.23457E+15 has lost digits, and so stays as it is."""
    is_round = pc.match_substring_regex(cells, r"^-?\d(\.\d{1,4})?e\+\d\d$")
    if is_round.true_count:
        whole = [f"{Decimal(cell):f}" for cell in cells.filter(is_round).to_pylist()]
        cells = pc.replace_with_mask(cells, is_round, pa.array(whole, cells.type))
    return pc.replace_substring_regex(cells, r"(\d)\.0*$", r"\1")


def _with_plain_signs(cells: Any) -> Any:
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        for code, plain in LOOKALIKES.items():
            cells = pc.replace_substring(cells, chr(code), plain)
    cells = pc.utf8_trim_whitespace(cells)
    for sign, plain in SIGNS:
        cells = pc.replace_substring_regex(cells, sign, plain)
    return cells
