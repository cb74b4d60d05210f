"""Counters that nobody is shown. Their names tell what shape the records of a task had.

The scheduler adds up and saves all tasks' counters, so these show whether the tasks agree.
"""

from collections.abc import Iterable, Mapping

SHAPE = "kreduce.shape."
OTHER_COLUMNS = "the tables that a step gave differed in their columns or types"
_COLUMNS = f"{SHAPE}columns."


def without_shapes(counters: Mapping[str, float]) -> dict[str, float]:
    return {name: n for name, n in counters.items() if not name.startswith(SHAPE)}


def columns_counter(step: int, digest: str) -> str:
    """Says that a fused step got tables whose columns have this digest."""
    return f"{_COLUMNS}{step}.{digest}"


def columns_differ(counters: Iterable[str]) -> bool:
    """Whether a fused step got other columns in one task than in another."""
    names = {name for name in counters if name.startswith(_COLUMNS)}
    return len({name.rpartition(".")[0] for name in names}) < len(names)
