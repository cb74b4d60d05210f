"""Which row of a table a pair becomes, in JSON Lines and in Parquet."""

import sys
from typing import Any

from kreduce.cautions import warn


def is_table(value: Any) -> bool:
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(value, pyarrow.RecordBatch | pyarrow.Table)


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
