"""The tasks of one stage. Each is idle, in progress (it has attempts) or completed (a winner)."""

import bisect
from collections import Counter, deque
from collections.abc import Iterable

from kreduce.ranges import from_ranges, group_ranges, to_ranges, ungroup_ranges
from kreduce_operator.scheduler.attempt import Attempt, AttemptId
from kreduce_operator.scheduler.checkpoint import Counters, SavedStage, add_counters

BACKUP_AFTER_SECONDS = 10.0
BACKUP_AFTER_MEDIANS = 2


class Stage:
    def __init__(self, saved: SavedStage, total: int, hold_until: float = 0.0) -> None:
        """Tasks that were running are held back until `hold_until`, for workers to claim them."""
        self.position = saved.position
        self.name = saved.position.name
        self.generation = saved.generation
        self.total = total
        self.winners = ungroup_ranges(saved.winners)
        self.charged = Counter({task: int(n) for task, n in ungroup_ranges(saved.charged).items()})
        self.counters = saved.counters
        self.running: dict[int, dict[str, Attempt]] = {}
        self.suspects: set[int] = set()  # were running when a worker died
        self.losses: Counter[int] = Counter()
        self._inherited = saved.counters  # of the winners in `saved`, known only as a sum
        self._own: dict[int, Counters] = {}  # of each winner since
        self._tries: Counter[int] = Counter()
        self._durations: list[float] = []
        self._again = dict.fromkeys(from_ranges(saved.running), hold_until)  # task -> not before
        self._fresh = deque(task for task in range(total) if task not in self._again)

    def save(self) -> SavedStage:
        return SavedStage(
            self.position,
            self.generation,
            winners=group_ranges(self.winners),
            charged=group_ranges(self.charged),
            running=to_ranges(self.running),
            counters=self.counters,
        )

    @property
    def complete(self) -> bool:
        return len(self.winners) == self.total

    @property
    def has_idle(self) -> bool:
        return len(self.winners) + len(self.running) < self.total

    def attempts(self) -> list[Attempt]:
        return [attempt for attempts in self.running.values() for attempt in attempts.values()]

    def find(self, id: AttemptId) -> Attempt | None:
        return self.running.get(id.task, {}).get(id.name) if id.stage == self.name else None

    def take_idle(self, now: float, may_run_alone: bool) -> int | None:
        """Retries come first, so that a job with a bug fails early."""
        for task, not_before in self._again.items():
            if not_before <= now and (may_run_alone or task not in self.suspects):
                del self._again[task]
                return task
        while self._fresh:
            task = self._fresh.popleft()
            if not (task in self.winners or task in self.running or task in self._again):
                return task
        return None

    def new_id(self, task: int, epoch: int) -> AttemptId:
        self._tries[task] += 1
        return AttemptId(self.name, task, f"{epoch}-{self.generation}-{self._tries[task]}")

    def start(self, attempt: Attempt) -> None:
        self._again.pop(attempt.id.task, None)
        self.running.setdefault(attempt.id.task, {})[attempt.id.name] = attempt

    def stop(self, attempt: Attempt, not_before: float) -> None:
        task = attempt.id.task
        del self.running[task][attempt.id.name]
        if not self.running[task]:
            del self.running[task]
            if task not in self.winners:
                self._again[task] = not_before

    def win(self, attempt: Attempt, label: str, counters: Counters, now: float) -> None:
        task = attempt.id.task
        self.winners[task] = label
        self._own[task] = counters
        self.counters = add_counters(self.counters, counters)
        self.charged.pop(task, None)
        self.suspects.discard(task)
        if not attempt.adopted:
            bisect.insort(self._durations, now - attempt.started)

    def forget(self, tasks: Iterable[int]) -> None:
        """Makes completed tasks idle again, and takes their counters back."""
        doomed = set(tasks)
        if self._inherited and not doomed <= self._own.keys():
            # One inherited winner's share of the sum is unknown, so they all go.
            doomed |= self.winners.keys() - self._own.keys()
            self._inherited = {}
        for task in sorted(doomed):
            del self.winners[task]
            self._own.pop(task, None)
            self._fresh.append(task)
        self.counters = add_counters(self._inherited, *self._own.values())

    def stragglers(self, now: float) -> list[Attempt]:
        """The attempts that deserve a backup, the slowest first."""
        if self.has_idle or not self._durations:
            return []
        median = self._durations[len(self._durations) // 2]
        cutoff = now - max(BACKUP_AFTER_SECONDS, BACKUP_AFTER_MEDIANS * median)
        late = [
            attempt
            for attempt in self.attempts()
            if attempt.started <= cutoff
            and len(self.running[attempt.id.task]) == 1
            and attempt.id.task not in self.suspects
        ]
        return sorted(late, key=lambda attempt: attempt.started)
