"""How many workers a job has use for. It grows at once, and shrinks only after a while.

Workers of a shape that the present stage cannot use go at once. They may be dear, or may hold the
quota or the node that the needed shape is waiting for.
"""

import math
from collections import deque
from typing import NamedTuple

from kreduce.model.shapes import JOB_SHAPE, Shape
from kreduce_operator.scheduler.scheduler import Scheduler
from kreduce_operator.scheduler.stage import Stage

# A new pod takes seconds, or minutes with a new node, so a short narrow stage keeps its workers.
KEEP_SECONDS = 30.0
TASKS_A_SPARE = 10  # the share of workers that stays for backup attempts


class Staffing(NamedTuple):
    wanted: dict[Shape, int]  # to be started if they are missing, the least memory first
    kept: dict[Shape, int]  # idle workers beyond these are given back
    most: int  # of all shapes together, busy or not


def usable_workers(stage: Stage, has_backups: bool) -> int:
    left = stage.total - stage.done
    return left + (math.ceil(left / TASKS_A_SPARE) if has_backups and stage.node.moves_data else 0)


class Demand:
    def __init__(self) -> None:
        self._shape = JOB_SHAPE
        self._needs: deque[tuple[int, float]] = deque()  # each lower and later than the one before
        self._planned_at = math.inf

    def staffing(self, scheduler: Scheduler, now: float) -> Staffing:
        spec, placement = scheduler.spec, scheduler.placement
        if scheduler.suspended or scheduler.cleaned:
            return Staffing({}, {}, 0)
        if scheduler.stage.doublings:
            self._needs.clear()
            return Staffing(shares := placement.shares(), shares, placement.workers)
        if scheduler.verdict or not scheduler.is_planned:
            return Staffing({JOB_SHAPE: 1}, {JOB_SHAPE: spec.workers}, spec.workers)
        self._planned_at = min(self._planned_at, now)
        shape, own = Shape(placement.needed), Shape(placement.own)
        if own != shape and scheduler.roster.has_shape(own):  # they stay through their lookups
            most = scheduler.history.graph.settings_of(own.step, spec).workers or spec.workers
            return Staffing({own: 1}, {own: most}, most)
        widest = scheduler.history.width()
        need = min(usable_workers(scheduler.stage, spec.backup_tasks), widest)
        if now == self._planned_at and own == JOB_SHAPE:
            need = widest  # those of the widest stage start while the first stages run
        wanted = {shape: min(placement.workers, self._recent_peak(shape, max(need, 1), now))}
        return Staffing(wanted, wanted, placement.workers)

    def _recent_peak(self, shape: Shape, need: int, now: float) -> int:
        """The highest need for this shape in the last KEEP_SECONDS."""
        needs = self._needs
        while needs and (needs[-1][0] <= need or shape != self._shape):
            needs.pop()
        needs.append((need, now))
        self._shape = shape
        while now - needs[0][1] > KEEP_SECONDS:
            needs.popleft()
        return needs[0][0]
