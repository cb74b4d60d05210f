"""Counts records, and the length of one field of theirs: little but the cost of reading."""

from collections.abc import Iterable, Iterator
from typing import Any

import kreduce


def tally(records: Iterable[tuple[Any, Any]], field: str) -> dict[str, int]:
    count = total = 0
    for _, record in records:
        count += 1
        total += len(record[field])
    return {"count": count, "total": total}


def map_task(records: Iterator[tuple[Any, Any]]) -> Iterator[tuple[None, dict[str, int]]]:
    yield None, tally(records, kreduce.params["field"])
