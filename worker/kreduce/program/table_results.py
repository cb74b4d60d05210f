"""What the functions of a TableStep return becomes record batches in a plain layout."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from kreduce.api import task_state
from kreduce.api.graph import Tagged
from kreduce.arrow.carried import unpack
from kreduce.arrow.frames import check_no_index_is_lost
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import no_rows, plain_batches
from kreduce.core import PairError
from kreduce.program.engines import Scan
from kreduce.program.foreign_tables import is_lazy, read_foreign
from kreduce.program.model import Function

Order = Callable[[Iterator[Any]], Iterator[Any]]  # takes the batches of a table, and gives tables
_WAYS_TO_A_TABLE = {
    "DuckDBPyConnection": "return duckdb.sql(...), and not duckdb.execute(...)",
    "str": "if it is a query, return duckdb.sql(...) of it",
    **dict.fromkeys(["GroupBy", "LazyGroupBy", "DataFrameGroupBy"], "call its agg(...)"),
}


def batches_of(
    result: Any, size: int, order: Order | None = None, maker: Function | None = None
) -> Iterator[tuple[str | None, Any]]:
    """A result's batches, each with its tag. A table with no rows gives one empty batch.

    `order` sorts each table that has no tag. It can free one that the caller does not keep.
    `maker` is the function that gave the result, for the traceback of a query that fails.
    """
    if result is None:
        return
    is_many = isinstance(result, Iterator | list | tuple) and not _is_table(result)
    process = os.getpid()
    items = result if is_many else _once([result])
    del result
    for item in items:
        if os.getpid() != process:
            raise PairError("a forked child cannot go on as the task: end it with sys.exit")
        tag = None
        if isinstance(item, Tagged):
            if len(item.content) != 1 or not isinstance(item.tag, str):
                raise PairError("in a TableStep, to() takes a tag and a table: to('tag', table)")
            tag, (item,) = item.tag, item.content
        if item is not None:
            batches = _read(item, size)
            if maker and is_lazy(item):
                batches = _naming_the_line(batches, maker, items)
            del item
            if order and tag is None:
                batches = (batch for table in order(batches) for batch in _read(table, size))
            yield from ((tag, batch) for batch in batches)


def call_on_no_rows(
    function: Function | None, empty: list[Any], is_total: bool
) -> list[tuple[str | None, Any]]:
    """Calls a function that no rows reach, so that its readers still get its columns.

    Its rows, counters and error count only if it `is_total`, a result over all rows such as their
    number. Any other function gives no rows for none, and need not expect the call.
    """
    counts, found = task_state.counts.copy(), []
    try:
        result = function(*for_job_code(empty)) if function else empty[0]
        found = list(batches_of(result, 1 << 20, maker=function))
    except Exception as error:
        if is_total:
            raise
        name = getattr(function, "__name__", "a function")
        problem = f"{name} got no rows, and raised {error!r:.200} on empty tables"
        print(f"{problem}, so its empty result may lack columns", file=sys.stderr)
    if is_total and found:
        return found
    task_state.counts.clear()
    task_state.counts.update(counts)
    return [(tag, batch.slice(0, 0)) for tag, batch in found]


def for_job_code(tables: list[Any]) -> list[Any]:
    return [t if isinstance(t, Scan) else unpack(t, for_job_code=True) for t in tables]


def _naming_the_line(batches: Iterator[Any], maker: Function, items: object) -> Iterator[Any]:
    """A query runs after job code has handed it over, so its error has no frame of job code."""
    try:
        yield from batches
    except Exception as error:
        if code := getattr(inspect.unwrap(maker), "__code__", None):
            frame = getattr(items, "gi_frame", None)
            line = frame.f_lineno if frame and frame.f_code is code else code.co_firstlineno
            error.add_note(
                f'The query is from "{code.co_filename}", line {line}, in {code.co_name}'
            )
        raise


def _once(items: list[Any]) -> Iterator[Any]:
    """Lets go of each item as it gives it."""
    while items:
        yield items.pop(0)


def _is_table(value: object) -> bool:
    return hasattr(type(value), "__arrow_c_stream__") or is_lazy(value)


def _read(table: Any, size: int) -> Iterator[Any]:
    if not _is_table(table):
        way_out = _WAYS_TO_A_TABLE.get(type(table).__name__, "make one with pyarrow.table()")
        way_out = "call collect()" if hasattr(table, "collect") else way_out
        raise PairError(f"got a {type(table).__name__}, which is no table: {way_out}")
    is_empty = True
    try:
        batches: Iterable[Any]
        if isinstance(table, pa.RecordBatch | pa.Table):
            check_no_index_is_lost(schema := table.schema)
            batches = [table] if isinstance(table, pa.RecordBatch) else table.to_batches()
        else:
            schema, batches = read_foreign(table)
        for batch in batches:
            is_empty = False
            yield from plain_batches(batch, size)
    except MisfitError as error:
        problem = error if error.path else f"{error.problem}: give each a name of its own"
        raise PairError(str(problem)) from None
    if is_empty:
        yield from plain_batches(no_rows(pa.struct(schema)), size)
