"""Pairs become the rows that Parquet output would make of them, as record batches."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.pair_rows import PairRows, is_many_rows
from kreduce.arrow.rows import RowCopier, arrays_of
from kreduce.arrow.tables import plain_batches
from kreduce.model.reasons import Reason, TaskError

_ROWS = 4 << 20  # about the memory of the rows that become columns at once


def batches_of_pairs(
    pairs: Iterable[tuple[Any, Any]], pair_rows: PairRows | None = None
) -> Iterator[Any]:
    pair_rows, copier = pair_rows or PairRows(), RowCopier()
    rows: list[dict[Any, Any]] = []

    def convert() -> Iterator[Any]:
        for array, _ in arrays_of(rows) if rows else ():
            yield from plain_batches(pa.RecordBatch.from_struct_array(array), _ROWS)
        rows.clear()
        copier.size = 0

    try:
        for key, value in pairs:
            if is_many_rows(key, value):
                yield from convert()
                for batch in value.to_batches() if isinstance(value, pa.Table) else [value]:
                    yield from plain_batches(batch, _ROWS)
                continue
            rows.append(copier.copy(pair_rows.row_of(key, value)))
            if copier.size > _ROWS:
                yield from convert()
        yield from convert()
    except (MisfitError, TypeError, UnicodeError, OverflowError, RecursionError) as error:
        raise TaskError(
            Reason.JOB_ERROR,
            f"the pairs that a TableStep reads make no table ({error}): yield None, row with a"
            " dict whose fields each hold values of one type",
        ) from None
