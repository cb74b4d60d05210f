"""How far the present stage is, and how long it still needs, by what its attempts report."""

import heapq
from collections import deque
from statistics import mean

from kreduce_operator.scheduler.attempt import Attempt, Ending, Success
from kreduce_operator.scheduler.stage import Stage

WINDOW_SECONDS = 30.0  # an attempt's pace is that of about this long, so a slow start is forgotten
# An attempt that has stood still for so many of its usual steps has no pace any more.
STANDSTILL_STEPS, STANDSTILL_SECONDS = 3, 5.0
FEW_WAVES = 4  # with more idle tasks than this for each that runs, the stage's throughput decides


class _Course:
    """The times at which an attempt's share was seen to grow."""

    def __init__(self) -> None:
        self._points: deque[tuple[float, float]] = deque()

    def note(self, now: float, share: float) -> None:
        points = self._points
        if share > (points[-1][1] if points else 0):
            points.append((now, share))
            while len(points) > 2 and points[1][0] < now - WINDOW_SECONDS:
                points.popleft()

    def seconds_left(self, now: float, began: float | None) -> float | None:
        points = [*self._points]
        if len(points) == 1 and began is not None:
            points.insert(0, (began, 0.0))
        if len(points) < 2:
            return None
        (start, first), (end, last) = points[0], points[-1]
        step = (end - start) / (len(points) - 1)
        if now - end > max(STANDSTILL_STEPS * step, STANDSTILL_SECONDS):
            return None
        return max(0.0, (1 - last) * (end - start) / (last - first) - min(now - end, step))


class Pace:
    """Of one stage. `records` are those of the tasks that an earlier operator process saw end."""

    def __init__(self, stage: Stage, records: int = 0) -> None:
        self.stage = stage
        self.completed_records = records
        self._courses: dict[Attempt, _Course] = {}
        self._timed, self._seconds = 0, 0.0  # the completed tasks whose time is known, and its sum
        self._own_shares: dict[int, float] = {}  # of the tasks that handed the rest over
        self._ended_calls = 0
        self._calls: deque[tuple[float, int]] = deque()  # their total at some recent times
        self.resume()

    def resume(self) -> None:
        """Measures the throughput afresh: a suspension's wait and lost work say nothing of it."""
        self._since: float | None = None
        self._completed = 0

    def note_heartbeat(self, attempt: Attempt, now: float) -> None:
        if attempt.account.share:
            self._courses.setdefault(attempt, _Course()).note(now, attempt.account.share)

    def note_ending(self, ending: Ending) -> None:
        attempt = ending.attempt
        self._courses.pop(attempt, None)
        self._ended_calls += attempt.account.calls
        if isinstance(ending.outcome, Success) and attempt.id.stage == self.stage.name:
            self.completed_records += attempt.account.records
            if ending.outcome.pieces:
                self._own_shares[attempt.id.task] = attempt.account.share
            elif not attempt.adopted:
                self._timed += 1
                self._seconds += attempt.account.seconds or ending.at - attempt.began
                self._completed += 1
                self._since = min(
                    attempt.started, ending.at if self._since is None else self._since
                )

    @property
    def records(self) -> int:
        return self.completed_records + sum(each.account.records for each in self._leaders())

    @property
    def share(self) -> float:
        """Planned tasks count alike, since the size of one is known only when it runs."""
        stage, lineage = self.stage, self.stage.lineage
        shares = {each.id.task: each.account.share for each in self._leaders()}
        if stage.complete or not lineage.pieces:
            return (stage.done + sum(shares.values())) / stage.total
        shares |= dict.fromkeys(stage.winners, 1.0)
        for task, pieces in reversed(lineage.pieces.items()):
            own = self._own_shares.get(task, 0.0)
            shares[task] = own + (1 - own) * mean(shares.get(piece, 0.0) for piece in pieces)
        return sum(shares.get(task, 0.0) for task in range(lineage.planned)) / lineage.planned

    def calls_per_second(self, now: float) -> float:
        """Over about WINDOW_SECONDS, from the times at which this was asked."""
        points = self._calls
        total = self._ended_calls + sum(each.account.calls for each in self.stage.attempts())
        if total or points:
            points.append((now, total))
        while len(points) > 2 and points[1][0] < now - WINDOW_SECONDS:
            points.popleft()
        seconds = now - points[0][0] if points else 0
        return max(0, total - points[0][1]) / seconds if seconds > 0.5 else 0.0

    def seconds_left(self, now: float) -> float | None:
        """None if nothing tells, as when a task is overdue and does not say how far it is."""
        attempts = [each for each in self.stage.attempts() if each.has_begun]
        own = {each: self._left_of(each, now) for each in attempts}
        whole = [
            now - each.began + left
            for each, left in own.items()
            if left is not None and not each.adopted
        ]
        count = self._timed + len(whole)
        usual = (self._seconds + sum(whole)) / count if count else None
        ends: dict[int, float] = {}  # of each running task, by the attempt that will be first
        for attempt, left in own.items():
            if left is None and usual is not None and now - attempt.began <= usual:
                left = usual - (now - attempt.began)
            if left is not None:
                ends[attempt.id.task] = min(left, ends.get(attempt.id.task, left))
        running = len({each.id.task for each in attempts})
        waiting = self.stage.total - self.stage.done - running
        if not waiting:
            return max(ends.values(), default=0.0) if len(ends) == running else None
        if self._since is not None and waiting > FEW_WAVES * running:
            under_way = sum(each.account.share for each in self._leaders())
            pace = (now - self._since) / (self._completed + under_way)
            return max([pace * (waiting + running - under_way), *ends.values()])
        if usual is None or not running:
            return None
        return _last_end([*ends.values(), *[usual] * (running - len(ends))], waiting, usual)

    def _left_of(self, attempt: Attempt, now: float) -> float | None:
        if not (course := self._courses.get(attempt)):
            return None
        return course.seconds_left(now, None if attempt.adopted else attempt.began)

    def _leaders(self) -> list[Attempt]:
        """Of each running task, the attempt that is furthest."""
        return [
            max(rivals.values(), key=lambda each: (each.account.share, each.account.records))
            for rivals in self.stage.running.values()
        ]


def _last_end(ends: list[float], waiting: int, seconds: float) -> float:
    """When all is over, if each waiting task takes `seconds` in the first process that is free."""
    if waiting > FEW_WAVES * len(ends):
        return max(*ends, mean(ends) + waiting * seconds / len(ends))
    heapq.heapify(ends)
    for _ in range(waiting):
        heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)
