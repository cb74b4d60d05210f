"""The attempts that this process has seen end: bounded, and stored nowhere."""

import bisect
from collections import Counter, deque
from typing import Literal, NamedTuple

from kreduce_operator.progress import Skew
from kreduce_operator.scheduler.attempt import Ending, Failure

KEPT_ATTEMPTS = 5000
KEPT_STAGES = 4
Outcome = Literal["succeeded", "failed", "cancelled"]


class Span(NamedTuple):
    stage: str
    task: int
    worker: str
    start: float  # on the coordinator's clock
    end: float
    outcome: Outcome
    backup: bool
    reason: str
    bytes_read: int


class Timeline:
    def __init__(self) -> None:
        self.spans: deque[Span] = deque(maxlen=KEPT_ATTEMPTS)
        self.outcomes: Counter[Outcome] = Counter()
        # For the last few stages: (seconds, task) and (bytes, task) of the winners, both sorted.
        self._spreads: dict[str, tuple[list[tuple[float, int]], list[tuple[int, int]]]] = {}

    def skew(self) -> list[Skew]:
        return [
            Skew(
                stage=stage,
                slowest_task=seconds[-1][1],
                slowest_seconds=round(seconds[-1][0], 2),
                median_seconds=round(seconds[len(seconds) // 2][0], 2),
                largest_task=sizes[-1][1],
                largest_bytes=sizes[-1][0],
                median_bytes=sizes[len(sizes) // 2][0],
            )
            for stage, (seconds, sizes) in self._spreads.items()
        ]

    def add(self, ending: Ending) -> None:
        attempt, result = ending.attempt, ending.outcome
        outcome: Outcome = "cancelled"
        reason, size = "", 0
        if isinstance(result, Failure):
            outcome, reason = "failed", result.reason
        elif result:
            outcome, size = "succeeded", result.bytes_read
        self.outcomes[outcome] += 1
        stage, task, _ = attempt.id
        if outcome == "succeeded" and stage.startswith(("map", "reduce")):
            seconds, sizes = self._spreads.setdefault(stage, ([], []))
            bisect.insort(seconds, (ending.at - attempt.started, task))
            bisect.insort(sizes, (size, task))
            if len(self._spreads) > KEPT_STAGES:
                del self._spreads[next(iter(self._spreads))]
        times = attempt.started, ending.at
        self.spans.append(
            Span(stage, task, attempt.worker, *times, outcome, attempt.backup, reason, size)
        )
