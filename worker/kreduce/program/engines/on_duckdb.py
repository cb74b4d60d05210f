"""The Library of `engine="duckdb"`. Its relations belong to the default connection."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import table_of
from kreduce.program.engines import Run
from kreduce.program.engines.conditions import Condition, Logic
from kreduce.program.open_results import set_results_aside

_LEAST_MEMORY = 128 << 20
_ROW = "file_row_number"
# Without `can_have_nan` it rules row groups out by their greatest number, which leaves NaN out.
_OPTIONS = "hive_partitioning = false, can_have_nan = true"
_TESTS = {"true": "{}", "null": "{} is null", "nan": "isnan({})", "in": "{} in ({})"}

# By the files' layout and the planned schema. To find it out takes a few ms, in each task.
_agrees: dict[tuple[str, Any], bool] = {}


@cache
def prepare(memory: int) -> None:
    connection = _connection()
    settings = """select current_setting('autoinstall_known_extensions'),
        parse_formatted_bytes(current_setting('memory_limit'))"""
    [(may_download, limit)] = connection.sql(settings).fetchall()
    if may_download:  # extensions that are installed still load by themselves
        connection.execute("set autoinstall_known_extensions = false")
    # Unless job code has chosen, it takes 80% of the process's memory. That leaves too little for
    # the tables that go in and come out.
    if math.isclose(limit, 0.8 * memory, rel_tol=0.06) and limit > _LEAST_MEMORY:
        connection.execute(f"set memory_limit = '{max(memory // 2, _LEAST_MEMORY)}B'")


def hidden(names: Sequence[str]) -> list[str]:
    query = """select table_name from duckdb_tables() union all
        select view_name from duckdb_views() where not internal"""
    known = {name.lower() for (name,) in _connection().sql(query).fetchall()}
    return [name for name in names if name.lower() in known]


def from_table(table: Any) -> Any:
    try:
        return _connection().from_arrow(table)
    except (duckdb.NotImplementedException, duckdb.InvalidInputException) as error:
        raise MisfitError(str(error)) from None


def scan(runs: Sequence[Run], schema: Any, where: Condition | None, names: list[str]) -> Any:
    connection, queries = _connection(), []
    try:
        for paths, layout, rows in runs:
            files = f"read_parquet([{', '.join(map(_text, paths))}], {_OPTIONS})"
            if (layout, schema) not in _agrees:
                _agrees[layout, schema] = _has_types_of(connection.sql(f"from {files}"), schema)
            if not _agrees[layout, schema]:
                return None
            tests = [_sql(where)] if where else []
            tests += [f"{_ROW} between {rows[0]} and {rows[-1]}"] if rows else []
            columns, condition = ", ".join(map(_name, names)), " and ".join(tests) or "true"
            queries.append(f"select {columns} from {files} where {condition}")
        return connection.sql(" union all ".join(queries))
    except duckdb.Error:
        return None


def count(frame: Any) -> int:
    return int(frame.aggregate("count(*)").fetchall()[0][0])


def _has_types_of(files: Any, schema: Any) -> bool:
    """A column of the files must not hide the rows' numbers either."""
    expected = _connection().from_arrow(table_of([], pa.struct(schema))).types
    types = dict(zip(files.columns, map(str, files.types), strict=True))
    are_equal = [types.get(name) for name in schema.names] == list(map(str, expected))
    return are_equal and _ROW not in map(str.lower, types)


def _connection() -> Any:
    set_results_aside()
    return duckdb.default_connection()


def _sql(condition: Condition) -> str:
    if isinstance(condition, Logic):
        parts = f" {condition.operator} ".join(map(_sql, condition.parts))
        return f"(not {parts})" if condition.operator == "not" else f"({parts})"
    operator, column, values = condition
    # DuckDB reads a constant in quotes as a value of the column's type.
    constants = ", ".join(_text(_in_utc(value).cast(pa.string()).as_py()) for value in values)
    return f"({_TESTS.get(operator, f'{{}} {operator} {{}}').format(_name(column), constants)})"


def _in_utc(value: Any) -> Any:
    """An offset is printed without its seconds, which old dates have in most zones."""
    is_zoned = pa.types.is_timestamp(value.type) and value.type.tz
    return value.cast(pa.timestamp(value.type.unit, "UTC")) if is_zoned else value


def _text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
