"""Which type holds the values of several: of the rows of a part, and of the parts of an output.

`unify` gives the same result however its inputs are grouped, so no type depends on the split.

Some choices can be made only when all values are known. Until then the type is a *draft*, which
has opaque Arrow types in those places, and `settle` makes it a real type:

| in a draft | holds | settles as |
| --- | --- | --- |
| tuple | each position's type | a list if those unify, or else a struct `_1`, `_2`, ... |
| exact tuple | the same, with a number that a float might round | never a list of floats |
| decimal | the digits that Python's decimals need | precision 38, or 76 |
| whole microseconds | timestamps in nanoseconds that would fit a coarser unit | nanoseconds |
| guess | the type of a column that has only nulls, which gives way to any other | that type |
| unknown | the key of maps that are all empty | a string |

Real types always unify to a real type.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from typing import Any

import pyarrow as pa

from kreduce.arrow import carried
from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.nesting import children_of, fields_of, is_list, map_fields, with_fields

INTEGER_DIGITS = 20  # of any 64-bit integer
_UNITS = ["s", "ms", "us", "ns"]
_TUPLE, _EXACT_TUPLE, _DECIMAL, _WHOLE = "tuple", "exact tuple", "decimal", "whole microseconds"
_GUESS = "guess"
_STRINGS = {pa.string().id, pa.large_string().id, pa.string_view().id}
_BINARIES = {pa.binary().id, pa.large_binary().id, pa.binary_view().id, pa.binary(1).id}
_NUMBERS = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
_SMALL = {pa.string().id, pa.binary().id, pa.binary(1).id}


def _drafted(name: str, dtype: Any) -> Any:
    return pa.opaque(dtype, name, "kreduce")


def _draft_name(dtype: Any) -> str:
    is_draft = isinstance(dtype, pa.OpaqueType) and dtype.vendor_name == "kreduce"
    return dtype.type_name if is_draft else ""


_UNKNOWN = _drafted("unknown", pa.string())


def tuple_draft(positions: Iterable[Any], exact: bool) -> Any:
    fields = [(f"_{number}", dtype) for number, dtype in enumerate(positions, 1)]
    return _drafted(_EXACT_TUPLE if exact else _TUPLE, pa.struct(fields))


def map_draft(key: Any, value: Any) -> Any:
    return pa.map_(_UNKNOWN if pa.types.is_null(key) else key, value)


def decimal_draft(digits: int, scale: int) -> Any:
    """`digits` are before the point, and `scale` after it."""
    return _drafted(_DECIMAL, _decimal(digits, scale))


def draft_of_rows(rows: Any) -> Any:
    """The draft of an array of structs. pandas takes a column of only nulls for floats."""
    columns = zip(rows.type, rows.flatten(), strict=True)
    return pa.struct(
        field.with_type(_drafted(_GUESS, field.type) if _is_guess(column) else draft_of(column))
        for field, column in columns
    )


def _is_guess(column: Any) -> bool:
    is_plain = not isinstance(column.type, pa.BaseExtensionType) and column.type != pa.null()
    return bool(is_plain and column.null_count == len(column) > 0)


def draft_of(array: Any) -> Any:
    """An array's type, noting where its timestamps could join dates too far for nanoseconds."""
    dtype = array.type
    if pa.types.is_timestamp(dtype) and dtype.unit == "ns":
        with suppress(pa.ArrowInvalid):
            array.cast(pa.timestamp("us", dtype.tz))
            return _drafted(_WHOLE, dtype)
    elif dtype.num_fields and "timestamp[ns" in str(dtype) and (fields := fields_of(dtype)):
        drafts = map(draft_of, children_of(array))
        return with_fields(dtype, list(map(pa.Field.with_type, fields, drafts)))
    return dtype


