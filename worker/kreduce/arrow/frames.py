"""What pandas keeps in an index, where a table's columns and a list's items do not show it."""

import json
import sys
from contextlib import suppress
from typing import Any

from kreduce.core import PairError
from kreduce.model.warnings import warn


def is_frame(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def _lost_index(schema: Any) -> str | None:
    """pandas stores an index of evenly spaced integers, as ids often are, as a note on the schema.

    No column is made from the note, since it stays as it is when the rows are sorted or filtered.
    """
    with suppress(KeyError, TypeError, ValueError):  # no note, or not one that pandas wrote
        for index in json.loads(schema.metadata[b"pandas"])["index_columns"]:
            if isinstance(index, dict) and index["name"] not in (None, *schema.names):
                return (
                    f"has no column {index['name']!r:.60}, since pandas keeps an index of evenly"
                    " spaced integers only as a note: call reset_index() before"
                )
    return None


def warn_of_lost_index(schema: Any, file: str) -> None:
    if problem := _lost_index(schema):
        warn("pandas-index", f"{file} {problem} to_parquet")


def check_no_index_is_lost(schema: Any) -> None:
    """Refuses a table of job code's whose index pandas kept only as a note."""
    if problem := _lost_index(schema):
        raise PairError(f"a table {problem} from_pandas, or give that preserve_index=False")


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
