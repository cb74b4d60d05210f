"""The order of a job's stages: plan, then [sample] map [reduce] [until] a round, then commit."""

from enum import StrEnum, auto

from msgspec import Struct


class Kind(StrEnum):
    PLAN = auto()
    SAMPLE = auto()
    MAP = auto()
    REDUCE = auto()
    UNTIL = auto()
    COMMIT = auto()
    CLEAN = auto()


class Position(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    step: int = 0  # from 1; 0 outside the steps
    round: int = 0  # from 1 in a Repeat; otherwise 0

    @property
    def name(self) -> str:
        return self.kind + (f"-{self.step}" * bool(self.step)) + f".{self.round}" * bool(self.round)

    @property
    def lap(self) -> tuple[int, int]:
        """The same for all stages of one step, or of one round of it."""
        return self.step, self.round

    @property
    def makes_pairs(self) -> bool:
        return self.kind in (Kind.MAP, Kind.REDUCE)


class Step(Struct, frozen=True, omit_defaults=True):
    partitions: int = 0
    samples: bool = False
    rounds: int = 0
    until: bool = False

    @property
    def kinds(self) -> list[Kind]:
        wanted = {
            Kind.SAMPLE: self.samples,
            Kind.MAP: True,
            Kind.REDUCE: self.partitions,
            Kind.UNTIL: self.until,
        }
        return [kind for kind, has in wanted.items() if has]


class Route(Struct, frozen=True):
    """What the plan task found: how many splits the input has, and the shape of each step."""

    splits: int
    steps: tuple[Step, ...]

    def after(self, position: Position, converged: bool) -> Position:
        """The next stage. `converged` leaves a Repeat at the end of the present round."""
        if position.step:
            step = self.steps[position.step - 1]
            if later := step.kinds[step.kinds.index(position.kind) + 1 :]:
                return Position(later[0], *position.lap)
            if position.round < step.rounds and not converged:
                return Position(step.kinds[0], position.step, position.round + 1)
        if position.step == len(self.steps):
            return Position(Kind.COMMIT)
        step = self.steps[position.step]
        return Position(step.kinds[0], position.step + 1, min(step.rounds, 1))

    def total(self, position: Position) -> int:
        if position.kind is Kind.REDUCE:
            return self.steps[position.step - 1].partitions
        if position.kind is not Kind.MAP:
            return 1
        # One map task for each file of the step or round before.
        before = self.steps[: position.step - (position.round <= 1)]
        return next((step.partitions for step in reversed(before) if step.partitions), self.splits)

    def is_final(self, position: Position) -> bool:
        return position.step == len(self.steps) and position.kind is self.steps[-1].kinds[-1]

    @property
    def widest(self) -> int:
        return max(self.splits, *(step.partitions for step in self.steps))
