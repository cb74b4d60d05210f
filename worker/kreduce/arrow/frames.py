"""What pandas keeps in an index, where a table's columns and a list's items do not show it."""

import json
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from kreduce.core import PairError


def is_frame(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def is_named_series(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series) and value.name is not None


class RangeIndex(NamedTuple):
    """pandas stores an index of evenly spaced integers, as ids often are, only as a note."""

    name: str
    values: range


def pandas_note(schema: Any) -> dict[str, Any]:
    with suppress(KeyError, TypeError, ValueError):  # no note, or not one that pandas wrote
        return dict(json.loads(schema.metadata[b"pandas"]))
    return {}


def noted_index(schema: Any) -> RangeIndex | None:
    """An index that has a name, and is no column."""
    with suppress(KeyError, TypeError, ValueError):
        for index in pandas_note(schema)["index_columns"]:
            if isinstance(index, dict) and index["name"] not in (None, *schema.names):
                values = range(index["start"], index["stop"], index["step"])
                return RangeIndex(str(index["name"]), values)
    return None


def check_no_index_is_lost(schema: Any) -> None:
    """Refuses a table of job code's with such a note, which stays when the rows are sorted."""
    if index := noted_index(schema):
        raise PairError(
            f"a table has no column {index.name!r:.60}, since pandas keeps an index of evenly"
            " spaced integers only as a note: call reset_index() before from_pandas, or give that"
            " preserve_index=False"
        )


def check_no_labels_are_lost(value: Any) -> None:
    """Refuses a pandas Series that would lose its labels by becoming a list."""
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(value, pandas.Series)):
        return
    # The rows of a group keep their numbers in the frame, which nobody misses.
    if value.index.name is not None or value.index.dtype.kind != "i":
        raise PairError(
            "a pandas Series would be written as a list, without its labels: yield its to_dict()"
            " to keep them, or its tolist()"
        )
