"""Words for what fails a job."""

from kreduce.model.reasons import FATAL
from kreduce.model.spec import MAX_COUNTERS
from kreduce_operator.scheduler.attempt import AttemptId, Failure
from kreduce_operator.scheduler.checkpoint import Counters


def describe(id: AttemptId, failure: Failure, count: int) -> str:
    """One line on a failure. The cause comes first, since a terminal cuts the end off."""
    place = f" at {failure.place}" if failure.place and failure.place not in failure.message else ""
    if failure.reason in FATAL:
        return failure.message + place
    attempts = f"{count} failed attempt" + "s" * (count != 1)
    return f"{failure.message}{place} ({id.stage} task {id.task}, {attempts})"


def counter_problem(counters: Counters) -> str | None:
    if sum(not name.startswith("kreduce.") for name in counters) > MAX_COUNTERS:
        return f"a job may have {MAX_COUNTERS} counters: yield pairs for more totals than that"
    for name, value in counters.items():
        if not abs(value) < (2**63 if isinstance(value, int) else float("inf")):
            return f"the counter {name!r} does not fit in 64 bits"
    return None
