"""A column as the type that its input declares: with the same values, or not at all."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.conform import conform
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.types import is_bytes, is_number, is_text, plain_layout

_SAFE_DIGITS = 30  # pyarrow parses a longer decimal wrongly, in silence
# As R, Excel and databases write a missing value.
_MISSING = "", "NA", "#N/A", "#NV", "NULL", "null", r"\N"
_TRUE, _FALSE = ("true", "t", "yes", "wahr", "vrai"), ("false", "f", "no", "falsch", "faux")


def as_declared(array: Any, dtype: Any) -> Any:
    """The array as that type, or MisfitError. An empty cell or `NA` is null, except as text."""
    if is_number(array.type) and pa.types.is_temporal(dtype) and array.null_count < len(array):
        raise MisfitError(f"a number is no {dtype}, as its unit is unknown: convert it in a mapper")
    if not is_text(array.type) or is_text(dtype) or is_bytes(dtype) or pa.types.is_null(dtype):
        return conform(array, dtype)
    array = conform(array, plain_layout(array.type))
    with suppress(pa.ArrowException):
        return parsed(array, dtype)
    cells = pc.utf8_trim_whitespace(array)
    is_missing = pc.is_in(cells, pa.array([""] if _holds_text(dtype) else _MISSING, cells.type))
    cells = pc.if_else(is_missing, pa.nulls(len(array)), cells)
    if pa.types.is_boolean(dtype):
        for words in _TRUE, _FALSE:
            is_one = pc.is_in(pc.utf8_lower(cells), pa.array(words, cells.type))
            cells = pc.if_else(is_one, words[0], cells)
    with suppress(pa.ArrowException):
        return parsed(cells, dtype)
    return conform(cells, dtype)


def parsed(cells: Any, dtype: Any) -> Any:
    """Parses cells with pyarrow. Raises its errors where the slower `conform` must decide."""
    if pa.types.is_decimal(dtype):
        is_long = (pc.max(pc.binary_length(cells)).as_py() or 0) + dtype.scale > _SAFE_DIGITS
        if is_long or dtype.bit_width < 128 or _has_letter(cells, b"e"):
            raise pa.ArrowInvalid
    if pa.types.is_time(dtype):  # pyarrow parses a time only after a date
        dated = pc.replace_substring_regex(cells, "^", "1970-01-01 ", max_replacements=1)
        return dated.cast(pa.timestamp(dtype.unit)).cast(dtype)
    values = cells.cast(dtype)
    if pa.types.is_integer(dtype) and _has_letter(cells, b"x"):  # pyarrow takes 0xFF for -1
        raise MisfitError("an integer must be written in decimal digits")
    if pa.types.is_floating(dtype) and (is_infinite := pc.is_inf(values)).true_count:
        for cell in cells.filter(is_infinite).unique().to_pylist():
            if "inf" not in cell.lower():
                raise MisfitError(f"{cell:.40} is too large for {dtype}")
    return values


def _holds_text(dtype: Any) -> bool:
    """Whether it is text in a wrapping, such as categories or JSON."""
    return is_text(plain_layout(getattr(dtype, "storage_type", dtype)))


def _has_letter(cells: Any, letter: bytes) -> bool:
    """Whether any cell has the letter, in either case. One search of all bytes is fastest."""
    characters = pa.concat_arrays([cells]).buffers()[2].to_pybytes()
    return letter in characters or letter.upper() in characters
