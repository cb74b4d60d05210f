"""Spark before version 3, and later ones in their LEGACY mode, count old dates as Julian ones."""

from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.nesting import children_of, fields_of

_EPOCH = date(1970, 1, 1).toordinal()
_FIRST_GREGORIAN = date(1582, 10, 15).toordinal() - _EPOCH
# Before 1900 Java's two calendars also differ in their time zones. This leaves a day's room for
# the midnight of 1 January 1900, which many tables have for "unknown".
_FIRST_SURE_SECOND = (date(1899, 12, 31).toordinal() - _EPOCH) * 86_400
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_used(notes: dict[bytes, bytes], is_int96: bool) -> bool:
    """`notes` are those of the file's footer."""
    version = notes.get(b"org.apache.spark.version", b"")
    mark = b"org.apache.spark.legacyINT96" if is_int96 else b"org.apache.spark.legacyDateTime"
    return mark in notes or version.startswith((b"2.", b"3.0.") if is_int96 else b"2.")


def as_gregorian(array: Any) -> Any:
    """The dates that Spark reads. Raises MisfitError for those that only Spark can tell."""
    if array.type == pa.date32() and _is_too_old(array):
        days = array.cast(pa.int32())
        distinct = days.unique().drop_null()
        moved = pa.array(map(_same_date, distinct.to_pylist()), pa.int32())
        return moved.take(pc.index_in(days, distinct)).cast(pa.date32())
    if _is_too_old(array):
        raise MisfitError(
            "Spark stored a time before 1900, or a nested date, in its old calendar: write it again"
            " with Spark's rebase modes set to CORRECTED"
        )
    return array


def _is_too_old(array: Any) -> bool:
    if fields_of(array.type):
        return any(map(_is_too_old, children_of(array)))
    if array.type == pa.date32():
        return bool((pc.min(array.cast(pa.int32())).as_py() or 0) < _FIRST_GREGORIAN)
    if pa.types.is_timestamp(array.type):
        least = pc.min(array.cast(pa.int64())).as_py() or 0
        return bool(least < _FIRST_SURE_SECOND * _PER_SECOND[array.type.unit])
    return False


def _same_date(day: int) -> int:
    """The day that has the name in our calendar which `day` has in the Julian one."""
    if day >= _FIRST_GREGORIAN:
        return day
    # From 1 March of the year 0, so that a leap day ends a year. A Julian 29 February that our
    # calendar lacks becomes 1 March, as in Spark.
    year = (4 * (day + 719_470) + 3) // 1461
    return day + 2 - year // 100 + year // 400
