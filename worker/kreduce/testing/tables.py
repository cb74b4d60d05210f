"""The two halves of a TableStep. Its rows are kept as pairs of None and a record batch."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from kreduce.formats.columns.declared import as_declared
from kreduce.formats.columns.misfit import InField
from kreduce.formats.columns.tables import Columns, as_kind, copy_of, table_of
from kreduce.formats.columns.to_python import rows_of
from kreduce.formats.pair_tables import batches_of_pairs
from kreduce.formats.table_options import TableOptions
from kreduce.program.model import Function, Step
from kreduce.program.table_results import batches_of, call_on_no_rows
from kreduce.shuffle.table_keys import in_key_order, keys_of, with_common_keys
from kreduce.testing.pairs import WHOLE_TABLE, Pair, Route

_ANY_SIZE = 1 << 30


def table_from(pairs: Iterable[Pair]) -> Any:
    return table_of(list(batches_of_pairs(pairs)))


def rows_from(pairs: Iterable[Pair], key: str | None = None) -> list[Pair]:
    return [(key, row) for _, batch in pairs for row in rows_of(batch)]


def read_input(records: list[Pair], options: TableOptions | None) -> list[Pair]:
    """As from files: with the input's `schema`, `where` and `columns`."""
    options = options or TableOptions()
    if records and records[0][0] is WHOLE_TABLE:
        table = table_of([batch for _, batch in batches_of(records[0][1], _ANY_SIZE)])
    else:
        table = table_from((None, v) if isinstance(v, dict) else (k, v) for k, v in records)
    columns = dict(zip(table.schema.names, table.combine_chunks().columns, strict=True))
    for field in options.schema or ():
        with InField(field.name):
            given = columns[field.name].chunk(0) if field.name in columns else pa.nulls(len(table))
            columns[field.name] = as_declared(given, field.type)
    if not table.num_columns:  # there are no records to check the job against
        columns = {name: columns.get(name, pa.nulls(0)) for name in options.columns or columns}
        return _as_pairs(pa.table(columns))
    table = pa.table(columns) if options.where is None else pa.table(columns).filter(options.where)
    return _as_pairs(table.select(options.columns or list(columns)))


def map_source(step: Step, source: int, pairs: list[Pair], route: Route) -> list[Pair]:
    table, mapper = table_from(pairs), step.mappers[source]
    size = step.batch_rows or max(1, len(table))
    if mapper and table.num_columns:
        starts = range(0, max(1, len(table)), size)
        table = table_from(
            p for at in starts for p in _call(mapper, [table.slice(at, size)], route)
        )
    if step.by is not None and len(table):
        keys_of(table.to_batches()[0], step.by[source])  # which refuses those that cannot be keys
    if step.combiner and len(table):
        return _call(step.combiner, [table], route)
    return _as_pairs(table)


def reduce_sources(step: Step, sources: list[list[Pair]], route: Route) -> list[Pair]:
    if step.by is None:
        return list(chain(*sources))
    tables = list(map(table_from, sources if step.reducer else [list(chain(*sources))]))
    by = step.by[: len(tables)]
    kinds = with_common_keys([Columns.of(table) for table in tables], by)
    for at, (table, kind) in enumerate(zip(tables, kinds, strict=True)):
        table = table_of([as_kind(batch, kind) for batch in table.to_batches()], kind)
        tables[at] = in_key_order(table, by[at]) if step.total_order else table
    if not step.reducer:
        return _as_pairs(tables[0])
    order = partial(in_key_order, by=by[0]) if step.total_order else None
    return _call(step.reducer, tables, route, order, is_total=not by[0])


def _as_pairs(table: Any) -> list[Pair]:
    return [(None, batch) for _, batch in batches_of(table, _ANY_SIZE)]


def _call(
    function: Function,
    tables: list[Any],
    route: Route,
    order: Function | None = None,
    is_total: bool = False,
) -> list[Pair]:
    """Sends the tagged tables to their tags, and returns the others."""
    given: Iterable[tuple[str | None, Any]]
    if any(map(len, tables)):
        given = batches_of(function(*tables), _ANY_SIZE, order)
    else:
        given = call_on_no_rows(function, tables, is_total)
    plain: list[Pair] = []
    for tag, batch in given:
        if tag is None:
            plain.append((None, copy_of(batch)))
        else:
            route(tag, [(None, copy_of(batch))])
    return plain
