"""A column as the type that its input declares: with the same values, or not at all."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.conform import conform
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.types import is_bytes, is_number, is_text, plain_layout

_SAFE_DIGITS = 30  # pyarrow parses a longer decimal wrongly, in silence


def as_declared(array: Any, kind: Any) -> Any:
    """Raises MisfitError. An empty cell is null, unless the column is of strings."""
    if is_number(array.type) and pa.types.is_temporal(kind) and array.null_count < len(array):
        raise MisfitError(f"a number is no {kind}, as its unit is unknown: convert it in a mapper")
    if not is_text(array.type) or is_text(kind) or is_bytes(kind) or pa.types.is_null(kind):
        return conform(array, kind)
    array = conform(array, plain_layout(array.type))
    with suppress(pa.ArrowException):
        return _parsed(array, kind)
    trimmed = pc.utf8_trim_whitespace(array)
    cells = pc.if_else(pc.binary_length(trimmed).cast(pa.bool_()), trimmed, pa.nulls(len(array)))
    with suppress(pa.ArrowException):
        return _parsed(cells, kind)
    return conform(cells, kind)


def _parsed(cells: Any, kind: Any) -> Any:
    """By pyarrow. Raises its errors where the slower `conform` must decide."""
    if pa.types.is_decimal(kind):
        is_long = (pc.max(pc.binary_length(cells)).as_py() or 0) + kind.scale > _SAFE_DIGITS
        if is_long or kind.bit_width < 128 or _has_letter(cells, b"e"):
            raise pa.ArrowInvalid
    parsed = cells.cast(kind)
    if pa.types.is_integer(kind) and _has_letter(cells, b"x"):  # pyarrow takes 0xFF for -1
        raise MisfitError("an integer must be written in decimal digits")
    if pa.types.is_floating(kind) and (is_infinite := pc.is_inf(parsed)).true_count:
        for cell in cells.filter(is_infinite).unique().to_pylist():
            if "inf" not in cell.lower():
                raise MisfitError(f"{cell:.40} is too large for {kind}")
    return parsed


def _has_letter(cells: Any, letter: bytes) -> bool:
    """In either case. One search through all their bytes is far faster than one for each cell."""
    characters = pa.concat_arrays([cells]).buffers()[2].to_pybytes()
    return letter in characters or letter.upper() in characters
