"""Which shapes of worker a stage needs, and how many of each may work on it."""

from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from kreduce.model.rate import parse_rate
from kreduce.model.shapes import Shape, has_own_shape
from kreduce.model.spec import Spec
from kreduce.model.stages import StageGraph, StageKind
from kreduce_operator.scheduler.roster import Roster
from kreduce_operator.scheduler.stage import Stage


class Placement(NamedTuple):
    stage: Stage
    needed: str  # the step whose shape of worker is started for it. Empty: the job's
    own: str  # the shape of its step, whose workers may always do it
    workers: int  # the most for it
    is_capped: bool  # whether that is its step's number, which binds workers started by hand too
    rate: str = ""  # of its step, if it calls the mapper

    def shares(self) -> dict[Shape, int]:
        """The workers for each size of memory that the stage's tasks need, the smallest first.

        Most go to the smallest, so that pods are not swapped for each task. One goes to the
        largest, so that a task which fits nowhere fails the job early.
        """
        stage, left = self.stage, self.workers
        tasks = Counter(stage.doublings.values())
        tasks[0] = stage.total - stage.done - len(stage.doublings)
        smallest, *larger = sorted(+tasks) or [0]
        shares = {smallest: min(tasks[smallest], max(1, left - bool(larger)))}
        for doublings in reversed(larger):
            shares[doublings] = min(tasks[doublings], left - sum(shares.values()))
        return {Shape(self.needed, n): shares[n] for n in sorted(shares) if shares[n]}

    def admits(self, worker: str, roster: Roster) -> bool:
        """Whether the worker may get a task. Busy ones beyond a limit get no further one."""
        shape, busy = roster.shape_of(worker), self.stage.busy_workers
        if shape and shape.step not in (self.needed, self.own):
            return False
        if self.is_capped and not _has_seat(worker, busy, self.workers):
            return False
        if not (shape and self.stage.doublings):
            return True
        share = self.shares().get(Shape(self.needed, shape.doublings), 0)
        peers = [each for each in busy if roster.shape_of(each) == shape]
        return _has_seat(worker, peers, share)


def _has_seat(worker: str, busy: Collection[str], seats: int) -> bool:
    return len(busy) < seats or worker in islice(busy, seats)


def placement_of(stage: Stage, graph: StageGraph, spec: Spec) -> Placement:
    node = stage.node
    settings = graph.settings_of(node.step, spec)
    own = node.step if has_own_shape(settings) else ""
    # These run none of the step's functions, so a step that the cache has starts no pod. But a
    # template may change the files that they see, and a loop would swap its pods in each round.
    is_light = node.kind in (StageKind.LOOKUP, StageKind.SURVEY)
    if own and is_light and not (settings.template or stage.round):
        return Placement(stage, "", own, spec.workers, is_capped=False)
    rate = settings.rate if node.kind in (StageKind.SAMPLE, StageKind.MAP) else None
    # A step is fused only if the spec does not name it. Limits that come later bind the stage.
    added = [spec.steps[name] for name in node.fused if name in spec.steps]
    rate = min(filter(None, (rate, *(each.rate for each in added))), key=parse_rate, default="")
    workers = min((each.workers for each in added if each.workers), default=settings.workers)
    return Placement(stage, own, own, workers or spec.workers, bool(workers), rate)
