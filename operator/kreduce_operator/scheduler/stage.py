"""The tasks of one stage. Each is idle, in progress (it has attempts) or completed (a winner)."""

import bisect
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable

from kreduce.model.lineage import Lineage
from kreduce.model.ranges import from_ranges, group_ranges, to_ranges, ungroup_ranges
from kreduce.model.stages import FOUND_BY, Node, run_name
from kreduce.model.totals import exact_totals
from kreduce_operator.scheduler.attempt import Attempt, AttemptId, Reuse, Success
from kreduce_operator.scheduler.checkpoint import Counters, SavedStage, add_counters

BACKUP_AFTER_SECONDS = 10.0
BACKUP_AFTER_MEDIANS = 2
# A slow mapper's task gets one only if a single call holds it up. Mostly it has set that call apart
# by then, and ended.
STUCK_AFTER_SECONDS = 15.0
STUCK_AFTER_MEDIANS = 4


class Stage:
    def __init__(self, node: Node, saved: SavedStage, hold_until: float = 0.0) -> None:
        """Tasks that were running are held back until `hold_until`, for workers to claim them."""
        self.node = node
        self.round = saved.round
        self.name = run_name(node.name, saved.round)
        self.generation = saved.generation
        self.lineage = Lineage(node.tasks_in(saved.round), saved.handovers)
        self.deleted = saved.deleted  # its files
        self.retired = saved.retired
        self.reused, self.why = saved.reused, saved.why
        self._index = saved.node
        self.winners = ungroup_ranges(saved.winners)
        bits = reversed(f"{int(saved.empty or '0', 16):b}")
        self.empty = {task for task, bit in enumerate(bits) if bit == "1"}
        self.charged = Counter({task: int(n) for task, n in ungroup_ranges(saved.charged).items()})
        self.counters = saved.counters
        self.running: dict[int, dict[str, Attempt]] = {}
        self.suspects: set[int] = set()  # were running when a worker died
        self.failed_on: dict[int, set[str]] = {}
        self.disruptions: Counter[int] = Counter()  # how often a task's worker went away
        self._by_worker: dict[str, dict[AttemptId, Attempt]] = {}
        self._inherited = saved.counters  # of the winners in `saved`, known only as a sum
        self._own: dict[int, Counters] = {}  # of each winner since
        self._tries: Counter[int] = Counter()
        self._durations = [] if saved.median is None else [saved.median]
        self._again = dict.fromkeys(from_ranges(saved.running), hold_until)  # task -> not before
        self._unclaimed = set(self._again)
        self.doublings: dict[int, int] = {}  # of the memory that an unfinished task needs
        for task, doublings in ungroup_ranges(saved.doublings).items():
            self.enlarge(task, int(doublings))
        unfinished = () if self.complete else range(self.total)
        self._fresh = deque(task for task in unfinished if task not in self._again)

    def save(self) -> SavedStage:
        bits = "".join("01"[task in self.empty] for task in range(self.total if self.empty else 0))
        return SavedStage(
            self._index,
            self.round,
            self.generation,
            winners=group_ranges(self.winners),
            charged=group_ranges(self.charged),
            running=to_ranges(self.running),
            doublings=group_ranges(self.doublings),
            empty=f"{int(bits[::-1], 2):x}" if bits else "",
            median=round(self._median, 1) if self._durations else None,
            counters=self.counters,
            deleted=self.deleted,
            retired=self.retired,
            reused=self.reused,
            why=self.why,
            handovers=self.lineage.handovers,
        )

    @property
    def total(self) -> int:
        return self.lineage.total

    @property
    def complete(self) -> bool:
        return self.done == self.total

    @property
    def done(self) -> int:
        return self.total if self.retired else len(self.winners)

    @property
    def idle(self) -> int:
        return self.total - self.done - len(self.running)

    @property
    def _median(self) -> float:
        return self._durations[len(self._durations) // 2]

    @property
    def busy_workers(self) -> Collection[str]:
        """Those that have been busy for longest come first."""
        return self._by_worker.keys()

    def attempts_of(self, worker: str) -> list[Attempt]:
        return list(self._by_worker.get(worker, {}).values())

    def attempts(self) -> list[Attempt]:
        return [attempt for attempts in self.running.values() for attempt in attempts.values()]

    def find(self, id: AttemptId) -> Attempt | None:
        return self.running.get(id.task, {}).get(id.name) if id.stage == self.name else None

    def has_due_task(self, now: float) -> bool:
        waiting = len(self._again)
        return self.idle > waiting or any(due <= now for due in self._again.values())

    def hold_unclaimed(self, until: float) -> None:
        """Holds the tasks that were running back for longer."""
        for task in self._unclaimed & self._again.keys():
            self._again[task] = max(self._again[task], until)

    def retry_later(self, task: int, failures: int, not_before: float) -> None:
        """For a new task whose one record has failed in another."""
        self.charged[task], self._again[task] = failures, not_before

    def enlarge(self, task: int, doublings: int) -> None:
        """From now on the unfinished task runs alone, in a worker with that much more memory."""
        self.doublings[task] = max(doublings, self.doublings.get(task, 0))
        self.suspects.add(task)
        if task not in self.running:
            self._again.setdefault(task, 0.0)

    def take_retry(self, now: float, suits: Callable[[int, float], bool]) -> int | None:
        """A task that has run before. `suits` is asked with the seconds that it has waited."""
        for task, not_before in self._again.items():
            if not_before <= now and suits(task, now - not_before):
                del self._again[task]
                return task
        return None

    def take_fresh(self) -> int | None:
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
        self._unclaimed.discard(attempt.id.task)
        self.running.setdefault(attempt.id.task, {})[attempt.id.name] = attempt
        self._by_worker.setdefault(attempt.worker, {})[attempt.id] = attempt

    def stop(self, attempt: Attempt, not_before: float) -> None:
        task = attempt.id.task
        del self.running[task][attempt.id.name]
        del self._by_worker[attempt.worker][attempt.id]
        if not self._by_worker[attempt.worker]:
            del self._by_worker[attempt.worker]
        if not self.running[task]:
            del self.running[task]
            if task not in self.winners:
                self._again[task] = not_before

    def win(self, attempt: Attempt, success: Success, now: float) -> None:
        task = attempt.id.task
        self.winners[task] = attempt.id.name
        if success.empty:
            self.empty.add(task)
        self._own[task] = success.counters
        self.counters = add_counters(self.counters, success.counters)
        doublings = self.doublings.pop(task, 0)
        for record in (self.charged, self.failed_on, self.disruptions):
            record.pop(task, None)
        self.suspects.discard(task)
        if success.pieces:
            self._fresh += (pieces := self.lineage.add(task, success.pieces))
            for piece in pieces if doublings else ():  # a model is as large for each
                self.enlarge(piece, doublings)
        elif not attempt.adopted:
            bisect.insort(self._durations, now - attempt.started)
        if self.complete:  # so that a later stage finds the same floats in every run
            self.counters = exact_totals((self._inherited, *self._own.values()))

    def take_from_cache(self, reuse: Reuse, lookup: str) -> None:
        """Before any task has run. `lookup` is the attempt that found them."""
        self.lineage = Lineage(self.lineage.planned, reuse.handovers)
        self._fresh = deque(range(self.total))
        self.winners = {task: FOUND_BY + lookup for task in reuse.tasks if task < self.total}
        self.counters = self._inherited = reuse.counters
        self.reused, self.why = min(reuse.spared, self.done), reuse.why

    def forget(self, tasks: Iterable[int]) -> bool:
        """Makes completed tasks idle again, and takes their counters back.

        Returns False, and does nothing, if one has pieces: it would cut its rest otherwise now.
        """
        doomed = set(tasks)
        # One inherited winner's share of the sum is unknown, so they all go.
        all_inherited_go = self._inherited and not doomed <= self._own.keys()
        doomed |= self.winners.keys() - self._own.keys() if all_inherited_go else set()
        if not doomed.isdisjoint(self.lineage.pieces):
            return False
        if all_inherited_go:
            self._inherited = {}
        for task in sorted(doomed):
            del self.winners[task]
            self._own.pop(task, None)
            self.empty.discard(task)
            self._fresh.append(task)
        self.counters = add_counters(self._inherited, *self._own.values())
        return True

    def retire(self) -> None:
        """Forgets all but the counters, which keeps the checkpoint small."""
        self.retired, planned = True, self.lineage.planned
        pieces = self.total - planned
        self.lineage = Lineage(planned, [(0, pieces)] if pieces else [])
        for record in (self.winners, self.empty, self._own, self._tries, self._durations):
            record.clear()

    def stragglers(self, now: float) -> list[Attempt]:
        """The attempts that deserve a backup, the slowest first."""
        if self.idle or not self._durations:
            return []
        cutoff = now - max(BACKUP_AFTER_SECONDS, BACKUP_AFTER_MEDIANS * self._median)
        stuck_since = now - max(STUCK_AFTER_SECONDS, STUCK_AFTER_MEDIANS * self._median)
        late = [
            attempt
            for attempt in self.attempts()
            if attempt.started <= cutoff
            and (attempt.advanced <= stuck_since or not (attempt.is_slow or self.lineage.pieces))
            and len(self.running[attempt.id.task]) == 1
            and attempt.id.task not in self.suspects
            and not attempt.gets_no_backup
        ]
        return sorted(late, key=lambda attempt: attempt.started)

    def overtaken(self) -> list[Attempt]:
        """Of two attempts with slow calls, the one behind, once the stuck call has been passed."""
        behind = []
        for rivals in (each.values() for each in self.running.values() if len(each) == 2):
            last, first = sorted(rivals, key=lambda attempt: attempt.account.records)
            if first.is_slow and first.account.records > max(each.stuck_at for each in rivals):
                behind.append(last)
        return behind
