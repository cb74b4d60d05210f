"""All that a coordinator saves. Another can go on from this alone."""

from msgspec import Struct

from kreduce.model.lineage import Handover
from kreduce.model.stages import StageGraph

Counters = dict[str, int | float]
FORMAT = 3


class SavedStage(Struct, omit_defaults=True):
    node: int = 0
    round: int = 0  # from 1 in a loop
    generation: int = 0
    winners: dict[str, str] = {}  # attempt -> index ranges
    charged: dict[str, str] = {}  # number of failures -> index ranges
    running: str = ""
    doublings: dict[str, str] = {}  # of the memory that unfinished tasks need -> index ranges
    # The winners without a file, as a bitmap in hex. They may be scattered, and ranges would
    # then be longer.
    empty: str = ""
    median: float | None = None  # the seconds that a task took
    counters: Counters = {}
    deleted: bool = False  # its files
    retired: bool = False  # complete, and only its counters are kept
    reused: int = 0  # tasks that an earlier job left in the cache
    why: str = ""  # for people: why the other tasks ran
    handovers: list[Handover] = []


class LoopState(Struct, omit_defaults=True):
    ended: int = 0  # its last round, once that is known
    folded: int = 0  # the latest round whose stages have been forgotten
    counters: Counters = {}  # of those rounds
    reused: int = 0  # of their tasks


class Verdict(Struct, frozen=True, omit_defaults=True):
    succeeded: bool
    reason: str
    message: str = ""


class Checkpoint(Struct, kw_only=True, omit_defaults=True):
    format: int
    epoch: int
    generation: int = 0
    graph: StageGraph = StageGraph()
    stages: list[SavedStage] = []
    loops: dict[int, LoopState] = {}  # by the loop's first stage
    deleting: list[str] = []  # the stages whose files the present stage deletes
    committing: bool = False
    verdict: Verdict | None = None
    cleaned: bool = False
    warnings: dict[str, str] = {}


def add_counters(*parts: Counters) -> Counters:
    total: Counters = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total.get(name, 0) + value
    return total
