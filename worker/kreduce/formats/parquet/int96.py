"""The INT96 timestamps of Spark, Hive and Impala: nanoseconds, in any year.

No Arrow type holds both. pyarrow reads them as nanoseconds, which wrap around outside the years
1677 to 2262, or as microseconds, which are cut. Each function here gets both readings.
"""

from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.conform import conform
from kreduce.arrow.nesting import children_of, fields_of, map_fields
from kreduce.arrow.to_python import time_reader, values_of
from kreduce.formats.source import bad_input

_MOST_MICROSECONDS = 2**63 // 1000


def fine_columns(batch: Any, in_microseconds: Any) -> set[str]:
    """The columns that microseconds would cut. A file's first batch decides for all."""
    columns = zip(in_microseconds.schema.names, in_microseconds.columns, strict=True)
    return {name for name, coarse in columns if not _is_whole(batch[name], coarse)}


def exact_batch(batch: Any, in_microseconds: Any, fine: set[str], place: str) -> Any:
    """The batch with nanoseconds in the `fine` columns, and microseconds in the others."""
    for field, coarse in zip(in_microseconds.schema, in_microseconds.columns, strict=True):
        at, problem = batch.schema.get_field_index(field.name), ""
        if field.name not in fine and _is_whole(batch.column(at), coarse):
            batch = batch.set_column(at, field, coarse)
        elif _has_far_dates(coarse):
            problem = (
                "dates outside the years 1677 to 2262, and also nanoseconds or a date too far for "
                "microseconds, so no Arrow type can hold it: use the format rows"
            )
        elif field.name not in fine:
            problem = "nanoseconds, but none in its first rows: declare it as such in `schema`"
        if problem:
            raise bad_input(place, f"the column {field.name!r} has {problem}")
    return batch


def has_exact_batch(batch: Any, in_microseconds: Any) -> bool:
    columns = zip(in_microseconds.schema.names, in_microseconds.columns, strict=True)
    return all(_is_whole(batch[name], coarse) for name, coarse in columns if _has_far_dates(coarse))


def mend_rows(rows: list[dict[str, Any]], batch: Any, in_microseconds: Any) -> None:
    """Replaces the values that have wrapped around in the rows of `batch`."""
    for name, coarse in zip(in_microseconds.schema.names, in_microseconds.columns, strict=True):
        if _has_far_dates(coarse):
            counts = conform(batch[name], _with_counts(batch[name].type))
            both = zip(rows, values_of(coarse), values_of(counts), strict=True)
            for row, coarse_value, count in both:
                row[name] = _joined(coarse_value, count)


def _has_far_dates(array: Any) -> bool:
    if fields_of(array.type):
        return any(map(_has_far_dates, children_of(array)))
    if array.type != pa.timestamp("us"):
        return False
    extremes = pc.min_max(array.cast(pa.int64())).as_py().values()
    return any(abs(count or 0) >= _MOST_MICROSECONDS for count in extremes)


def _is_whole(fine: Any, coarse: Any) -> bool:
    if fields_of(fine.type):
        return all(map(_is_whole, children_of(fine), children_of(coarse)))
    # The unchecked cast wraps around just as the reading did.
    return bool(fine.type == coarse.type or coarse.cast(fine.type, safe=False).equals(fine))


def _with_counts(dtype: Any) -> Any:
    return pa.int64() if dtype == pa.timestamp("ns") else map_fields(dtype, _with_counts)


def _joined(coarse: Any, count: Any) -> Any:
    if isinstance(coarse, datetime) and isinstance(count, int):
        floor = datetime.__sub__(coarse, datetime(1970, 1, 1)) // timedelta(microseconds=1) * 1000
        return time_reader(pa.timestamp("ns"))(floor + (count - floor) % 2**64)
    if isinstance(coarse, dict):
        return dict(zip(coarse, map(_joined, coarse.values(), count.values()), strict=True))
    if isinstance(coarse, list | tuple):
        return type(coarse)(map(_joined, coarse, count))
    return coarse
