"""What stands in a cell for a value. One that Excel would round or misread becomes text."""

import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from kreduce.core.foreign import builtin_scalar
from kreduce.core.nanoseconds import split_nanoseconds
from kreduce.formats.headed import as_cell_text, cannot_write, encoded

MOST_CHARACTERS = 32_767  # in UTF-16
_DIGITS = 15
_FIRST_DAY = date(1900, 3, 1)  # before it, Excel counts a leap day that never was


def cell_of(value: Any) -> Any:
    """None, or a str, bool, int, float, date, datetime, time or timedelta."""
    if type(value) is not str:
        value = builtin_scalar(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else repr(value)
    if isinstance(value, int) and abs(value) < 10**_DIGITS:
        return int(value)
    if isinstance(value, Decimal) and _is_held_exactly(value):
        return float(value)
    if isinstance(value, datetime | time | timedelta):
        plain, nanoseconds = split_nanoseconds(value)
        if not nanoseconds and _is_time_of_excel(plain):
            return plain
    elif isinstance(value, date) and value >= _FIRST_DAY:
        return date(value.year, value.month, value.day)
    return checked_text(as_cell_text(value))


def checked_text(text: str) -> str:
    if not text.isascii():
        encoded(text)
    if len(text) > MOST_CHARACTERS // 2 and len(text.encode("utf-16-le")) > 2 * MOST_CHARACTERS:
        raise cannot_write(
            f"the text {text[:30]!r}... is longer than the {MOST_CHARACTERS:,} characters of a cell"
            " in Excel: shorten it in the job, or write csv or parquet"
        )
    return text


def _is_held_exactly(number: Decimal) -> bool:
    if not number.is_finite() or abs(number) >= 10**_DIGITS:
        return False
    return Decimal(f"{float(number):.{_DIGITS}g}") == number


def _is_time_of_excel(value: datetime | time | timedelta) -> bool:
    """Excel has milliseconds, no zones, and nothing below zero."""
    if isinstance(value, timedelta):
        return 0 <= value.days < 1_000_000 and not value.microseconds % 1000
    is_too_early = isinstance(value, datetime) and value.date() < _FIRST_DAY
    return not (value.tzinfo or value.microsecond % 1000 or is_too_early)
