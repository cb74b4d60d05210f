"""The living workers: each one's shape, when it was last heard, and whether it keeps failing."""

from collections import Counter
from collections.abc import Set

from kreduce.model.shapes import Shape, WorkerShape

LEASE_SECONDS = 10.0
FIRST_CONTACT_SECONDS = 30.0


def back_off(failures: int) -> float:
    return float(min(0.1 * 2 ** min(failures, 6), 5.0))


class Roster:
    def __init__(self) -> None:
        self._silent_at: dict[str, float] = {}
        self._shapes: dict[str, WorkerShape] = {}
        self._failures: Counter[str] = Counter()  # in a row
        self._rests_until: dict[str, float] = {}

    def expect(self, worker: str, now: float) -> None:
        """It has started, and is silent if it never calls."""
        self._silent_at.setdefault(worker, now + FIRST_CONTACT_SECONDS)

    def hear(self, worker: str, now: float) -> None:
        self._silent_at[worker] = now + LEASE_SECONDS

    def note_shape(self, worker: str, shape: WorkerShape) -> None:
        self._shapes[worker] = shape

    def shape_of(self, worker: str) -> WorkerShape | None:
        """None for a worker that takes any task, or that has not called yet."""
        return self._shapes.get(worker)

    def has_shape(self, shape: Shape) -> bool:
        return any(each.name == shape for each in self._shapes.values())

    def remove(self, worker: str) -> None:
        self._shapes.pop(worker, None)
        self._silent_at.pop(worker, None)
        self.succeeded(worker)

    def silent(self, now: float) -> list[str]:
        return [worker for worker, deadline in self._silent_at.items() if now > deadline]

    def has_other_than(self, workers: Set[str], shape: WorkerShape | None) -> bool:
        others = (worker for worker in self._silent_at if worker not in workers)
        return any(not shape or self.shape_of(worker) in (None, shape) for worker in others)

    def succeeded(self, worker: str) -> None:
        self._failures.pop(worker, None)
        self._rests_until.pop(worker, None)

    def failed(self, worker: str, now: float) -> None:
        """A broken worker fails fast, and would otherwise spoil an attempt of every task."""
        self._failures[worker] += 1
        self.rest(worker, until=now + back_off(self._failures[worker]))

    def rest(self, worker: str, until: float) -> None:
        self._rests_until[worker] = until

    def rests(self, worker: str, now: float) -> bool:
        return now < self._rests_until.get(worker, 0.0)
