"""How uneven the tasks of the last few stages were, and which keys made them so."""

import bisect
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kreduce_operator.coordinator.progress import HeavyKey, Skew
from kreduce_operator.coordinator.timeline import Span

KEPT_STAGES = 4
KEPT_KEYS = 3
SKEWED = 1.5  # times the median task's input


@dataclass
class Spread:
    """The times and sizes of a stage's completed tasks, sorted, each with its task."""

    seconds: list[tuple[float, int]] = field(default_factory=list)
    sizes: list[tuple[int, int]] = field(default_factory=list)
    keys: list[HeavyKey] = field(default_factory=list)

    def skew(self, stage: str, saved: Skew | None) -> Skew:
        """`saved` is an earlier operator process's. The medians are of whichever saw more tasks."""
        slowest, largest, keys, tasks = self.seconds[-1], self.sizes[-1], self.keys, len(self.sizes)
        median_seconds, median_size = _median(self.seconds), _median(self.sizes)
        if saved:
            slowest = max(slowest, (saved.slowest_seconds, saved.slowest_task))
            largest = max(largest, (saved.largest_bytes, saved.largest_task))
            keys = keys + [key for key in saved.heaviest_keys if key not in keys]
            if saved.tasks > tasks:
                median_seconds, median_size = saved.median_seconds, saved.median_bytes
            tasks += saved.tasks
        is_skewed = largest[0] > SKEWED * median_size
        heavy = [key for key in keys if is_skewed and key.bytes > largest[0] / 10]
        return Skew(
            stage=stage,
            slowest_task=slowest[1],
            slowest_seconds=round(slowest[0], 3),
            median_seconds=round(median_seconds, 3),
            largest_task=largest[1],
            largest_bytes=largest[0],
            median_bytes=int(median_size),
            heaviest_keys=sorted(heavy, key=lambda key: -key.bytes)[:KEPT_KEYS],
            tasks=tasks,
        )


class Spreads:
    def __init__(self, saved: list[Skew]) -> None:
        self._saved = {each.stage: each for each in saved}
        self.of_stage: dict[str, Spread] = {}

    def add(self, won: Span, heavy_keys: Mapping[str, int]) -> None:
        spread = self.of_stage.setdefault(won.stage, Spread())
        bisect.insort(spread.seconds, (won.end - won.start, won.task))
        bisect.insort(spread.sizes, (won.size, won.task))
        if heavy_keys:
            sizes = Counter({(each.key, each.task): each.bytes for each in spread.keys})
            sizes |= Counter({(key, won.task): size for key, size in heavy_keys.items()})
            spread.keys = [HeavyKey(*named, size) for named, size in sizes.most_common(KEPT_KEYS)]
        if len(self.of_stage) > KEPT_STAGES:
            del self.of_stage[next(iter(self.of_stage))]

    def skew(self) -> list[Skew]:
        own = {name: each.skew(name, self._saved.get(name)) for name, each in self.of_stage.items()}
        return list((self._saved | own).values())[-KEPT_STAGES:]


def _median(ascending: Sequence[tuple[float, int]]) -> float:
    middle = len(ascending) // 2
    return (ascending[middle][0] + ascending[~middle][0]) / 2
