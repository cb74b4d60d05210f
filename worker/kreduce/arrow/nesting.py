"""Takes nested types and arrays apart, and puts them together again."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.misfit import InField, MisfitError

_LISTS = {
    pa.ListType: pa.ListArray,
    pa.LargeListType: pa.LargeListArray,
    pa.ListViewType: pa.ListViewArray,
    pa.LargeListViewType: pa.LargeListViewArray,
    pa.FixedSizeListType: pa.FixedSizeListArray,
    pa.MapType: pa.MapArray,
}


def is_list(dtype: Any) -> bool:
    """Whether a type is a list of any layout, or a map, which is a list of structs."""
    return type(dtype) in _LISTS


def fields_of(dtype: Any) -> list[Any]:
    """A struct's fields, a list's item, or a map's key and value. Other types have none."""
    if isinstance(dtype, pa.MapType):
        return [dtype.key_field, dtype.item_field]
    if is_list(dtype):
        return [dtype.value_field]
    return list(dtype) if isinstance(dtype, pa.StructType) else []


def count_fields(dtype: Any) -> int:
    """The number of a type's fields, at any depth."""
    return (
        sum(1 + count_fields(field.type) for field in fields_of(dtype)) if dtype.num_fields else 0
    )


def with_fields(dtype: Any, fields: list[Any]) -> Any:
    """The reverse of `fields_of`. A view of lists becomes a large list."""
    if isinstance(dtype, pa.StructType):
        return pa.struct(fields)
    if isinstance(dtype, pa.MapType):
        return pa.map_(*fields)
    if isinstance(dtype, pa.FixedSizeListType):
        return pa.list_(fields[0], dtype.list_size)
    return (pa.list_ if isinstance(dtype, pa.ListType) else pa.large_list)(fields[0])


def map_fields(dtype: Any, change: Callable[[Any], Any]) -> Any:
    """The type, with `change` applied to each type directly inside it."""
    fields = [field.with_type(change(field.type)) for field in fields_of(dtype)]
    return with_fields(dtype, fields) if fields else dtype


def children_of(array: Any) -> list[Any]:
    """The values of each of the `fields_of` its type."""
    if isinstance(array.type, pa.StructType):
        return list(array.flatten())
    items = items_of(array)
    return list(items.flatten()) if isinstance(array.type, pa.MapType) else [items]


def items_of(lists: Any) -> Any:
    """The items of all lists or maps, in order."""
    if not pc.sum(lengths_of(lists)).as_py():
        return lists.values[:0]  # pyarrow cannot make an empty array of every type
    return _as_list(lists).flatten()


def lengths_of(lists: Any) -> Any:
    """The length of each list or map, and null for a null."""
    return _as_list(lists).value_lengths().cast(pa.int64())


def _as_list(array: Any) -> Any:
    """pyarrow's functions on lists take no maps."""
    if not isinstance(array.type, pa.MapType):
        return array
    dtype, buffers = pa.list_(array.type.field(0)), array.buffers()[:2]
    return pa.Array.from_buffers(dtype, len(array), buffers, -1, array.offset, [array.values])


def null_mask(array: Any) -> Any:
    return array.is_null() if array.null_count else None


def make_structs(dtype: Any, children: list[Any], length: int, mask: Any = None) -> Any:
    """`mask` is true for each null. A child is null there too."""
    fields = list(dtype)
    if not fields and mask is None:
        mask = pa.nulls(length).is_valid()  # nothing else would tell the length
    for field, child in zip(fields, children, strict=True):
        with InField(field.name):
            _check_nulls(field, child, 0 if mask is None else mask.true_count)
    return pa.StructArray.from_arrays(children, fields=fields, mask=mask)


def make_lists(dtype: Any, items: Any, lengths: Any, mask: Any = None) -> Any:
    """Lists or maps. `lengths` is 0 or null where `mask` is true."""
    _check_nulls(dtype.field(0), items, 0)
    if isinstance(dtype, pa.FixedSizeListType):
        return _make_fixed_lists(dtype, items, lengths, mask)
    width = pa.int64() if isinstance(dtype, pa.LargeListType | pa.LargeListViewType) else pa.int32()
    lengths = lengths.fill_null(0)
    offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)]).cast(width)
    if isinstance(dtype, pa.MapType):
        return pa.MapArray.from_arrays(offsets, *items.flatten(), dtype, mask=mask)
    make = _LISTS[type(dtype)].from_arrays
    if isinstance(dtype, pa.ListViewType | pa.LargeListViewType):
        return make(offsets[:-1], lengths.cast(width), items, dtype, mask=mask)
    return make(offsets, items, dtype, mask=mask)


def _make_fixed_lists(dtype: Any, items: Any, lengths: Any, mask: Any) -> Any:
    size = dtype.list_size
    for length in (lengths if mask is None else lengths.filter(pc.invert(mask))).unique():
        if length.as_py() != size:
            raise MisfitError(f"a list of {length} items does not fit {dtype}")
    if mask is not None:  # a null takes as much room as a list
        pieces, start, filler = [], 0, pa.nulls(size, items.type)
        for before, row in enumerate(pc.indices_nonzero(mask).to_pylist()):
            pieces += [items[start : (start := (row - before) * size)], filler]
        items = pa.concat_arrays([*pieces, items[start:]])
    return pa.FixedSizeListArray.from_arrays(items, type=dtype, mask=mask)


def _check_nulls(field: Any, values: Any, allowed: int) -> None:
    if not field.nullable and values.null_count > allowed:
        raise MisfitError("a value is missing, and its type allows no null")
