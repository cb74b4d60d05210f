"""Words for how far the present stage is, which the bars and `kreduce status` share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kreduce_operator.coordinator.progress import CurrentStage


def describe_outlook(current: "CurrentStage") -> str:
    """Such as `42%, 168 records, about 23 s left`. Empty while there is nothing to tell."""
    words = [f"{current.percent}%"] if current.percent else []
    if current.records:
        words.append(f"{current.records:,} record{'s' * (current.records > 1)}")
    if current.calls_per_second or current.rate:
        limit = f" of {current.rate}" if current.rate else ""
        words.append(f"{current.calls_per_second:,g} calls/s{limit}")
    if current.seconds_left:
        about = "at most" if current.may_end_early else "about"
        scope = f" of step {current.loop}" if current.loop else ""
        words.append(f"{about} {_roughly(current.seconds_left)} left{scope}")
    return ", ".join(words)


def _roughly(seconds: int) -> str:
    if seconds < 120:
        return f"{seconds} s"
    return f"{round(seconds / 60)} min" if seconds < 7200 else f"{round(seconds / 3600)} h"
