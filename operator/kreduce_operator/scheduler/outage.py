"""How long a job's storage has been away. That is no task's fault, so the job waits for it."""

LONGEST_PAUSE_SECONDS = 10.0
# A task may work for an hour between two short outages, and that hour was no waiting.
LONGEST_GAP_SECONDS = 30.0


class Outage:
    def __init__(self, now: float) -> None:
        self.message = ""
        self.seconds = 0.0
        self._last_seen = now

    def note(self, message: str, now: float) -> None:
        """Another attempt has found the storage away."""
        self.message = message
        self.seconds += min(now - self._last_seen, LONGEST_GAP_SECONDS)
        self._last_seen = now

    @property
    def pause(self) -> float:
        """The seconds until the next try."""
        return min(1 + self.seconds / 4, LONGEST_PAUSE_SECONDS)

    def lasts(self, now: float) -> bool:
        return now - self._last_seen < LONGEST_GAP_SECONDS
