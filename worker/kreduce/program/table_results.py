"""What the functions of a TableStep return becomes record batches in a plain layout."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from kreduce.api import task_state
from kreduce.api.graph import Tagged
from kreduce.arrow.frames import check_no_index_is_lost, is_frame
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.tables import no_rows, plain_batches, table_layout
from kreduce.core import PairError
from kreduce.program.model import Function

_DUCKDB_ROWS = 16_384
Order = Callable[[Iterator[Any]], Iterator[Any]]  # takes the batches of a table, and gives tables


def batches_of(
    result: Any, size: int, order: Order | None = None
) -> Iterator[tuple[str | None, Any]]:
    """A result's batches, each with its tag. A table with no rows gives one empty batch.

    `order` sorts each table that has no tag. It can free one that the caller does not keep.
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
            batches = _read(_in_short_batches(item), size)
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
        found = list(batches_of(function(*empty) if function else empty[0], 1 << 20))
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


def _once(items: list[Any]) -> Iterator[Any]:
    """Lets go of each item as it gives it."""
    while items:
        yield items.pop(0)


def _in_short_batches(table: Any) -> Any:
    """Unless it is asked for fewer, DuckDB gives a million rows at once, however long they are."""
    duckdb = sys.modules.get("duckdb")
    is_relation = duckdb and isinstance(table, duckdb.DuckDBPyRelation)
    # From version 2 on, a query cannot end this reader early in silence.
    if duckdb and is_relation and int(duckdb.__version__.partition(".")[0]) >= 2:
        return table.to_arrow_reader(_DUCKDB_ROWS)
    return table


def _is_table(value: object) -> bool:
    return hasattr(type(value), "__arrow_c_stream__")


def _read(table: Any, size: int) -> Iterator[Any]:
    if not _is_table(table):
        way_out = "call collect()" if hasattr(table, "collect") else "make one with pyarrow.table()"
        raise PairError(f"got a {type(table).__name__}, which is no table: {way_out}")
    if is_frame(table):
        table = _with_index_as_columns(table)
    batches: Iterable[Any]
    if isinstance(table, pa.RecordBatch | pa.Table):
        check_no_index_is_lost(table.schema)
        batches = [table] if isinstance(table, pa.RecordBatch) else table.to_batches()
    else:
        try:
            batches = table = pa.RecordBatchReader.from_stream(table)
        except pa.ArrowInvalid as error:
            if "non-struct" not in str(error):
                raise
            raise PairError("got a single column, which is no table: make a frame of it") from None
    is_empty = True
    try:
        for batch in batches:
            is_empty = False
            yield from plain_batches(batch, size)
    except MisfitError as error:
        raise PairError(f"{error.problem}: give each a name of its own") from None
    if is_empty:
        yield no_rows(table_layout(table.schema))


def _with_index_as_columns(frame: Any) -> Any:
    """pyarrow would lose keys that are evenly spaced, and keep row numbers as a column."""
    levels = [name for name in frame.index.names if name is not None]
    for name in [name for name in levels if name in frame.columns]:
        index = frame.index.get_level_values(name).to_series(index=frame.index)
        if not index.equals(frame[name]):
            raise PairError(f"a frame has an index and a column named {name!r}: rename the column")
        frame = frame.drop(columns=name)
    return frame.reset_index(drop=not levels and frame.index.dtype.kind == "i")
