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


def is_list(kind: Any) -> bool:
    """Of any layout. A map counts: it is a list of structs with a key and a value."""
    return type(kind) in _LISTS


def fields_of(kind: Any) -> list[Any]:
    """A struct's fields, a list's item, or a map's key and value. Other types have none."""
    if isinstance(kind, pa.MapType):
        return [kind.key_field, kind.item_field]
    if is_list(kind):
        return [kind.value_field]
    return list(kind) if isinstance(kind, pa.StructType) else []


def count_fields(kind: Any) -> int:
    """At any depth."""
    return sum(1 + count_fields(field.type) for field in fields_of(kind)) if kind.num_fields else 0


def with_fields(kind: Any, fields: list[Any]) -> Any:
    """The reverse of `fields_of`. A view of lists becomes a large list."""
    if isinstance(kind, pa.StructType):
        return pa.struct(fields)
    if isinstance(kind, pa.MapType):
        return pa.map_(*fields)
    if isinstance(kind, pa.FixedSizeListType):
        return pa.list_(fields[0], kind.list_size)
    return (pa.list_ if isinstance(kind, pa.ListType) else pa.large_list)(fields[0])


def map_fields(kind: Any, change: Callable[[Any], Any]) -> Any:
    """The type, with `change` applied to each type directly inside it."""
    fields = [field.with_type(change(field.type)) for field in fields_of(kind)]
    return with_fields(kind, fields) if fields else kind


def children_of(array: Any) -> list[Any]:
    """The values of each of the `fields_of` its type."""
    if isinstance(array.type, pa.StructType):
        return list(array.flatten())
    items = items_of(array)
    return list(items.flatten()) if isinstance(array.type, pa.MapType) else [items]


def items_of(lists: Any) -> Any:
    """Of all lists or maps, in order."""
    if not pc.sum(lengths_of(lists)).as_py():
        return lists.values[:0]  # pyarrow cannot make an empty array of every type
    return _as_list(lists).flatten()


def lengths_of(lists: Any) -> Any:
    """Null for a null."""
    return _as_list(lists).value_lengths().cast(pa.int64())


def _as_list(array: Any) -> Any:
    """pyarrow's functions on lists take no maps."""
    if not isinstance(array.type, pa.MapType):
        return array
    kind, buffers = pa.list_(array.type.field(0)), array.buffers()[:2]
    return pa.Array.from_buffers(kind, len(array), buffers, -1, array.offset, [array.values])


def null_mask(array: Any) -> Any:
    return array.is_null() if array.null_count else None


def make_structs(kind: Any, children: list[Any], length: int, mask: Any = None) -> Any:
    """`mask` is true for each null. A child is null there too."""
    fields = list(kind)
    if not fields and mask is None:
        mask = pa.nulls(length).is_valid()  # nothing else would tell the length
    for field, child in zip(fields, children, strict=True):
        with InField(field.name):
            _check_nulls(field, child, 0 if mask is None else mask.true_count)
    return pa.StructArray.from_arrays(children, fields=fields, mask=mask)


def make_lists(kind: Any, items: Any, lengths: Any, mask: Any = None) -> Any:
    """Lists or maps. `lengths` is 0 or null where `mask` is true."""
    _check_nulls(kind.field(0), items, 0)
    if isinstance(kind, pa.FixedSizeListType):
        return _make_fixed_lists(kind, items, lengths, mask)
    width = pa.int64() if isinstance(kind, pa.LargeListType | pa.LargeListViewType) else pa.int32()
    lengths = lengths.fill_null(0)
    offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)]).cast(width)
    if isinstance(kind, pa.MapType):
        return pa.MapArray.from_arrays(offsets, *items.flatten(), kind, mask=mask)
    make = _LISTS[type(kind)].from_arrays
    if isinstance(kind, pa.ListViewType | pa.LargeListViewType):
        return make(offsets[:-1], lengths.cast(width), items, kind, mask=mask)
    return make(offsets, items, kind, mask=mask)


def _make_fixed_lists(kind: Any, items: Any, lengths: Any, mask: Any) -> Any:
    size = kind.list_size
    for length in (lengths if mask is None else lengths.filter(pc.invert(mask))).unique():
        if length.as_py() != size:
            raise MisfitError(f"a list of {length} items does not fit {kind}")
    if mask is not None:  # a null takes as much room as a list
        pieces, start, filler = [], 0, pa.nulls(size, items.type)
        for before, row in enumerate(pc.indices_nonzero(mask).to_pylist()):
            pieces += [items[start : (start := (row - before) * size)], filler]
        items = pa.concat_arrays([*pieces, items[start:]])
    return pa.FixedSizeListArray.from_arrays(items, type=kind, mask=mask)


def _check_nulls(field: Any, values: Any, allowed: int) -> None:
    if not field.nullable and values.null_count > allowed:
        raise MisfitError("a value is missing, and its type allows no null")
