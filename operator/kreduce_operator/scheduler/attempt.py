"""One try at one task, and the ways in which it can end."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kreduce.model.lineage import Handover
from kreduce.model.stages import Node, StageGraph
from kreduce_operator.scheduler.checkpoint import Counters


class AttemptId(NamedTuple):
    stage: str
    task: int
    name: str  # EPOCH-GENERATION-TRY


class Account(NamedTuple):
    """What its worker has measured of an attempt. All but `records` is only shown."""

    waited: float = 0.0  # behind other tasks of its batch
    seconds: float = 0.0  # once it has ended
    size: int = 0  # the bytes that it reads
    records: int = 0  # that its mapper has done
    share: float = 0.0  # of its input that it has done
    calls: int = 0  # that its mapper has begun, if it is slow


class Profile(NamedTuple):
    parts: dict[str, float]  # seconds
    functions: dict[str, float]


@dataclass(eq=False)
class Attempt:
    id: AttemptId
    worker: str
    started: float
    heard: float
    advanced: float  # when `progress` last changed
    progress: int = 0
    place: str = ""
    backup: bool = False
    gets_no_backup: bool = False  # as after one that failed
    is_slow: bool = False  # whether its mapper's calls are
    stuck_at: int = 0  # of a backup: the records that its rival had done
    alone: bool = False
    adopted: bool = False
    queued: bool = False  # handed out behind another, in one batch
    account: Account = field(default_factory=Account)
    printed: str = ""  # its last lines, as of its last heartbeat

    @property
    def began(self) -> float:
        """When it began to run, or was adopted. A task in a batch first waits."""
        return self.started + (0 if self.adopted else self.account.waited)

    @property
    def has_begun(self) -> bool:
        return not self.queued or self.account.waited > 0


@dataclass(frozen=True)
class Reuse:
    """What a lookup found in the cache, of the stage that follows it."""

    tasks: Collection[int] = ()
    counters: Counters = field(default_factory=dict)  # their sum
    spared: int = 0  # how many of them an earlier job ran, and not this one
    why: str = ""  # for people: why the other tasks must run
    handovers: Sequence[Handover] = ()


@dataclass(frozen=True)
class Failure:
    reason: str
    message: str
    place: str = ""
    traceback: str = ""
    lost_stage: str = ""
    lost: Mapping[int, str] = field(default_factory=dict)  # task -> the winner whose file it was
    printed: str = ""


@dataclass(frozen=True)
class Success:
    counters: Counters = field(default_factory=dict)
    empty: bool = False  # it wrote no file
    graph: StageGraph | None = None  # from the plan
    reuse: Reuse = Reuse()
    ends_loop: bool = False
    bytes_read: int = 0
    warnings: Mapping[str, str] = field(default_factory=dict)  # a line for each kind
    input: str = ""
    heavy_keys: Mapping[str, int] = field(default_factory=dict)  # bytes
    profile: Profile | None = None
    pieces: int = 0  # to which it hands the rest of its records over
    failure: Failure | None = None  # of a call, if that ended the task
    failed_piece: int = 0  # which that call is, from 0
    why_unfuse: str = ""  # if its TableSteps need a stage each. Then it has no other result


Outcome = Success | Failure | None  # None: no longer needed, or handed back


@dataclass(frozen=True)
class Ending:
    attempt: Attempt
    at: float
    outcome: Outcome
    node: Node
