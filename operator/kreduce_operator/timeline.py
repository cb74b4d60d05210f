"""The attempts that this process has seen end: bounded, and stored nowhere."""

from collections import Counter, deque
from typing import Literal, NamedTuple

from kreduce_operator.scheduler.attempt import Ending, Failure

KEPT_ATTEMPTS = 5000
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
        times = attempt.started, ending.at
        self.spans.append(
            Span(stage, task, attempt.worker, *times, outcome, attempt.backup, reason, size)
        )
