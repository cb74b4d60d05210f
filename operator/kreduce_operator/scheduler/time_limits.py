"""The two limits on a job's time as a whole. A platform says what it sees, and this decides."""

from typing import NamedTuple

from kreduce.model.reasons import Reason
from kreduce.model.spec import Spec


class Situation(NamedTuple):
    age: float  # seconds since the job started or was last resumed
    is_held_up: bool  # it wants a worker, has none, and does not merely wait its turn
    why: str = ""
    lacks_memory: bool = False  # the worker that it wants is for a task which ran out of memory


class TimeLimits:
    def __init__(self, now: float) -> None:
        self._held_up_since = now

    def check(self, spec: Spec, situation: Situation, now: float) -> tuple[Reason, str] | None:
        deadline, limit = spec.active_deadline_seconds, spec.start_timeout_seconds
        if not situation.is_held_up:
            self._held_up_since = now
        if now - self._held_up_since >= limit:
            why = f"{situation.why}; " if situation.why else ""
            return (
                Reason.OUT_OF_MEMORY if situation.lacks_memory else Reason.START_TIMEOUT,
                f"{why}no worker started in {limit} s (startTimeoutSeconds)",
            )
        if deadline and situation.age >= deadline and not spec.suspend:
            message = f"the job did not finish in {deadline} s (activeDeadlineSeconds)"
            return Reason.DEADLINE_EXCEEDED, message
        return None
