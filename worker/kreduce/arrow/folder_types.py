"""The types of the columns that stand in folders' names. Each has a name, such as `date32[day]`."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.declared import as_declared
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import common_type
from kreduce.arrow.types import is_number


def name_of(dtype: Any) -> str:
    if dtype == pa.uuid():
        return "uuid"
    is_kept = is_number(dtype) or dtype in (pa.bool_(), pa.null()) or pa.types.is_temporal(dtype)
    return str(dtype) if is_kept else "string"


@lru_cache
def type_named(name: str) -> Any:
    """Raises ValueError."""
    if found := re.fullmatch(r"decimal(\d+)\((\d+), (-?\d+)\)", name):
        return (pa.decimal256 if found[1] == "256" else pa.decimal128)(int(found[2]), int(found[3]))
    if found := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return pa.timestamp(found[1], found[2])
    return pa.uuid() if name == "uuid" else pa.type_for_alias(name)


def common_name(names: Collection[str]) -> str:
    """That of the type which holds the values of all. Text holds any."""
    with suppress(ValueError):
        return name_of(reduce(common_type, map(type_named, sorted(names))))
    return "string"


@lru_cache(maxsize=4096)
def parse(text: str | None, name: str) -> Any:
    """An array with the one value. Raises ValueError."""
    if name == "uuid":
        return pa.array([text and UUID(text).bytes], pa.uuid())
    return as_declared(pa.array([text], pa.string()), type_named(name))


def comparable_types(texts: Collection[str]) -> list[Any]:
    """The types, besides text, as which all of these values can stand in a `where`."""
    found = []
    for dtype in pa.float64(), pa.date32(), pa.timestamp("us"), pa.bool_():
        with suppress(MisfitError):
            as_comparable(pa.array(texts, pa.string()), dtype)
            found.append(dtype)
    return found


def as_comparable(texts: Any, dtype: Any) -> Any:
    """A month, such as `2025-01`, stands for its first day. Raises MisfitError."""
    if pa.types.is_temporal(dtype):
        texts = pc.replace_substring_regex(texts, r"^(\d{4}-\d\d)$", r"\1-01")
    return as_declared(texts, dtype)
