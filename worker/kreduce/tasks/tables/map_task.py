"""The map task of a TableStep, and its task that keeps what a loop's rounds send to a tag."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import Any

from kreduce.core import Merge, Pairs
from kreduce.formats.pair_rows import PairRows
from kreduce.formats.pair_tables import batches_of_pairs
from kreduce.formats.source import Batch, from_row
from kreduce.plan.work import Keep, Map
from kreduce.tasks.context import TaskContext
from kreduce.tasks.edges import Edges
from kreduce.tasks.input_reading import InputReader, read_split
from kreduce.tasks.sampling import read_bounds
from kreduce.tasks.segments import read_in_order
from kreduce.tasks.tables.calls import find_columns, map_tables
from kreduce.tasks.tables.files import TableFiles, row_place
from kreduce.tasks.tables.outlets import open_table_outlets


def run_map(context: TaskContext, work: Map) -> None:
    source, index, at = context.source_of(work.reading), context.task.id.index, work.reading.source
    bounds = read_bounds(context, work.bounds) if work.bounds else None
    pair_rows = PairRows(f"source {at + 1} of step {context.step.name}", context.counters)
    with open_table_outlets(context, work.outlets, bounds) as sink:
        if isinstance(source, Edges):
            files = source.run_of(index, work.tasks[context.round > 1])
            kind, batches = _from_steps(context, source, files, pair_rows)
            has_rows = map_tables(context, at, batches, sink.put)
        else:
            input = InputReader(context, source)
            kind = input.reader.tables and input.reader.tables.kind
            with read_split(context, input, work.reading) as (batches, _):
                has_rows = map_tables(context, at, as_tables(input, batches), sink.put)
        if kind and context.speaks_for_no_rows and not has_rows:
            find_columns(context.step.mappers[at], [kind], sink.put)


def run_keep(context: TaskContext, work: Keep) -> None:
    source = context.source_of(work.reading)
    assert isinstance(source, Edges)
    paths = source.every_nth(context.task.id.index, work.tasks)
    tables = TableFiles(context, source)
    kind, batches = tables.columns.kind, tables.in_order([("the rounds so far", p) for p in paths])
    with open_table_outlets(context, work.outlets) as sink:
        for batch in batches:
            sink.put(None, batch.values[0])
        if kind and context.task.id.index == 0:
            find_columns(None, [kind], sink.put)


def as_tables(input: InputReader, batches: Iterable[Batch]) -> Iterable[Batch]:
    """The records of an input that is no table, such as lines, are taken as pairs."""
    if input.plan.tables:
        return batches
    return (
        each._replace(values=[table], place=from_row(done, each.place))
        for each in batches
        for done, table in _tables(zip(repeat(each.key), each.values), PairRows())
    )


def _from_steps(
    context: TaskContext, edges: Edges, files: list[tuple[str, str]], pair_rows: PairRows
) -> tuple[Any, Iterator[Batch]]:
    """Their columns, if those are known, and their rows."""
    if edges.has_tables:
        tables = TableFiles(context, edges)
        return tables.columns.kind, tables.in_order(files)
    return None, _from_pairs(context, edges, files, pair_rows)


def _from_pairs(
    context: TaskContext, edges: Edges, files: list[tuple[str, str]], pair_rows: PairRows
) -> Iterator[Batch]:
    for maker, path in files:
        with edges.blaming_makers():
            pairs = Pairs(Merge([read_in_order(context, [(maker, path)])]))
            for done, table in _tables(pairs, pair_rows):
                yield Batch(maker, [table], partial(row_place, maker, done))


def _tables(pairs: Iterable[tuple[Any, Any]], pair_rows: PairRows) -> Iterator[tuple[int, Any]]:
    """Each with the number of rows before it."""
    done = 0
    for batch in batches_of_pairs(pairs, pair_rows):
        yield done, batch
        done += len(batch)
