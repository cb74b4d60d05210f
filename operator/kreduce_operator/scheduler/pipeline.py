"""The stages of a job so far: what each reads, and what goes when a file is lost."""

from collections.abc import Collection

from kreduce.ranges import group_ranges
from kreduce_operator.scheduler.checkpoint import (
    Checkpoint,
    Counters,
    Past,
    SavedStage,
    add_counters,
)
from kreduce_operator.scheduler.route import Kind, Position
from kreduce_operator.scheduler.stage import Stage


class Pipeline:
    """All of `stages` but the last are complete. The first is always the plan."""

    def __init__(self, checkpoint: Checkpoint, hold_until: float) -> None:
        self.route = checkpoint.route
        self.past = checkpoint.past
        # Raised by each rollback, so that attempts which read the old files can be told apart.
        self.generation = checkpoint.generation
        self.stages = [self._build(saved, hold_until) for saved in checkpoint.stages]

    def _build(self, saved: SavedStage, hold_until: float = 0.0) -> Stage:
        return Stage(saved, self.route.total(saved.position) if self.route else 1, hold_until)

    def named(self, name: str) -> Stage | None:
        return next((stage for stage in self.stages if stage.name == name), None)

    def source(self, stage: Stage) -> Stage | None:
        """The stage whose pairs `stage` reads, unless that is the input or has been retired."""
        earlier = self.stages[: self.stages.index(stage)]
        return next((other for other in reversed(earlier) if other.position.makes_pairs), None)

    def counters(self) -> Counters:
        return add_counters(self.past.counters, *(stage.counters for stage in self.stages))

    def given_counters(self) -> Counters:
        """What the last stage sees as `kreduce.counters`."""
        position = self.stages[-1].position
        laps = [s.position.lap for s in self.stages[1:] if s.position.lap != position.lap]
        if position.kind is Kind.UNTIL:
            return self._lap_counters(position.lap)
        return self._lap_counters(laps[-1]) if laps else self.past.last_counters

    def _lap_counters(self, lap: tuple[int, int]) -> Counters:
        return add_counters(*(s.counters for s in self.stages if s.position.lap == lap))

    def advance(self, converged: bool) -> None:
        assert self.route
        position = self.route.after(self.stages[-1].position, converged)
        self.stages.append(self._build(SavedStage(position, self.generation)))
        if position.kind is Kind.MAP:
            self._retire()

    def _retire(self) -> None:
        """Keeps what the new stage reads, and what that would be made again from."""
        source = self.source(self.stages[-1])
        oldest = source and self.source(source)
        if not oldest:
            return
        old = [stage for stage in self.stages[1:] if stage.position.lap < oldest.position.lap]
        if not old:
            return
        totals = {(at.kind, at.step): (at, total) for at, total in self.past.totals}
        for stage in old:
            if (at := stage.position).makes_pairs:
                _, earlier = totals.get((at.kind, at.step), (at, 0))
                totals[at.kind, at.step] = at, earlier + stage.total
        self.past = Past(
            totals=list(totals.values()),
            counters=add_counters(self.past.counters, *(stage.counters for stage in old)),
            last_counters=self._lap_counters(old[-1].position.lap),
            last_stages=[stage.name for stage in old],
            first_map=self.first_map()[1],
        )
        self.stages = [stage for stage in self.stages if stage not in old]

    def first_map(self) -> tuple[Position, dict[str, str]]:
        assert self.route
        position = Position(Kind.MAP, 1, min(self.route.steps[0].rounds, 1))
        stage = self.named(position.name)
        return position, group_ranges(stage.winners) if stage else self.past.first_map

    def can_remake(self, stage: Stage) -> bool:
        if stage.position.kind is Kind.PLAN:
            return True
        return not self.past.totals or self.source(stage) is not None

    def roll_back(self, stage: Stage, tasks: Collection[int]) -> None:
        """Job code may be random, so all that came after the lost winners goes with them."""
        self.generation += 1
        del self.stages[self.stages.index(stage) + 1 :]
        stage.forget(tasks)
        if stage.position.kind is Kind.PLAN:
            self.route, self.past = None, Past()
