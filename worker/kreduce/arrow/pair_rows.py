"""Which row of a table a pair becomes, in JSON Lines and in Parquet."""

import sys
from collections.abc import Iterable
from typing import Any

from kreduce.arrow.frames import check_no_index_is_lost, is_frame
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.shape_counters import SHAPE

# Tasks report the shapes of their pairs as counters' names, since one task may have only one shape.
_BARE, _KEYED = f"{SHAPE}bare.", f"{SHAPE}keyed."


def is_table(value: Any) -> bool:
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(value, pyarrow.RecordBatch | pyarrow.Table)


def is_many_rows(key: Any, value: Any) -> bool:
    if key is not None or isinstance(value, dict) or not is_table(value):
        return False
    check_no_index_is_lost(value.schema)
    return True


def advice_on_tables(value: Any) -> str | None:
    """The way out, if a value that could not be written as one cell is a table or a frame."""
    formats = "write jsonl or parquet (--output-format)"
    if is_frame(value):
        return f"for a frame's rows, yield None, pyarrow.Table.from_pandas(frame), and {formats}"
    return f"for a table's rows, yield None, table, and {formats}" if is_table(value) else None


class PairRows:
    """Makes the rows of one table, and notes in `counters` whether their dicts came with keys."""

    def __init__(self, table: str = "", counters: dict[str, int] | None = None) -> None:
        self._counters = {} if counters is None else counters
        self._bare, self._keyed = _BARE + table[:100], _KEYED + table[:100]

    def row_of(self, key: Any, value: Any) -> dict[Any, Any]:
        if isinstance(value, dict):
            if key is None:
                self._counters[self._bare] = 0
                return value
            self._counters[self._keyed] = 0
        return {"key": key, "value": value}


def check_one_shape(counters: Iterable[str]) -> None:
    """A key that is None by chance, as a missing value is, must not give its row other columns."""
    names = set(counters)
    for table in sorted(name.removeprefix(_BARE) for name in names if name.startswith(_BARE)):
        if _KEYED + table in names:
            raise TaskError(
                Reason.INVALID_JOB,
                f"{table} gets dicts with the key None, which are whole rows, and dicts with other"
                " keys, which get the columns key and value:"
                ' yield None, {"key": key, **row} for all',
            )


def table_rows(table: Any) -> list[dict[str, Any]]:
    """A table's rows as dicts, for output as text or JSON."""
    from kreduce.arrow.to_python import rows_of

    try:
        return rows_of(table)
    except (ValueError, OverflowError) as error:
        message = f"cannot write a table as JSON ({error}): cast that column to a string"
        raise TaskError(Reason.JOB_ERROR, message) from None
