"""All that a coordinator saves. Another can go on from this alone."""

from msgspec import Struct

from kreduce_operator.scheduler.route import Position, Route

Counters = dict[str, int | float]
FORMAT = 1


class SavedStage(Struct, omit_defaults=True):
    position: Position
    generation: int = 0
    winners: dict[str, str] = {}  # attempt -> index ranges
    charged: dict[str, str] = {}  # number of failures -> index ranges
    running: str = ""
    empty: str = ""  # winners without a file, as a bitmap in hex: a filter would shatter ranges
    median: float | None = None  # the seconds that a task took
    counters: Counters = {}


class Past(Struct, rename="camel", omit_defaults=True):
    """What is left of the stages that nothing can need again."""

    totals: list[tuple[Position, int]] = []  # all rounds of a Repeat stand under its latest
    counters: Counters = {}
    last_counters: Counters = {}  # of its last step or round
    last_stages: list[str] = []  # whose files may not have been removed yet
    first_map: dict[str, str] = {}  # the winners that wrote down the skipped records


class Verdict(Struct, frozen=True, omit_defaults=True):
    succeeded: bool
    reason: str
    message: str = ""


class Checkpoint(Struct, kw_only=True, omit_defaults=True):
    format: int
    epoch: int
    generation: int = 0
    route: Route | None = None
    stages: list[SavedStage]
    past: Past
    verdict: Verdict | None = None
    cleaned: bool = False
    committing: bool = False
    warnings: dict[str, str] = {}


def add_counters(*parts: Counters) -> Counters:
    total: Counters = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total.get(name, 0) + value
    return total
