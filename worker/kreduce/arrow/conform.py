"""An array as another type, with every value as it was.

pyarrow's own "safe" cast is not enough. In silence it rounds floats, drops a timestamp's time of
day and a struct's fields, and overflows some decimals.
"""

from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.nesting import (
    is_list,
    items_of,
    lengths_of,
    make_lists,
    make_structs,
    null_mask,
)
from kreduce.arrow.types import (
    INTEGER_DIGITS,
    is_bytes,
    is_positional,
    is_text,
    plain_layout,
)

_UTC = ("UTC", "Etc/UTC", "+00:00")


def conform(array: Any, dtype: Any) -> Any:
    """Raises MisfitError, which names the field. For a table, pass its `to_struct_array()`.

    A struct's fields go by name. Those that it lacks are null, and only nulls are ever dropped.
    """
    if array.type == dtype:
        return array
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array([conform(chunk, dtype) for chunk in array.chunks], dtype)
    if array.null_count == len(array):
        return pa.nulls(len(array), dtype)
    if (decoded := _decoded(array)) is not array:
        return conform(decoded, dtype)
    if isinstance(dtype, pa.BaseExtensionType):
        return dtype.wrap_array(conform(array, dtype.storage_type))
    if isinstance(dtype, pa.DictionaryType):
        return conform(array, dtype.value_type).dictionary_encode().cast(dtype)
    if isinstance(dtype, pa.StructType):
        return _as_structs(array, dtype)
    if is_list(dtype):
        return _as_lists(array, dtype)
    if array.type.num_fields or pa.types.is_null(dtype):
        raise _other_kind(array, dtype)
    try:
        return _as_scalars(array, dtype)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, ArithmeticError) as error:
        cause = str(error).partition("\n")[0]
        raise MisfitError(f"a value of {array.type} does not fit {dtype} ({cause:.200})") from None


def _decoded(array: Any) -> Any:
    if isinstance(array, pa.DictionaryArray):
        return conform(array.dictionary, plain_layout(array.type)).take(array.indices)
    if isinstance(array, pa.RunEndEncodedArray):
        return pc.run_end_decode(array)
    if pa.types.is_interval(array.type):
        return _as_durations(array)
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _as_durations(intervals: Any) -> Any:
    """Each is two integers of 32 bits, the months and days, and one of 64, the nanoseconds."""

    def part(dtype: Any, at: int) -> Any:
        width, (validity, data) = 128 // dtype.bit_width, intervals.buffers()
        length, offset = len(intervals), intervals.offset
        words = pa.Array.from_buffers(dtype, width * (offset + length), [None, data])
        rows = pa.Array.from_buffers(
            pa.list_(dtype, width), length, [validity], offset=offset, children=[words]
        )
        return pc.list_element(rows, at).cast(pa.int64())

    if pc.any(pc.not_equal(part(pa.int32(), 0), 0)).as_py():
        raise MisfitError("an interval with months has no one length: make it days, or text")
    days = pc.multiply_checked(part(pa.int32(), 1), 86_400 * 10**6).cast(pa.duration("us"))
    return pc.add_checked(days, part(pa.int64(), 1).cast(pa.duration("ns")).cast(days.type))


def _other_kind(array: Any, dtype: Any) -> MisfitError:
    return MisfitError(f"{array.type!s:.60} does not fit {dtype!s:.60}")


def _as_structs(array: Any, dtype: Any) -> Any:
    if isinstance(array.type, pa.StructType):
        present = dict(zip(array.type.names, array.flatten(), strict=True))
        if len(present) < array.type.num_fields:
            raise MisfitError("two columns or fields have one name")
    elif is_list(array.type) and (is_positional(dtype) or not len(items_of(array))):
        present = _by_position(array)
    else:
        raise _other_kind(array, dtype)
    children, nulls = [], {}
    for field in dtype:
        with InField(field.name):
            if field.name in present:
                children.append(conform(present.pop(field.name), field.type))
                continue
            # Shared, or a long table that lacks many columns would take memory for each.
            if (name := str(field.type)) not in nulls:
                nulls[name] = pa.nulls(len(array), field.type)
            children.append(conform(nulls[name], field.type))
    for name, child in present.items():
        if child.null_count < len(child):
            with InField(name):
                raise MisfitError("it is not in the schema")
    return make_structs(dtype, children, len(array), null_mask(array))


def _by_position(lists: Any) -> dict[str, Any]:
    """The lists' items as fields: tuples were taken for lists, until mixed ones showed up."""
    lengths = lengths_of(lists).fill_null(0)
    starts, items = pc.subtract(pc.cumulative_sum(lengths), lengths), items_of(lists)
    return {
        f"_{at + 1}": items.take(pc.if_else(pc.greater(lengths, at), pc.add(starts, at), None))
        for at in range(pc.max(lengths).as_py())
    }


