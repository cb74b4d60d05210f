"""Merges the schemas that a survey finds, of which a later one may have more or wider columns."""

from contextlib import suppress
from functools import reduce
from typing import Any

import pyarrow as pa

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import common_type

MOST_FIELDS = 1000  # of a nested struct. One with more becomes a map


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
