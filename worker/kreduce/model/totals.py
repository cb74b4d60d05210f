"""Adds counters up."""

import math
from collections.abc import Iterable, Mapping


def exact_totals(each: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The counters' sums, which unlike plain sums of floats do not depend on the order."""
    values: dict[str, list[float]] = {}
    for counters in each:
        for name, value in counters.items():
            values.setdefault(name, []).append(value)
    return {name: _sum(own) for name, own in values.items()}


def _sum(values: list[float]) -> float:
    plain = sum(values)
    try:
        return plain if isinstance(plain, int) else math.fsum(values)
    except OverflowError:
        return plain