def settle(draft: Any) -> Any:
    name = _draft_name(draft)
    if not name:
        return map_fields(draft, settle)
    dtype = draft.storage_type
    if name == _DECIMAL:
        return _decimal((38 if dtype.precision <= 38 else 76) - dtype.scale, dtype.scale)
    if name in (_TUPLE, _EXACT_TUPLE):
        with suppress(MisfitError):
            kind_of_list = _tuple_as_list(draft)
            if name == _TUPLE or not pa.types.is_floating(kind_of_list.value_type):
                return settle(kind_of_list)
    return settle(dtype)


def is_positional(dtype: Any) -> bool:
    """Whether this is the struct that tuples settle as."""
    return isinstance(dtype, pa.StructType) and all(
        field.name == f"_{number}" for number, field in enumerate(dtype, 1)
    )


def is_text(dtype: Any) -> bool:
    return dtype.id in _STRINGS


def is_bytes(dtype: Any) -> bool:
    return dtype.id in _BINARIES


def is_number(dtype: Any) -> bool:
    return any(check(dtype) for check in _NUMBERS)


def plain_layout(dtype: Any) -> Any:
    """The type without dictionaries, runs, views and intervals, on which much of pyarrow fails."""
    if isinstance(dtype, pa.DictionaryType | pa.RunEndEncodedType):
        return plain_layout(dtype.value_type)
    if pa.types.is_string_view(dtype):
        return pa.large_string()
    if pa.types.is_binary_view(dtype):
        return pa.large_binary()
    if pa.types.is_interval(dtype):  # as DuckDB gives for a difference of times
        return pa.duration("us")
    return map_fields(dtype, plain_layout)


def unify(one: Any, other: Any) -> Any:
    """The type for the values of both. Raises MisfitError if there is none.

    Some values may still not fit it, such as 2**60 + 1 among floats: `conform` tells.
    """
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one) or one == _UNKNOWN:
        return other
    if _GUESS in (_draft_name(one), _draft_name(other)):
        return one if _draft_name(other) == _GUESS else other
    if other == _UNKNOWN:
        return one
    for first, second in (one, other), (other, one):
        if isinstance(first, pa.DictionaryType | pa.RunEndEncodedType):
            return unify(first.value_type, second) if first is one else unify(one, first.value_type)
    for rule in carried.unify_categories, _structs, _lists, _numbers, _strings, _times:
        if (dtype := rule(one, other)) is not None:
            return dtype
    raise MisfitError(f"it holds both {_describe(one)} and {_describe(other)}")


def _describe(dtype: Any) -> str:
    if carried.is_carried(dtype):
        return f"{carried.describe(dtype):.60}"
    return _draft_name(dtype).removeprefix("exact ").replace(_WHOLE, "") or f"{settle(dtype)!s:.60}"


def _field(one: Any, other: Any) -> Any:
    return pa.field(one.name, unify(one.type, other.type), one.nullable or other.nullable)


def _structs(one: Any, other: Any) -> Any:
    names = {_draft_name(one), _draft_name(other)}
    if names <= {_TUPLE, _EXACT_TUPLE}:
        return tuple_draft(
            (field.type for field in _structs(one.storage_type, other.storage_type)),
            exact=_EXACT_TUPLE in names,
        )
    if not (isinstance(one, pa.StructType) and isinstance(other, pa.StructType)):
        return None
    fields, rest = [], {field.name: field for field in other}
    for field in one:
        twin = rest.pop(field.name, None)
        with InField(field.name):
            fields.append(field.with_nullable(True) if twin is None else _field(field, twin))
    return pa.struct(fields + [field.with_nullable(True) for field in rest.values()])


def _tuple_as_list(dtype: Any) -> Any:
    if _draft_name(dtype) not in (_TUPLE, _EXACT_TUPLE):
        return dtype
    return pa.list_(reduce(unify, (field.type for field in dtype.storage_type), pa.null()))


