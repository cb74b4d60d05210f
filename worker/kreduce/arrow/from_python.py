"""Python's values as Arrow's columns: `infer` finds their type, and `build` makes the array.

`pyarrow.array` would turn False into 0.0 and cut a time to fit, so it only ever gets values of one
class, with a type that holds them exactly. The classes here are those that `RowCopier` leaves.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal, localcontext
from functools import reduce
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any
from uuid import UUID

import pyarrow as pa

from kreduce.arrow import types
from kreduce.arrow.conform import conform
from kreduce.arrow.map_items import MapItems
from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.nesting import is_list, make_lists, make_structs
from kreduce.arrow.types import settle, unify
from kreduce.core.nanoseconds import NanoDatetime, NanoTime, NanoTimedelta, split_nanoseconds

_POSITIONS = 1000  # a longer tuple is always a list
_FLOAT_EXACT = 2**53
_TYPES = {
    bool: pa.bool_(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    date: pa.date32(),
    timedelta: pa.duration("us"),
    NanoTimedelta: pa.duration("ns"),
    UUID: pa.uuid(),
}
_ALIKE = {*_TYPES, int, Decimal, list, tuple}  # the class says all that `_sort_of` would
_CLOCKS = (datetime, NanoDatetime, time, NanoTime)


def infer(values: list[Any]) -> Any:
    """The draft type of a column with these values."""
    groups = _groups(values, set(map(type, values)))
    return reduce(unify, (_infer_group(group) for group, _ in groups), pa.null())


def build(values: list[Any], dtype: Any) -> Any:
    """The values as an array of a real type in its `plain_layout`. Raises MisfitError."""
    classes = set(map(type, values))
    if len(present := classes - {NoneType}) == 1 and _is_exact(present.pop(), dtype):
        return _array(values, dtype)
    if isinstance(dtype, pa.BaseExtensionType):
        return conform(build(values, types.plain_layout(dtype.storage_type)), dtype)
    groups = _groups(values, classes)
    arrays = [_build_group(group, dtype) for group, _ in groups]
    if not arrays:
        return pa.nulls(len(values), dtype)
    if len(arrays[0]) == len(values):
        return arrays[0]
    order: list[int | None] = [None] * len(values)
    for at, place in enumerate(chain.from_iterable(places for _, places in groups)):
        order[place] = at
    return pa.concat_arrays(arrays).take(pa.array(order, pa.int64()))


def infer_structs(columns: Mapping[str, list[Any]]) -> Any:
    fields = []
    for name, values in columns.items():
        with InField(name):
            fields.append((name, infer(values)))
    return pa.struct(fields)


def build_structs(columns: Mapping[str, list[Any]], dtype: Any, length: int) -> Any:
    check_names(columns, dtype)
    children = []
    for field in dtype:
        with InField(field.name):
            children.append(build(columns.get(field.name) or [None] * length, field.type))
    return make_structs(dtype, children, length)


def check_names(names: Iterable[Any], dtype: Any) -> None:
    known = set(dtype.names)
    for name in names:
        if name not in known:
            with InField(str(name)):
                raise MisfitError("it is not in the schema")


def columns_of(rows: list[dict[Any, Any]]) -> dict[Any, list[Any]]:
    """Each name with its value in every row."""
    if sum(map(len, rows)) == len(rows) * len(rows[0]):
        with suppress(KeyError):
            return {name: list(map(itemgetter(name), rows)) for name in rows[0]}
    names = dict.fromkeys(chain.from_iterable(rows))
    return {name: [row.get(name) for row in rows] for name in names}


def _groups(values: list[Any], classes: set[type]) -> list[tuple[list[Any], Iterable[int]]]:
    """The values of each sort but None, with their places."""
    present = classes - {NoneType}
    if len(present) == 1:
        group = values if present == classes else [v for v in values if v is not None]
        if present <= _ALIKE or (present == {dict} and _are_names(set().union(*group))):
            return [(group, (at for at, value in enumerate(values) if value is not None))]
    places = defaultdict(list)
    for place, value in enumerate(values):
        if value is not None:
            places[type(value) if type(value) in _ALIKE else _sort_of(value)].append(place)
    return [([values[place] for place in group], group) for group in places.values()]


def _are_names(keys: Iterable[Any]) -> bool:
    return set(map(type, keys)) <= {str}


def _sort_of(value: Any) -> object:
    """A key that is equal for values that can be converted together."""
    dtype = type(value)
    if dtype is dict:
        return dtype, _are_names(value)
    if dtype is MapItems:
        return dtype, all(type(item) is tuple and len(item) == 2 for item in value)
    if dtype in _CLOCKS:
        return dtype, value.tzinfo if value.tzinfo.__hash__ else id(value.tzinfo)
    return dtype, value.type if isinstance(value, pa.Scalar) else value.dtype


def _infer_group(values: list[Any]) -> Any:
    first = values[0]
    dtype = type(first)
    if dtype in _TYPES:
        return _TYPES[dtype]
    if dtype is int:
        largest = max(max(values), ~min(values))
        digits = max(Decimal(largest + 1).adjusted() + 1, types.INTEGER_DIGITS)
        return pa.int64() if largest < 2**63 else types.decimal_draft(digits, 0)
    if dtype is Decimal:
        return _infer_decimals(values)
    if dtype in _CLOCKS:
        return _infer_clock(first)
    if dtype is tuple and max(map(len, values)) <= _POSITIONS:
        return _infer_tuples(values)
    if _sort_of_container(first) == (dict, True):
        return _infer_dicts(values)
    if dtype is dict or _sort_of_container(first) == (MapItems, True):
        pairs = _items(values)
        return types.map_draft(*(infer([pair[half] for pair in pairs]) for half in (0, 1)))
    if isinstance(first, list | tuple):
        return pa.list_(infer(_items(values)))
    if isinstance(first, pa.Scalar):
        return first.type
    number = pa.from_numpy_dtype(first.dtype)
    return pa.list_(number) if first.ndim else number


def _sort_of_container(value: Any) -> object:
    return _sort_of(value) if type(value) in (dict, MapItems) else None


def _items(containers: list[Any]) -> list[Any]:
    is_dict = type(containers[0]) is dict
    return list(chain.from_iterable(map(dict.items, containers) if is_dict else containers))


def _infer_decimals(values: list[Decimal]) -> Any:
    # A sum has as many places as the longest of its terms, and is far quicker than asking each.
    with localcontext(Context(prec=200, traps=[])):
        exponent = sum(values, Decimal()).as_tuple().exponent
    if not isinstance(exponent, int):
        raise MisfitError("a Decimal is not a finite number")
    return types.decimal_draft(max(map(Decimal.adjusted, values)) + 1, -exponent)


def _infer_clock(value: datetime | time) -> Any:
    unit = "ns" if isinstance(value, NanoDatetime | NanoTime) else "us"
    if isinstance(value, time):
        if value.tzinfo:
            raise MisfitError(f"the time {value} has a zone, which a column of times cannot hold")
        return pa.time64(unit)
    if value.tzinfo is None:
        return pa.timestamp(unit)
    try:
        zone = pa.lib.tzinfo_to_string(value.tzinfo)
        pa.lib.string_to_tzinfo(zone)
    except (ValueError, TypeError, KeyError):  # a zone that Arrow has no name for
        zone = "UTC"
    return pa.timestamp(unit, zone)


def _infer_tuples(tuples: list[tuple[Any, ...]]) -> Any:
    positions: list[Any] = []
    exact = False
    while tuples := [each for each in tuples if len(each) > len(positions)]:
        items = list(map(itemgetter(len(positions)), tuples))
        with InField(f"_{len(positions) + 1}"):
            positions.append(infer(items))
        exact = exact or any(
            type(item) is Decimal or (type(item) is int and abs(item) > _FLOAT_EXACT)
            for item in items
        )
    return types.tuple_draft(positions, exact)


def _infer_dicts(dicts: list[dict[str, Any]]) -> Any:
    if len(set().union(*dicts)) * len(dicts) <= 4 * sum(map(len, dicts)):
        return infer_structs(columns_of(dicts))
    columns = defaultdict(list)  # with no None for each missing field, which would be most
    for name, value in _items(dicts):
        columns[name].append(value)
    return infer_structs(columns)


def _is_exact(kind_in_python: type, dtype: Any) -> bool:
    """Whether pyarrow itself either keeps these values or raises."""
    if kind_in_python in (int, Decimal):
        return bool(
            pa.types.is_decimal(dtype) or (kind_in_python is int and pa.types.is_integer(dtype))
        )
    return kind_in_python is not NanoTimedelta and _TYPES.get(kind_in_python) == dtype


def _array(values: list[Any], dtype: Any) -> Any:
    try:
        array = pa.array(values, dtype)
    except (pa.ArrowInvalid, OverflowError, UnicodeEncodeError) as error:
        raise MisfitError(f"a value does not fit {dtype} ({error!s:.200})") from None
    if isinstance(array, pa.ChunkedArray):
        raise MisfitError("one row has more than 2 GiB of strings")
    return array


def _build_group(values: list[Any], dtype: Any) -> Any:
    first = values[0]
    if _is_exact(type(first), dtype):
        return _array(values, dtype)
    if isinstance(first, dict | list | tuple):
        return _build_containers(values, dtype)
    own = settle(_infer_group(values))
    if type(first) is int and own.id != pa.int64().id:
        values = list(map(Decimal, values))
    if not (isinstance(first, pa.Scalar) or _may_become(own, dtype)):
        raise _other_kind(first, dtype)
    if type(first) in (NanoDatetime, NanoTime, NanoTimedelta):
        return conform(_build_nanoseconds(values, own), dtype)
    return conform(_array(values, own), dtype)


def _may_become(own: Any, dtype: Any) -> bool:
    """A declared type may ask for another width or unit, but not for another kind of thing."""
    if types.is_number(own):
        return bool(types.is_number(dtype) or pa.types.is_temporal(dtype))
    if types.is_text(own) or types.is_bytes(own) or own == pa.uuid():
        return types.is_text(dtype) or types.is_bytes(dtype)
    dtypes = pa.types.is_date, pa.types.is_time, pa.types.is_timestamp, pa.types.is_duration
    return is_list(own) or any(is_kind(own) and is_kind(dtype) for is_kind in dtypes)


def _other_kind(value: Any, dtype: Any) -> MisfitError:
    return MisfitError(f"{value!r:.40} does not fit {dtype!s:.60}")


def _build_nanoseconds(values: list[Any], dtype: Any) -> Any:
    coarse = [split_nanoseconds(value)[0] for value in values]
    microseconds = _array(coarse, _infer_group(coarse)).cast(pa.int64()).to_pylist()
    counts = [n * 1000 + value.nanosecond for n, value in zip(microseconds, values, strict=True)]
    if max(max(counts), ~min(counts)) >= 2**63:
        raise MisfitError("nanoseconds reach only 292 years, for timestamps from 1677 to 2262")
    return pa.array(counts, pa.int64()).cast(dtype)


def _build_containers(values: list[Any], dtype: Any) -> Any:
    first = values[0]
    if isinstance(dtype, pa.StructType):
        return _build_records(values, dtype)
    is_record = _sort_of_container(first) == (dict, True)
    if not (isinstance(dtype, pa.MapType) if is_record else is_list(dtype)):
        raise _other_kind(first, dtype)
    items = build(_items(values), dtype.field(0).type)
    return make_lists(dtype, items, pa.array(map(len, values), pa.int64()))


def _build_records(values: list[Any], dtype: Any) -> Any:
    names, positional = dtype.names, types.is_positional(dtype)
    if type(values[0]) is tuple:
        for value in values:
            if len(value) > len(names) or (len(value) < len(names) and not positional):
                raise _other_kind(value, dtype)
        values = [dict(zip(names, value, strict=False)) for value in values]
    elif type(values[0]) is not dict:  # lists of (name, value)
        for value in values:
            if not all(type(pair) is tuple for pair in value) or len(dict(value)) < len(value):
                raise _other_kind(value, dtype)
        values = list(map(dict, values))
    return build_structs(columns_of(values), dtype, len(values))
