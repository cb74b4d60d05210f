"""An object whose keys are data, such as tags or ids, is a map: a struct would be mostly nulls."""

from typing import Any

import pyarrow as pa

from kreduce.arrow.map_items import MapItems
from kreduce.arrow.widening import MOST_FIELDS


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


def _is_wide(objects: list[dict[str, Any]]) -> bool:
    if len(set().union(*objects)) <= MOST_FIELDS:
        return False
    classes = {type(value) for each in objects for value in each.values() if value is not None}
    return len(classes) <= 1 or classes == {int, float}