def _lists(one: Any, other: Any) -> Any:
    for a_map, rest in (one, other), (other, one):
        if isinstance(a_map, pa.MapType) and rest in (pa.struct([]), pa.list_(pa.null())):
            return a_map  # `{}` and `[]` are both empty maps
    if not (is_list(one) or is_list(other)):
        return None
    one, other = _tuple_as_list(one), _tuple_as_list(other)
    if not (is_list(one) and is_list(other)):
        return None
    if isinstance(one, pa.MapType) and isinstance(other, pa.MapType):
        return pa.map_(*map(_field, fields_of(one), fields_of(other)))
    item = _field(_item_field(one), _item_field(other))
    if isinstance(one, pa.FixedSizeListType) and one.list_size == getattr(other, "list_size", -1):
        return pa.list_(item, one.list_size)
    small = {type(one), type(other)} <= {pa.ListType, pa.FixedSizeListType, pa.MapType}
    return pa.list_(item) if small else pa.large_list(item)


def _item_field(dtype: Any) -> Any:
    """A map beside lists is a list of pairs, as job code saw it."""
    if not isinstance(dtype, pa.MapType):
        return dtype.value_field
    if dtype.key_type == _UNKNOWN:
        return pa.field("item", pa.null())
    return pa.field("item", tuple_draft([dtype.key_type, dtype.item_type], exact=True))


def _numbers(one: Any, other: Any) -> Any:
    dtypes = [k.storage_type if _draft_name(k) == _DECIMAL else k for k in (one, other)]
    if not all(map(is_number, dtypes)):
        return None
    scale = max(getattr(dtype, "scale", 0) for dtype in dtypes)
    if all(map(pa.types.is_floating, dtypes)):
        return max(dtypes, key=lambda dtype: dtype.bit_width)
    if any(map(pa.types.is_floating, dtypes)):
        return pa.float64() if scale <= 0 else None
    if all(map(pa.types.is_integer, dtypes)):
        if all(map(pa.types.is_unsigned_integer, dtypes)):
            return max(dtypes, key=lambda dtype: dtype.bit_width)
        bits = max(dtype.bit_width * (1 + pa.types.is_unsigned_integer(dtype)) for dtype in dtypes)
        if bits <= 64:
            return pa.type_for_alias(f"int{bits}")
    digits = max(
        k.precision - k.scale if pa.types.is_decimal(k) else INTEGER_DIGITS for k in dtypes
    )
    return (_decimal if dtypes == [one, other] else decimal_draft)(digits, scale)


def _decimal(digits: int, scale: int) -> Any:
    scale = max(scale, 0)
    if scale > 76:
        raise MisfitError("a decimal has more than 76 digits")
    precision = min(max(digits + scale, scale, 1), 76)
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def _strings(one: Any, other: Any) -> Any:
    ids = {(k.storage_type if isinstance(k, pa.JsonType) else k).id for k in (one, other)}
    if ids <= _STRINGS:
        return pa.string() if ids <= _SMALL else pa.large_string()
    if ids <= _BINARIES:
        return pa.binary() if ids <= _SMALL else pa.large_binary()
    return None


def _times(one: Any, other: Any) -> Any:
    whole = [_draft_name(dtype) == _WHOLE for dtype in (one, other)]
    dtypes = [
        pa.timestamp("us", k.storage_type.tz) if _draft_name(k) == _WHOLE else k
        for k in (one, other)
    ]
    if all(map(pa.types.is_date, dtypes)):
        return pa.date64()
    if not all(hasattr(dtype, "unit") for dtype in dtypes):
        return None
    finest = max(dtypes, key=lambda dtype: _UNITS.index(dtype.unit))
    if all(map(pa.types.is_time, dtypes)) or all(map(pa.types.is_duration, dtypes)):
        return finest
    if not all(map(pa.types.is_timestamp, dtypes)):
        return None
    zones = {dtype.tz for dtype in dtypes}
    if len(zones) > 1 and None in zones:
        raise MisfitError("some datetimes have a time zone, and some have none")
    zone = zones.pop() if len(zones) == 1 else "UTC"
    if all(whole):
        return _drafted(_WHOLE, pa.timestamp("ns", zone))
    return pa.timestamp(finest.unit, zone)
