"""Arrow's columns as Python's values.

They equal those of `to_pylist`, but nanoseconds are kept and maps are marked. Dates, timestamps
and decimals also take a way that is several times as fast.
"""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache, lru_cache
from itertools import islice, repeat
from typing import Any

import pyarrow as pa

from kreduce.arrow.carried import python_values
from kreduce.arrow.map_items import MapItems
from kreduce.arrow.nesting import children_of, fields_of, is_list, lengths_of
from kreduce.core.nanoseconds import with_nanoseconds

_EPOCH = datetime(1970, 1, 1)
_EPOCH_DAY = _EPOCH.toordinal()
_MICROSECONDS = {"s": 1_000_000, "ms": 1000, "us": 1}
_DAY = 86_400 * 10**9


def rows_of(batch: Any) -> list[dict[str, Any]]:
    """The rows as dicts. Raises ValueError or OverflowError if Python has no form for a value."""
    if isinstance(batch, pa.Table):
        return [row for each in batch.to_batches() for row in rows_of(each)]
    return _dicts(list(batch.schema), batch.columns, len(batch))


def values_of(array: Any) -> list[Any]:
    dtype = array.type
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in values_of(chunk)]
    if isinstance(dtype, pa.FixedShapeTensorType | pa.OpaqueType):
        return _without_extension(array)
    if isinstance(dtype, pa.StructType):
        return _with_nulls(_dicts(list(dtype), array.flatten(), len(array)), array)
    if is_list(dtype):
        return _lists(array)
    if isinstance(dtype, pa.DictionaryType) and not pa.types.is_string_view(dtype.value_type):
        return values_of(array.dictionary_decode())
    if pa.types.is_decimal(dtype):
        return [None if text is None else Decimal(text) for text in _as(array, pa.string())]
    if pa.types.is_date32(dtype):
        return list(map(_date, _as(array, pa.int32())))
    if isinstance(dtype, pa.TimestampType | pa.DurationType | pa.Time64Type):
        convert = time_reader(dtype)
        return [None if count is None else convert(count) for count in _as(array, pa.int64())]
    return list(array.to_pylist())


def _without_extension(array: Any) -> list[Any]:
    if isinstance(array.type, pa.OpaqueType):
        raise pa.ArrowInvalid(
            f"only {array.type.vendor_name} knows the type {array.type.type_name}"
        )
    return [each.to_numpy().tolist() if each.is_valid else None for each in array]


def time_reader(dtype: Any) -> Callable[[int], Any]:
    """Makes a timestamp, duration or time from a count of its unit."""
    zone = pa.lib.string_to_tzinfo(dtype.tz) if getattr(dtype, "tz", None) else None
    zero = timedelta() if isinstance(dtype, pa.DurationType) else _EPOCH.replace(tzinfo=zone)
    is_time, unit = isinstance(dtype, pa.Time64Type), _MICROSECONDS.get(dtype.unit, 1)

    def coarse(count: int) -> Any:
        value: Any = zero + timedelta(0, 0, count * unit)
        return zone.fromutc(value) if zone else value.time() if is_time else value

    def fine(count: int) -> Any:
        return with_nanoseconds(coarse(count // 1000), count % 1000)

    def with_pandas(count: int) -> Any:
        if abs(count) >= 2**63 - (_DAY if zone else 0):  # pandas' limit, also on the local time
            return fine(count)
        return pandas.Timestamp(count, tz=zone) if zero else pandas.Timedelta(count)

    if dtype.unit != "ns":
        return coarse
    pandas: Any = None if is_time else _pandas()
    return with_pandas if pandas else fine


@lru_cache(maxsize=8192)  # a table's dates repeat
def _date(days: int | None) -> date | None:
    return None if days is None else date.fromordinal(days + _EPOCH_DAY)


@cache
def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        return None
    return pandas


def _as(array: Any, dtype: Any) -> list[Any]:
    return list(array.cast(dtype).to_pylist())


def _values_in(field: Any, array: Any) -> list[Any]:
    array = python_values(field, array)
    try:
        return values_of(array)
    except (OverflowError, pa.ArrowInvalid) as error:
        raise ValueError(f"the column {field.name!r}: {error}") from None


def _dicts(fields: list[Any], columns: list[Any], length: int) -> list[dict[str, Any]]:
    names = [field.name for field in fields]
    if len(set(names)) < len(names):
        raise ValueError("two fields have one name")
    rows = zip(*map(_values_in, fields, columns), strict=True) if columns else repeat((), length)
    return list(map(dict, map(zip, repeat(names), rows)))


def _lists(array: Any) -> list[Any]:
    children = map(_values_in, fields_of(array.type), children_of(array))
    is_map = isinstance(array.type, pa.MapType)
    items = zip(*children, strict=True) if is_map else iter(next(children))
    make = MapItems if is_map else list
    lengths = lengths_of(array).to_pylist()
    return [None if length is None else make(islice(items, length)) for length in lengths]


def _with_nulls(values: list[Any], array: Any) -> list[Any]:
    if not array.null_count:
        return values
    return [
        v if valid else None for v, valid in zip(values, array.is_valid().to_pylist(), strict=True)
    ]
