"""What job code sees of its task: parameters, counters and side data."""

from __future__ import annotations

from _thread import allocate_lock

from kreduce.api import child_counts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from contextvars import ContextVar
    from typing import Any

_MAX_COUNT = 2**63


class Counters(dict[str, float]):
    """Totals of earlier tasks. One that was never counted is 0."""

    def __init__(self, totals: Mapping[str, float]) -> None:
        super().__init__(totals)
        self.missed: set[str] = set()  # what job code asked for in vain

    def __missing__(self, name: str) -> float:
        if not _has_task and child_counts.is_child():
            raise RuntimeError("a spawned process has no kreduce.counters: pass it what it needs")
        self.missed.add(name)
        return 0

    def __setitem__(self, name: str, value: float) -> None:
        from kreduce.model.reasons import Reason, TaskError

        problem = "a step's counters are earlier totals, and writing to them counts nothing"
        raise TaskError(Reason.INVALID_JOB, f"{problem}: call kreduce.count({name!r:.130})")

    def __reduce__(self) -> tuple[type, tuple[dict[str, float]]]:
        return Counters, (dict(self),)

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self.__missing__(name)
        return super().get(name, default)


class SideData(dict[str, "Any"]):
    def __missing__(self, name: str) -> Any:
        has = f"has only {', '.join(map(repr, self))}" if self else "has none"
        raise LookupError(
            f"no side data {name!r}: the running step {has}. Give it side={{{name!r}: source}},"
            " and read kreduce.side inside its functions"
        )


class CallCounts(list[tuple[str, float]]):
    """While several calls of a mapper are under way, each notes its own, to be added in order."""

    has_ended = False  # an asyncio task that the call has started may count on


# The engine changes these in place, so `from kreduce import params` works.
params: dict[str, str] = {}
"""The job's parameters."""
counters = Counters({})
"""The counters of the step or round before."""
side = SideData()
"""The running step's side data: a dict for pairs, and a pyarrow.Table for rows."""

counts: dict[str, float] = {}  # of the running task
counts_of_call: ContextVar[CallCounts | None] | None = None  # once there are such calls
earlier_steps: dict[object, Counters] = {}
_counting = allocate_lock()  # job code may count from several threads
_sender: child_counts.Sender | None = None  # in a process that job code has started
_has_task = False


def count(name: str, n: float = 1) -> None:
    """Adds to a counter. Only the winning attempt of each task counts."""
    if name not in counts:
        _check_new_counter(name)
    if type(n) is not int and type(n) is not float:
        n = _plain_number(name, n)
    own = counts_of_call.get() if counts_of_call else None
    if own is not None and not (own.has_ended or _sender):
        own.append((name, n))
        return
    with _counting:
        total = counts.get(name, 0) + n
        if not -_MAX_COUNT <= total < _MAX_COUNT and (type(total) is int or total - total != 0):
            problem = "it holds a finite float or 64 bits"
            raise ValueError(f"counter {name!r} would be {total}: {problem}")
        counts[name] = total
        if _sender:
            _sender.add(name, n)


def counters_of(step: object, line: int) -> Mapping[str, float]:
    if step not in earlier_steps:
        from kreduce.model.reasons import Reason, TaskError

        raise TaskError(
            Reason.INVALID_JOB,
            f"the `counters` of the step on line {line} can be read only in the functions of"
            " a later step that depends on it, and only if it stands once in the job: make it that"
            " step's `source` or `side`",
        )
    return earlier_steps[step]


def begin_task(before: Mapping[str, float], earlier: Mapping[object, Mapping[str, float]]) -> None:
    """`earlier` holds the totals of each step that the running one depends on."""
    global _has_task
    _has_task = True
    collect_counts()  # those of a failed attempt, to be dropped
    for state in (counters, counters.missed, counts, earlier_steps):
        state.clear()
    counters.update(before)
    earlier_steps.update({step: Counters(totals) for step, totals in earlier.items()})


def collect_counts() -> None:
    """Adds what child processes have counted."""
    for name, n in child_counts.take():
        count(name, n)


def after_fork() -> None:
    global _counting, _sender
    _counting = allocate_lock()  # another thread may have held the old one at the fork
    _sender = None
    counts.clear()


def _plain_number(name: str, n: Any) -> float:
    """NumPy's numbers, bools and the like become ints and floats."""
    try:
        return int(n.__index__())  # an array or tensor of floats has this too, and refuses
    except (AttributeError, TypeError):
        if hasattr(n, "__float__"):
            return float(n)
    raise TypeError(f"counter {name!r} takes an int or a float, not {n!r}")


def _check_new_counter(name: object) -> None:
    from kreduce.model.reasons import Reason, TaskError
    from kreduce.model.spec import MAX_COUNTER_NAME, MAX_COUNTERS

    global _sender
    if not _sender and child_counts.is_child():
        _sender = child_counts.Sender()
    if not isinstance(name, str) or not name:
        raise TypeError(f"a counter's name is a str that is not empty, not {name!r}")
    name.encode()  # a lone surrogate could not be reported
    if name.startswith("kreduce."):
        raise ValueError(f"counter {name!r}: names that start with 'kreduce.' are reserved")
    if len(name) > MAX_COUNTER_NAME:
        problem = f"a counter's name may have {MAX_COUNTER_NAME} characters"
    elif len(counts) >= MAX_COUNTERS:
        problem = f"a job may have {MAX_COUNTERS} counters"
    else:
        return
    raise TaskError(
        Reason.LIMIT_EXCEEDED,
        f"{problem}, and {name[:40]!r} is past that limit: to count by key, yield (key, 1)",
    )
