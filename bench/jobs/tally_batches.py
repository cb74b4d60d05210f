"""Counts the rows of record batches, and the length of their texts. All columns are read."""

from collections.abc import Iterator
from typing import Any

import pyarrow.compute as pc


def map_task(batches: Iterator[tuple[str, Any]]) -> Iterator[tuple[None, dict[str, int]]]:
    count = total = 0
    for _, batch in batches:
        count += len(batch)
        total += pc.sum(pc.binary_length(batch["text"])).as_py() or 0
    yield None, {"count": count, "total": total}
