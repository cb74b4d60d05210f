"""What the plan tells the scheduler: the job's stages, and which reads which.

What a stage does is not here. That stands in the plan file, which only workers read.
"""

import re
from enum import IntEnum, StrEnum, auto

from msgspec import Struct, field

from kreduce.model.shapes import step_settings
from kreduce.model.spec import Spec, StepSpec

PLAN, COMMIT, CLEAN = "plan", "commit", "clean"
# A task that the cache had is won by the attempt that found it there, under this prefix.
FOUND_BY = "found-"
MAX_STAGES = 2000
MAX_GRAPH_BYTES = 256 << 10  # as JSON, since the graph is part of the job's status


class StageKind(StrEnum):
    """A stage's name begins with its kind, for people. Code asks for the kind."""

    PLAN = auto()
    LOOKUP = auto()
    SURVEY = auto()
    SAMPLE = auto()
    MAP = auto()
    MERGE = auto()
    REDUCE = auto()
    KEEP = auto()
    UNTIL = auto()
    COMMIT = auto()  # also the stages that do a share of it


class Need(IntEnum):
    """What a stage needs of an earlier one. Each includes those above it."""

    COUNTERS = 0
    WINNERS = 1  # which attempt of each task won, and so which staged files count
    FILES = 2  # the winners' intermediate files


class Round(IntEnum):
    """Which run of the earlier stage an edge means, where either of the two is in a loop."""

    LATEST = 0
    FIRST = 1  # that of the earlier stage's first round
    PREVIOUS = 2  # that of the round before the reader's. The first round has no such edge
    ENTRY = 3  # the latest, but only the reader's first round has this edge


class Edge(Struct, frozen=True, array_like=True, omit_defaults=True):
    stage: int  # an index into StageGraph.nodes
    need: Need = Need.FILES
    round: Round = Round.LATEST


class Node(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A stage. In a loop it runs once a round, under the name NAME.ROUND."""

    name: str
    tasks: int = 1
    reads: tuple[Edge, ...] = ()  # besides the plan, which all read
    first_tasks: int = 0  # in the first round of its loop, if that differs
    step: str = ""  # the user's step that it belongs to
    moves_data: bool = False  # then the status lists it, and a slow task gets a backup
    commits: bool = False  # then it changes the output, and must not be stopped half-way
    looks_up: bool = False  # then its result says which tasks of the next stage are in the cache
    kind: StageKind = StageKind.PLAN
    fused: tuple[str, ...] = ()  # later steps whose mappers run in its tasks

    def tasks_in(self, round: int) -> int:
        return self.first_tasks if round == 1 and self.first_tasks else self.tasks


class Loop(Struct, frozen=True, omit_defaults=True, rename="camel"):
    first: int
    last: int
    at_most: int
    until: bool = False  # whether the last stage must say that the loop may end

    @property
    def stages(self) -> range:
        return range(self.first, self.last + 1)


class StepOutline(Struct, frozen=True, omit_defaults=True):
    """A step, as people are shown it. Sources are steps, `step[tag]` and `input NAME`."""

    name: str
    sources: tuple[str, ...] = ()
    side: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    asks: StepSpec = StepSpec()  # what its code says. `spec.steps` wins over it


class StageGraph(Struct, frozen=True, omit_defaults=True):
    nodes: tuple[Node, ...] = (Node(PLAN),)  # in the order in which they run
    loops: tuple[Loop, ...] = ()
    steps: tuple[StepOutline, ...] = ()
    # A plan file of version 1 does not say what its stages do, so tasks are then sent this graph.
    plan_lacks_work: bool = field(default=False, name="released")
    # If TableSteps are fused: the graph in which they are not. See `tasks/tables/fused.py`.
    fallback: "StageGraph | None" = None
    is_fallback: bool = False

    def run_order(self) -> dict[str, tuple[int, int]]:
        """For each stage: where it or its loop begins, and its own index. Rounds lie between."""
        loops = map(self.loop_of, range(len(self.nodes)))
        places = enumerate(zip(self.nodes, loops, strict=True))
        return {node.name: (loop.first if loop else at, at) for at, (node, loop) in places}

    def settings_of(self, step: str, spec: Spec) -> StepSpec:
        asks = next((each.asks for each in self.steps if each.name == step), None)
        return StepSpec() if asks is None else step_settings(step, asks, spec)

    def loop_of(self, stage: int) -> Loop | None:
        return next((loop for loop in self.loops if loop.first <= stage <= loop.last), None)


def slug(step: str) -> str:
    """A step's name as part of a stage's, and so of a path. Some disks ignore case."""
    return re.sub(r"[^-\w]", "_", step.lower())[:60]


def run_name(stage: str, round: int) -> str:
    return f"{stage}.{round}" if round else stage


def split_run_name(name: str) -> tuple[str, int]:
    """The stage and the round, which is 0 outside a loop."""
    stage, _, round = name.partition(".")
    return stage, int(round or 0)
