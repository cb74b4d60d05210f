"""Calls a TableStep's mapper or reducer, and passes on what it gives."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from kreduce.arrow.pair_rows import PairRows
from kreduce.arrow.pair_tables import batches_of_pairs
from kreduce.arrow.tables import table_of
from kreduce.core import Merge, Pairs
from kreduce.formats.source import Batch, from_row
from kreduce.model.place import row_places, stretch
from kreduce.model.shapes import step_settings
from kreduce.program.engines import bind_engines
from kreduce.program.job_errors import JobCode
from kreduce.program.model import Function, is_async
from kreduce.program.table_results import Order, call_on_no_rows, for_job_code
from kreduce.tasks.calls import make_calls
from kreduce.tasks.calls.call import Call, PlainRecords
from kreduce.tasks.calls.rest import read_piece
from kreduce.tasks.context import TaskContext
from kreduce.tasks.streams import InputRecords, Rest, StoredPairs, Stream, Tables
from kreduce.tasks.tables.calls import Put, TableMapping
from kreduce.tasks.tables.draining import result_batches

if TYPE_CHECKING:
    from kreduce.inputs.scans import FileScan

_Place = Callable[[], str]


def call(
    context: TaskContext,
    guard: JobCode,
    function: Function | None,
    tables: list[Any],
    put: Put,
    order: Order | None = None,
) -> None:
    """Passes on what a function gives for the tables or, with no function, the one table."""
    with guard:
        batches = result_batches(
            context, function(*for_job_code(tables)) if function else tables[0], function, order
        )
        tables.clear()  # so that they can be freed while the result is written
        for tag, batch in batches:
            put(tag, batch)
            context.pulse.advance()
    context.pulse.advance()


def find_columns(
    function: Function | None, dtypes: list[Any], put: Put, is_total: bool = False
) -> None:
    """For a function that no rows reach: passes on the columns that it gives."""
    with JobCode("the reducer" if is_total else "the step", lambda: "no rows"):
        tables = [table_of([], dtype) for dtype in dtypes]
        for tag, batch in call_on_no_rows(function, tables, is_total):
            put(tag, batch)


def map_stream(context: TaskContext, source: int | None, stream: Stream, sink: Put) -> None:
    bind_engines(context.program, context.process_memory)
    step, has_rows = context.step, False
    mapper = None if source is None else step.mappers[source]
    if isinstance(stream, Rest):
        assert mapper
        mapping = TableMapping(context, mapper, sink)
        make_calls(context, mapping, read_piece(context, mapping, stream.path))
        return
    most, size = (step.batch_rows, context.table_memory.batch) if mapper else (0, 0)
    # A query has a fixed cost, so an engine gets many rows at once, and those of several files.
    is_query = bool(step.engine and mapper) and not _is_paced(context, mapper)
    size = context.table_memory.call if is_query else size
    rows = PairRows(f"source {(source or 0) + 1} of step {step.name}", context.report.counters)

    def calls(batches: Iterator[Batch]) -> Iterator[Call]:
        nonlocal has_rows
        for table, place in _consecutive(batches, size, most, across_files=is_query):
            has_rows = True
            yield Call(None, table, place, len(table))

    tables = calls(_tables(context, stream, rows))
    scans = None
    if step.engine and is_query and isinstance(stream, Tables):
        scans = stream.scans(step.engine)
    if scans is not None:
        has_rows = _map_scans(context, mapper, scans, sink)
    elif mapper:
        make_calls(context, TableMapping(context, mapper, sink), PlainRecords(tables))
    for each in () if mapper else tables:
        call(context, JobCode("the mapper", each.place), None, [each.value], sink)
        context.pulse.records[0] += each.records
    columns = stream.columns if isinstance(stream, Tables) else None
    # A mapper that asks a service is not called for no rows.
    asks_service = is_async(mapper) or context.pulse.rate[0]
    if columns and context.emits_empty_schema and not (has_rows or asks_service):
        find_columns(mapper, [columns], sink)


def _is_paced(context: TaskContext, mapper: Function | None) -> bool:
    """Whether the step says how large its calls are, or how they are to be made."""
    step = context.step
    settings = step_settings(step.name, step.asks, context.settings.spec)
    asks = step.batch_rows, step.retries, settings.rate, (settings.concurrency or 1) > 1
    return any(asks) or is_async(mapper)


def _map_scans(
    context: TaskContext, mapper: Function | None, scans: "list[FileScan]", sink: Put
) -> bool:
    """Returns whether any of them had rows."""
    pulse, has_rows = context.pulse, False
    done, total = 0, sum(each.stored_rows for each in scans)
    for files in scans:
        pulse.place, guard = files.place(), JobCode("the mapper", files.place)
        with files.watching():
            with guard:
                scan = files.counted()
            done += files.stored_rows
            pulse.expect(scan.rows, done / total)
            if scan.rows:
                has_rows = True
                call(context, guard, mapper, [scan], sink)
        pulse.records[0] += scan.rows
        pulse.advance()
    return has_rows


def _tables(
    context: TaskContext, stream: InputRecords | StoredPairs | Tables, rows: PairRows
) -> Iterator[Batch]:
    """Pairs, and the records of an input that is no table, become the rows of Parquet output."""
    if isinstance(stream, Tables):
        yield from stream.batches
        return
    runs: Iterable[tuple[Any, Iterable[tuple[Any, Any]], Callable[[int], str]]]
    if isinstance(stream, StoredPairs):
        runs = ((n, _pairs(context, blocks), row_places(n)) for n, blocks in stream.files)
    else:
        runs = ((b.key, zip(repeat(b.key), b.values), b.place) for b in stream.batches)
    for key, pairs, place in runs:
        done = 0
        for batch in batches_of_pairs(pairs, rows):
            if isinstance(stream, StoredPairs):
                context.pulse.expect(len(batch))
            yield Batch(key, [batch], from_row(done, place))
            done += len(batch)


def _pairs(context: TaskContext, blocks: Iterator[bytes]) -> Pairs:
    cursor = Merge([blocks])
    cursor.count_bytes_in(context.pulse.passed)
    return Pairs(cursor)


def _consecutive(
    batches: Iterable[Batch], size: int, most: int, across_files: bool
) -> Iterator[tuple[Any, _Place]]:
    """Tables of at most `most` rows (unless 0) and about `size` bytes, by default of one file."""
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
        is_apart = batch.key != key and not across_files
        if held and len(whole) and (is_apart or whole.schema != held[0].schema):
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
    start, end = first(), last()
    is_one_file = getattr(start, "file", None) == getattr(end, "file", None)
    return stretch(start, end) if is_one_file else f"{start} to {end}"
