"""Calls a TableStep's mapper or reducer, and passes on what it gives."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from kreduce.formats.columns.tables import table_of
from kreduce.formats.source import Batch
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Function
from kreduce.program.table_results import batches_of, call_on_no_rows
from kreduce.tasks.context import TaskContext

Put = Callable[[str | None, Any], None]
_Place = Callable[[], str]
_NUMBERED = re.compile(r"(.*), (row|line) (\d+)( after byte \d+|)", re.DOTALL)


def call(
    context: TaskContext,
    role: str,
    function: Function | None,
    tables: list[Any],
    place: _Place,
    put: Put,
    order: Callable[[Any], Any] | None = None,
) -> None:
    """With no function, the one table is passed on."""
    with JobCode(role, place):
        result = function(*tables) if function else tables[0]
        tables.clear()  # so that they can be freed while the result is written
        for tag, batch in batches_of(result, context.table_memory.batch, order):
            put(tag, batch)
            context.pulse.advance()
    context.pulse.advance()


def find_columns(
    function: Function | None, kinds: list[Any], put: Put, is_total: bool = False
) -> None:
    """For a function that no rows reach: passes on the columns that it gives."""
    with JobCode("the reducer" if is_total else "the step", lambda: "no rows"):
        tables = [table_of([], kind) for kind in kinds]
        for tag, batch in call_on_no_rows(function, tables, is_total):
            put(tag, batch)


def map_tables(context: TaskContext, source: int, batches: Iterable[Batch], put: Put) -> bool:
    """Returns whether there were any rows."""
    mapper, has_rows = context.step.mappers[source], False
    most = context.step.batch_rows if mapper else 0
    size = context.table_memory.batch if mapper else 0
    for table, place in _consecutive(batches, size, most):
        has_rows = True
        call(context, "the mapper", mapper, [table], place, put)
    return has_rows


def _consecutive(batches: Iterable[Batch], size: int, most: int) -> Iterator[tuple[Any, _Place]]:
    """Tables of one file each, of at most `most` rows (unless 0) and about `size` bytes."""
    held: list[Any] = []
    key, rows, used = None, 0, 0
    first: _Place = str
    last: _Place = str

    def take() -> tuple[Any, _Place]:
        nonlocal rows, used
        table, rows, used = pa.Table.from_batches(held), 0, 0
        held.clear()
        return table, partial(_stretch, first, last)

    for batch in batches:
        whole, start = batch.values[0], 0
        if held and len(whole) and (batch.key != key or whole.schema != held[0].schema):
            yield take()
        row_size = whole.nbytes / max(1, len(whole))
        while start < len(whole):
            part = whole.slice(start, most - rows if most else None)
            if not held:
                key, first = batch.key, partial(batch.place, start)
            held.append(part)
            start += len(part)
            rows += len(part)
            used += int(row_size * len(part))
            last = partial(batch.place, start - 1)
            if rows == most or used >= size // 2 or len(held) == 256:
                yield take()
    if held:
        yield take()


def _stretch(first: _Place, last: _Place) -> str:
    start, end = _NUMBERED.fullmatch(first()), _NUMBERED.fullmatch(last())
    if not (start and end) or start[3] == end[3]:
        return first()
    return f"{start[1]}, {start[2]}s {start[3]} to {end[3]}{start[4]}"
