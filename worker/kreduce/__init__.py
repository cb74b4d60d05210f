"""The job API: everything that job code may use.

Every part of kreduce imports this module, so it imports next to nothing itself.
"""

from __future__ import annotations

from _thread import allocate_lock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any

    Pairs = Iterable[tuple[Any, Any]] | None

__all__ = ["Repeat", "Step", "count", "counters", "params"]

_MAX_COUNT = 2**63


class _Counters(dict[str, float]):
    is_known = True

    def __missing__(self, name: str) -> float:
        if not self.is_known:
            raise RuntimeError("a spawned process has no kreduce.counters: pass it what it needs")
        _missed.add(name)
        return 0

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self.__missing__(name)
        return super().get(name, default)


# The engine changes these in place, so `from kreduce import params` works.
params: dict[str, str] = {}
"""The job's parameters."""
counters = _Counters()
"""The counters of the step or round before. One that was never counted is 0."""
_counts: dict[str, float] = {}
_missed: set[str] = set()  # counters that job code asked for, and that were not there
_counting = allocate_lock()  # job code may count from several threads
_on_new_counter: Callable[[], None] | None = None


def count(name: str, n: float = 1) -> None:
    """Adds to a counter. Only the winning attempt of each task counts."""
    if name not in _counts:
        _check_new_counter(name)
    if type(n) is not int and type(n) is not float:
        n = _plain_number(name, n)
    with _counting:
        total = _counts.get(name, 0) + n
        if not -_MAX_COUNT <= total < _MAX_COUNT and (type(total) is int or total - total != 0):
            problem = "it holds a finite float or 64 bits"
            raise ValueError(f"counter {name!r} would be {total}: {problem}")
        _counts[name] = total


class Step:
    """One map and reduce of a job's `steps`. The arguments mean what they do in a job's module."""

    def __init__(
        self,
        mapper: Callable[[Any, Any], Pairs] | None = None,
        reducer: Callable[[Any, Any], Pairs] | None = None,
        *,
        map_task: Callable[[Iterator[tuple[Any, Any]]], Pairs] | None = None,
        combiner: Callable[[Any, Any], Pairs] | None = None,
        partitioner: Callable[[Any, int], int] | None = None,
        total_order: bool = False,
        sort_values: bool | Callable[[Any], Any] = False,
    ) -> None:
        self.mapper = mapper
        self.reducer = reducer
        self.map_task = map_task
        self.combiner = combiner
        self.partitioner = partitioner
        self.total_order = total_order
        self.sort_values = sort_values


class Repeat:
    """Runs a step on its own output, `at_most` times or until `until(counters)` holds.

    If `until` is given and never holds, the job fails.
    """

    def __init__(
        self,
        step: Step,
        until: Callable[[Mapping[str, float]], object] | None = None,
        at_most: int = 100,
    ) -> None:
        self.step = step
        self.until = until
        self.at_most = at_most


def _begin_task(before: Mapping[str, float]) -> None:
    """For the engine: sets `counters`, and starts `_counts` afresh."""
    counters.clear()
    counters.update(before)
    _counts.clear()
    _missed.clear()


def _enter_child(on_count: Callable[[], None], has_counters: bool) -> None:
    """For the engine, in a process that job code has started."""
    global _counting, _on_new_counter
    _counting = allocate_lock()  # another thread may have held the old one at the fork
    _on_new_counter, counters.is_known = on_count, counters.is_known and has_counters
    _counts.clear()


def _plain_number(name: str, n: Any) -> float:
    """NumPy's numbers, bools and the like become ints and floats."""
    try:
        return int(n.__index__())  # an array or tensor of floats has this too, and refuses
    except (AttributeError, TypeError):
        if hasattr(n, "__float__"):
            return float(n)
    raise TypeError(f"counter {name!r} takes an int or a float, not {n!r}")


def _check_new_counter(name: object) -> None:
    from kreduce.reasons import Reason, TaskError
    from kreduce.spec import MAX_COUNTER_NAME, MAX_COUNTERS

    if _on_new_counter:
        _on_new_counter()
    if not isinstance(name, str) or not name:
        raise TypeError(f"a counter's name is a str that is not empty, not {name!r}")
    name.encode()  # a lone surrogate could not be reported
    if name.startswith("kreduce."):
        raise ValueError(f"counter {name!r}: names that start with 'kreduce.' are reserved")
    if len(name) > MAX_COUNTER_NAME:
        problem = f"a counter's name may have {MAX_COUNTER_NAME} characters"
    elif len(_counts) >= MAX_COUNTERS:
        problem = f"a job may have {MAX_COUNTERS} counters"
    else:
        return
    raise TaskError(
        Reason.LIMIT_EXCEEDED,
        f"{problem}, and {name[:40]!r} is past that limit: to count by key, yield (key, 1)",
    )