def _as_lists(array: Any, dtype: Any) -> Any:
    item, mask = dtype.field(0).type, null_mask(array)
    if isinstance(array.type, pa.StructType):
        return _structs_as_lists(array, dtype)
    if not is_list(array.type):
        raise _other_kind(array, dtype)
    items = items_of(array)
    if isinstance(array.type, pa.MapType):  # whose key and value go by position
        if is_list(item):
            items = _side_by_side(items, item)
        elif isinstance(item, pa.StructType) and len(item) > 1:
            items = pa.StructArray.from_arrays(items.flatten(), item.names[:2])
    elif isinstance(dtype, pa.MapType) and (is_list(items.type) or is_positional(items.type)):
        pairs = conform(items, pa.struct([("_1", dtype.key_type), ("_2", dtype.item_type)]))
        items = pa.StructArray.from_arrays(pairs.flatten(), item.names)
    return make_lists(dtype, conform(items, item), lengths_of(array), mask)


def _structs_as_lists(array: Any, dtype: Any) -> Any:
    """Makes lists of `{}`, and of tuples that were taken for structs."""
    fields = array.flatten()
    if isinstance(dtype, pa.MapType) and all(field.null_count == len(field) for field in fields):
        array, fields = conform(array, pa.struct([])), []
    # A null at the end may have been a None or a shorter tuple, which a list would tell apart.
    if not is_positional(array.type) or (fields and fields[-1].null_count > array.null_count):
        raise _other_kind(array, dtype)
    return _side_by_side(array, dtype)


def _side_by_side(structs: Any, dtype: Any) -> Any:
    item, rows, width = dtype.field(0).type, structs.drop_null(), structs.type.num_fields
    columns = [pa.nulls(0, item), *(conform(field, item) for field in rows.flatten())]
    order = [at * len(rows) + row for row in range(len(rows)) for at in range(width)]
    items = pa.concat_arrays(columns).take(pa.array(order, pa.int64()))
    return make_lists(dtype, items, pc.if_else(structs.is_valid(), width, 0), null_mask(structs))


def _as_scalars(array: Any, dtype: Any) -> Any:
    source = array.type
    if pa.types.is_float16(source):
        return conform(array.cast(pa.float32()), dtype)
    if is_text(dtype) or is_bytes(dtype):
        return array.cast(dtype)
    if pa.types.is_floating(dtype):
        return _as_floats(array, dtype)
    if pa.types.is_decimal(dtype):
        if pa.types.is_integer(source):
            return conform(array.cast(pa.decimal128(INTEGER_DIGITS, 0)), dtype)
        if not pa.types.is_decimal(source):
            return pa.array(_as_written(array), dtype)
    if is_text(source):
        return array.cast(dtype)
    if pa.types.is_temporal(dtype) and not pa.types.is_temporal(source):  # a count of its unit
        return conform(array, pa.type_for_alias(f"int{dtype.bit_width}")).cast(dtype)
    if pa.types.is_timestamp(source) and pa.types.is_timestamp(dtype):
        _check_zones(source, dtype)
    result = array.cast(dtype)
    if pa.types.is_decimal(source) and pa.types.is_integer(dtype):
        return result  # pyarrow checks this cast, and would refuse the one back
    _check_same(array, result.cast(source), dtype)
    return result


def _check_zones(source: Any, dtype: Any) -> None:
    """Arrow takes a timestamp with no zone for UTC, which would change the time on the clock."""
    if not (source.tz and dtype.tz) and (source.tz or dtype.tz or "UTC") not in _UTC:
        raise MisfitError(f"{source} does not fit {dtype}, since only one has a time zone")


def _as_written(array: Any) -> list[Decimal | None]:
    """Strings as numbers, and floats by their shortest digits."""
    texts = array.cast(pa.large_string()).to_pylist()
    return [None if text is None else Decimal(text) for text in texts]


def _as_floats(array: Any, dtype: Any) -> Any:
    if pa.types.is_floating(array.type):
        result = array.cast(dtype)
        if dtype.bit_width < array.type.bit_width:
            back = result.cast(array.type)
            with suppress(MisfitError):
                _check_same(array, back, dtype)
                return result
            # No float is exactly 0.1. It fits if it still prints as 0.1.
            printed = result.cast(pa.string()).cast(array.type)
            _check_same(array, pc.if_else(pc.equal(array, back), back, printed), dtype)
        return result
    if pa.types.is_decimal(array.type):
        return conform(_large_as_floats(array), dtype)
    try:
        doubles = array.cast(pa.float64())
    except pa.ArrowInvalid:
        if not pa.types.is_integer(array.type):
            raise
        doubles = _large_as_floats(array)
    return conform(doubles, dtype)


def _large_as_floats(array: Any) -> Any:
    """Decimals, and integers past 2**53, by Python's exact comparisons."""
    numbers = _as_written(array)
    floats = [None if number is None else float(number) for number in numbers]
    for number, real in zip(numbers, floats, strict=True):
        if real is None or number == Decimal.from_float(real):
            continue
        if real.is_integer() or number != Decimal(repr(real)):
            raise MisfitError(f"{number} would change as a float")
    return pa.array(floats, pa.float64())


def _check_same(array: Any, back: Any, dtype: Any) -> None:
    changed = pc.not_equal(array, back)
    if pa.types.is_floating(array.type):
        changed = pc.and_not(changed, array.is_nan())
    if changed.true_count:
        example = array.filter(changed)[:1].cast(pa.string())[0]
        raise MisfitError(f"{example} would change as {dtype}")
