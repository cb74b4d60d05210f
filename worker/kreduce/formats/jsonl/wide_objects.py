"""An object whose keys are data, such as tags or ids, is a map: a struct would be mostly nulls."""

from contextlib import suppress
from functools import reduce
from typing import Any

import pyarrow as pa

from kreduce.arrow.map_items import MapItems
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import common_type

MOST_FIELDS = 1000


def make_maps(objects: list[dict[str, Any]], known: Any) -> None:
    """Changes those values of the objects that are wide, or that are maps in the `known` struct."""
    types = {field.name: field.type for field in known} if isinstance(known, pa.StructType) else {}
    holders: dict[str, list[dict[str, Any]]] = {}
    for each in objects:
        for name, value in each.items() if dict in map(type, each.values()) else ():
            if type(value) is dict:
                holders.setdefault(name, []).append(each)
    for name, own in holders.items():
        inner = [each[name] for each in own]
        if isinstance(types.get(name), pa.MapType) or _is_wide(inner):
            for each in own:
                each[name] = MapItems(each[name].items())
        else:
            make_maps(inner, types.get(name))


def widened(known: Any, found: Any) -> Any:
    """The struct that holds both. Where none does, `known` stays, and those rows are bad ones."""
    types = {field.name: field for field in known}
    for field in found:
        own = types.setdefault(field.name, field)
        if own.type == field.type:
            continue
        with suppress(MisfitError):
            types[field.name] = own.with_type(_common(own.type, field.type))
    return pa.struct(list(types.values()))


def _common(one: Any, other: Any) -> Any:
    if isinstance(one, pa.StructType) and isinstance(other, pa.StructType):
        dtype = widened(one, other)
        with suppress(MisfitError):
            return _as_map(dtype) if len(dtype) > MOST_FIELDS else dtype
        return dtype
    if isinstance(one, pa.MapType) or isinstance(other, pa.MapType):
        return common_type(_as_map(one), _as_map(other))
    return common_type(one, other)


def _as_map(dtype: Any) -> Any:
    if not isinstance(dtype, pa.StructType):
        return dtype
    return pa.map_(pa.string(), reduce(common_type, {field.type for field in dtype}, pa.null()))


def _is_wide(objects: list[dict[str, Any]]) -> bool:
    if len(set().union(*objects)) <= MOST_FIELDS:
        return False
    classes = {type(value) for each in objects for value in each.values() if value is not None}
    return len(classes) <= 1 or classes == {int, float}
