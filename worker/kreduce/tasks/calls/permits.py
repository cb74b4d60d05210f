"""Spaces a process's calls by its share of the step's rate."""

import time

from kreduce.model.pulse import Pulse

LONGEST_WAIT = 0.05  # seconds, after which the share may have changed


class _Permits:
    """A bucket that holds one call at most. So a process never makes up for lost time."""

    def __init__(self) -> None:
        self._level, self._since = 1.0, 0.0

    def take(self, pulse: Pulse) -> float:
        """0 if a call may begin now, and else the seconds to wait before asking again."""
        if not pulse.rate[0]:
            return 0.0
        (per_second, ends), now = pulse.rate_share, time.monotonic()
        per_second = per_second if now < ends else 0.0
        seconds, self._since = now - self._since, now
        self._level = min(1.0, self._level + seconds * per_second)
        if per_second and self._level >= 1:
            self._level = 0.0
            return 0.0
        pulse.advance()  # the task is not stuck
        return min((1 - self._level) / per_second, LONGEST_WAIT) if per_second else LONGEST_WAIT


permits = _Permits()
