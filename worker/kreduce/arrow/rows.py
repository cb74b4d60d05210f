"""Rows that job code yields: each is copied at once, and many become an array of structs."""

import sys
from collections.abc import Iterator, ValuesView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from kreduce.arrow.conform import conform
from kreduce.arrow.from_python import build_structs, columns_of, infer_structs
from kreduce.arrow.map_items import MapItems
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.nesting import count_fields
from kreduce.arrow.types import plain_layout, settle
from kreduce.core import Copier
from kreduce.core.foreign import builtin_scalar, list_of
from kreduce.core.nanoseconds import split_nanoseconds, with_nanoseconds

_CELLS = 1 << 19  # in one array. Rows that each have other fields make far more than they hold.

# Each base type, and how to make one from an instance of a subclass.
_BASES: dict[Any, Any] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes | bytearray | memoryview: lambda value: bytes(memoryview(value)),
    Decimal: Decimal,
    date: lambda value: date(value.year, value.month, value.day),
    UUID: lambda value: UUID(bytes=value.bytes),
    dict: dict,
    tuple: tuple,
    list | set | frozenset | ValuesView: list,
}


class RowCopier(Copier):
    """Copies rows into the classes that `from_python` knows. Raises TypeError for the rest."""

    def __init__(self) -> None:
        super().__init__([bool, Decimal, date, datetime, time, timedelta, UUID])

    def copy_other(self, value: Any, depth: int) -> Any:
        numpy = sys.modules.get("numpy")
        if type(value) is MapItems:
            return MapItems(self.copy(list(value), depth))
        if isinstance(value, pa.Scalar):
            return value
        if numpy and isinstance(value, numpy.ndarray | numpy.generic):
            dtype = value.dtype
            is_number = dtype.kind in "iuf" and dtype.itemsize <= 8 and dtype.isnative
            if is_number and (type(value) is dtype.type or _is_vector(value, numpy)):
                self.size += value.nbytes
                return value.copy()
            if isinstance(value, numpy.ndarray):
                return self.copy(list_of(value), depth)
        if type(builtin := builtin_scalar(value)) is not type(value):
            return self.copy(builtin, depth)
        if isinstance(value, datetime | time | timedelta):
            return with_nanoseconds(*split_nanoseconds(value))
        for base, convert in _BASES.items():
            if isinstance(value, base):
                return self.copy(convert(value), depth)
        raise TypeError(f"no column can hold {value!r:.40}, of the class {type(value).__name__}")


def _is_vector(value: Any, numpy: Any) -> bool:
    return type(value) is numpy.ndarray and value.ndim == 1


def arrays_of(rows: list[dict[Any, Any]], declared: Any = None) -> Iterator[tuple[Any, Any]]:
    """Arrays of structs, each with its draft type. `declared` is the struct that they must be."""
    if len(rows) > 1 and len(rows) * len(set().union(*rows)) > _CELLS:
        return _by_halves(rows, declared)
    columns = columns_of(rows)
    if any(type(name) is not str for name in columns):
        return arrays_of(list(map(_with_text_names, rows)), declared)
    draft = infer_structs(columns) if declared is None else declared
    if len(rows) > 1 and len(rows) * count_fields(draft) > _CELLS:
        return _by_halves(rows, declared)
    if declared is None:
        return iter([(build_structs(columns, settle(draft), len(rows)), draft)])
    return iter([(conform(build_structs(columns, plain_layout(draft), len(rows)), draft), draft)])


def _with_text_names(row: dict[Any, Any]) -> dict[str, Any]:
    named = {str(name): value for name, value in row.items()}
    if len(named) < len(row):
        raise MisfitError("two columns have one name")
    return named


def _by_halves(rows: list[dict[Any, Any]], declared: Any) -> Iterator[tuple[Any, Any]]:
    yield from arrays_of(rows[: len(rows) // 2], declared)
    yield from arrays_of(rows[len(rows) // 2 :], declared)
