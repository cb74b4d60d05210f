"""The attempts that this process has seen end: bounded, and stored nowhere."""

from collections import Counter, deque
from typing import Literal, NamedTuple

from kreduce_operator.scheduler.attempt import Attempt, Ending, Failure

KEPT_ATTEMPTS = 5000
Outcome = Literal["succeeded", "failed", "cancelled"]


class Span(NamedTuple):
    stage: str
    task: int
    worker: str
    start: float  # on the coordinator's clock
    end: float
    outcome: Outcome | Literal["running"]
    backup: bool
    detail: str  # what it reads, or why it failed
    size: int  # the bytes that it reads
    name: str


def span_of(
    attempt: Attempt, until: float, outcome: Outcome | Literal["running"], detail: str, size: int
) -> Span:
    """An attempt's span, by the worker's account if any: a task in a batch first waits."""
    (stage, task, name), (waited, seconds, _) = attempt.id, attempt.account
    start = min(attempt.started + (0 if attempt.adopted else waited), until)
    end = min(start + seconds, until) if seconds else until
    times = round(start, 4), round(end, 4)
    return Span(stage, task, attempt.worker, *times, outcome, attempt.backup, detail, size, name)


class Timeline:
    def __init__(self) -> None:
        self.spans: deque[Span] = deque(maxlen=KEPT_ATTEMPTS)
        self.dropped = 0
        self.outcomes: Counter[Outcome] = Counter()
        self.most_workers = 0  # at once

    def add(self, ending: Ending) -> Span:
        attempt, result = ending.attempt, ending.outcome
        outcome: Outcome = "cancelled"
        detail, size = "", attempt.account.size
        if isinstance(result, Failure):
            outcome, detail = "failed", result.reason
        elif result:
            outcome, detail, size = "succeeded", result.input, result.bytes_read
        self.outcomes[outcome] += 1
        span = span_of(attempt, ending.at, outcome, detail, size)
        if result or attempt.has_begun:
            self.dropped += len(self.spans) == KEPT_ATTEMPTS
            self.spans.append(span)
        return span
