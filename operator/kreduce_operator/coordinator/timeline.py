"""The attempts that this process has seen end: bounded, and stored nowhere."""

from collections import Counter, deque
from typing import Literal, NamedTuple

from kreduce_operator.scheduler.attempt import Attempt, Ending, Failure

KEPT_ATTEMPTS = 5000
Outcome = Literal["succeeded", "failed", "cancelled"]
Look = Outcome | Literal["running", "suspended"]


class Span(NamedTuple):
    stage: str
    task: int
    worker: str
    start: float  # on the coordinator's clock, less the time for which the job was suspended
    end: float
    outcome: Look
    backup: bool
    detail: str  # what it reads, or why it failed
    size: int  # the bytes that it reads
    name: str
    records: int  # that its mapper has done
    share: float  # of its input that it has done


class Timeline:
    def __init__(self) -> None:
        self.spans: deque[Span] = deque(maxlen=KEPT_ATTEMPTS)
        self.dropped = 0
        self.outcomes: Counter[Outcome] = Counter()
        self.most_workers = 0  # at once
        self.suspensions: deque[float] = deque(maxlen=KEPT_ATTEMPTS)  # when each began
        self._suspended_at: float | None = None
        self._left_out = 0.0

    def note_suspension(self, is_suspended: bool, now: float) -> None:
        """Call it before `add` for the attempts that a suspension ends."""
        if is_suspended and self._suspended_at is None:
            self._suspended_at = now
            self.suspensions.append(round(now - self._left_out, 4))
        elif not is_suspended and self._suspended_at is not None:
            self._left_out, self._suspended_at = self._left_out + now - self._suspended_at, None

    def span_of(self, attempt: Attempt, until: float, look: Look, detail: str, size: int) -> Span:
        """An attempt's span, by the worker's account if any."""
        (stage, task, name), account = attempt.id, attempt.account
        start = min(attempt.began, until)
        end = min(start + account.seconds, until) if account.seconds else until
        return Span(
            stage=stage,
            task=task,
            worker=attempt.worker,
            start=round(start - self._left_out, 4),
            end=round(end - self._left_out, 4),
            outcome=look,
            backup=attempt.backup,
            detail=detail,
            size=size,
            name=name,
            records=account.records,
            share=round(account.share, 3),
        )

    def add(self, ending: Ending) -> Span:
        attempt, result = ending.attempt, ending.outcome
        outcome: Outcome = "cancelled"
        detail, size = "", attempt.account.size
        if isinstance(result, Failure):
            outcome, detail = "failed", result.reason
        elif result:
            outcome, detail, size = "succeeded", result.input, result.bytes_read
        self.outcomes[outcome] += 1
        look: Look = outcome if result or self._suspended_at is None else "suspended"
        span = self.span_of(attempt, ending.at, look, detail, size)
        if result or attempt.has_begun:
            self.dropped += len(self.spans) == KEPT_ATTEMPTS
            self.spans.append(span)
        return span
