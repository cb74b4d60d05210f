"""The Library of `engine="polars"`."""

import operator
from collections.abc import Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import table_of
from kreduce.program.engines import Run
from kreduce.program.engines.conditions import Condition, Logic

_ERRORS = pl.exceptions.PolarsError, pl.exceptions.PanicException
_OPERATORS: dict[str, Any] = {
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "true": lambda column: column,
    "null": pl.Expr.is_null,
    "nan": pl.Expr.is_nan,
}


def prepare(memory: int) -> None:
    """The task process has set Polars' variables already."""


def hidden(names: Sequence[str]) -> list[str]:
    return []


def from_table(table: Any) -> Any:
    try:
        return pl.DataFrame(pl.from_arrow(table, rechunk=False)).lazy()
    except _ERRORS as error:
        raise MisfitError(str(error)) from None


def scan(runs: Sequence[Run], schema: Any, where: Condition | None, names: list[str]) -> Any:
    if any(name == "*" or name.startswith("^") for name in schema.names):
        return None  # Polars would take it for a pattern
    try:
        types, frames = from_table(table_of([], pa.struct(schema))).collect_schema(), []
        for paths, _, rows in runs:
            frame = pl.scan_parquet(paths, glob=False, hive_partitioning=False)
            if frame.select(schema.names).collect_schema() != types:
                return None
            frame = frame if rows is None else frame.slice(rows.start, len(rows))
            frames.append(
                (frame.filter(_expression(where, types)) if where else frame).select(names)
            )
        return pl.concat(frames)
    except (*_ERRORS, OSError, OverflowError, ValueError):
        return None


def count(frame: Any) -> int:
    return int(frame.select(pl.len()).collect(engine="streaming").item())


def _expression(condition: Condition, types: Any) -> Any:
    if isinstance(condition, Logic):
        return _OPERATORS[condition.operator](*(_expression(p, types) for p in condition.parts))
    column, dtype = pl.col(condition.column), types[condition.column]
    values = pl.Series([value.as_py() for value in condition.values], dtype=dtype)
    if condition.operator == "in":
        return column.is_in(values.implode())
    return _OPERATORS[condition.operator](column, *(pl.lit(value, dtype) for value in values))
