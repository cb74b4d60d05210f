"""Which row of a table a pair becomes, in JSON Lines and in Parquet."""

import sys
from typing import Any

from kreduce.cautions import warn
from kreduce.formats.frames import is_frame, warn_of_lost_index


def is_table(value: Any) -> bool:
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(value, pyarrow.RecordBatch | pyarrow.Table)


def is_many_rows(key: Any, value: Any) -> bool:
    if key is not None or isinstance(value, dict) or not is_table(value):
        return False
    warn_of_lost_index(value.schema, "a table of the output", "from_pandas")
    return True


def advice_on_tables(value: Any) -> str | None:
    """For a value that could not be written as one cell or line."""
    formats = "write jsonl or parquet (--output-format)"
    if is_frame(value):
        return f"for a frame's rows, yield None, pyarrow.Table.from_pandas(frame), and {formats}"
    return f"for a table's rows, yield None, table, and {formats}" if is_table(value) else None


class PairRows:
    """One part's. It notices a key that is None only by chance, as a missing value is."""

    def __init__(self) -> None:
        self._has_none_key = self._has_other_key = False

    def row_of(self, key: Any, value: Any) -> dict[Any, Any]:
        if isinstance(value, dict):
            if key is None:
                self._has_none_key = True
                return value
            self._has_other_key = True
        return {"key": key, "value": value}

    def finish(self) -> None:
        if self._has_none_key and self._has_other_key:
            warn_of_none_key()


def warn_of_none_key() -> None:
    warn(
        "none-key",
        "some (key, dict) pairs have the key None, so their dicts became rows of the output, while "
        'the others have the columns key and value: yield None, {"key": key, **row} for all',
    )
