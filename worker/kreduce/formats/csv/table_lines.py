"""A table as the lines that its rows would make, but column by column, which is far faster."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.pair_rows import table_rows
from kreduce.arrow.tables import plain_batches
from kreduce.arrow.types import is_text
from kreduce.formats.csv.cells import NEEDS_QUOTES, cell_of, line_of
from kreduce.model.activity import Activity

ACTIVITY = Activity.WRITING
_BATCH = 4 << 20
_BLANK = r"^[,\s\p{Z}\x0b\x1c-\x1f\x85]*$"


def lines_of_table(table: Any) -> bytes:
    batches = table.to_batches() if isinstance(table, pa.Table) else [table]
    plain = (each for batch in batches for each in plain_batches(batch, _BATCH))
    return b"".join(map(_lines, filter(len, plain)))


def _lines(batch: Any) -> bytes:
    if not batch.num_columns:
        return line_of([]).encode() * len(batch)
    columns = [_cells(batch.select([at])) for at in range(batch.num_columns)]
    lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
    if (is_blank := pc.match_substring_regex(lines, _BLANK)).true_count:
        lines = pc.if_else(
            is_blank, pc.replace_substring_regex(lines, "^([^,]*)(.*)$", r'"\1"\2'), lines
        )
    whole = pa.ListArray.from_arrays([0, len(lines)], lines)
    return bytes(pc.binary_join(whole, "\n")[0].as_buffer()) + b"\n"


def _cells(batch: Any) -> Any:
    """Those of a batch with one column. A null may stay one."""
    column, dtype = batch.column(0), batch.schema.types[0]
    if is_text(dtype):
        column = column.cast(pa.string())
        if not (needs_quotes := pc.match_substring_regex(column, NEEDS_QUOTES)).true_count:
            return column
        doubled = pc.replace_substring(column, '"', '""')
        return pc.if_else(needs_quotes, pc.binary_join_element_wise('"', doubled, '"', ""), column)
    if pa.types.is_float64(dtype) or pa.types.is_float32(dtype):  # or 2.0 would read as an integer
        return pc.replace_substring_regex(column.cast(pa.string()), r"^(-?\d+)$", r"\1.0")
    kinds = pa.types.is_integer, pa.types.is_boolean, pa.types.is_date32, pa.types.is_decimal
    if any(is_kind(dtype) for is_kind in kinds):
        return column.cast(pa.string())
    return pa.array([cell_of(*row.values()) for row in table_rows(batch)], pa.string())
