"""What each stage does. The plan file holds this, and the scheduler never sees it."""

from enum import StrEnum, auto

from msgspec import Struct, field

from kreduce.model.merge_grid import Grid
from kreduce.model.reasons import FilesLostError
from kreduce.model.spec import Compression
from kreduce.model.stages import PLAN


def lost(what: str) -> FilesLostError:
    """The error for what only a new plan can bring back."""
    return FilesLostError(PLAN, [0], f"{what} is missing or damaged")


def outlet_file(file: str, outlet: int) -> str:
    """A task writes a file for each outlet of its stage."""
    return f"{file}.{outlet}" if outlet else file


def lookup_name(stage: str) -> str:
    return f"lookup-{stage}"


class Feed(Struct, frozen=True, array_like=True):
    """One outlet of an earlier stage, which has a file for each of that stage's tasks."""

    stage: str
    outlet: int = 0
    band: int = 0  # of a merge stage: the partitions that each of its files holds
    of_all_rounds: bool = False  # of a stage in a loop, and not only of the last


class Destination(StrEnum):
    EDGE = auto()  # to later steps, in the order in which it was yielded
    SHUFFLE = auto()  # to one step's reducers
    OUTPUT = auto()
    FUSED = auto()  # to the mapper of a later step, which runs in the same task


class Outlet(Struct, omit_defaults=True):
    """One place to which a stage's tasks write."""

    to: Destination
    tag: str | None = None
    target: int = 0  # SHUFFLE and FUSED: the step. OUTPUT: the output
    source: int = 0  # SHUFFLE: which of that step's sources this is
    partitions: int = 1
    bounds: list[bytes] | None = (
        None  # SHUFFLE: the ranges in which the step reads its other sources
    )
    fused_step: int | None = None  # whose records it takes, if not those of the stage's own step


class Work(Struct, tag=True, omit_defaults=True, kw_only=True):
    step: int = 0  # an index into Program.steps


class Reading(Struct, omit_defaults=True):
    """One source of a step: an input, or files of earlier stages."""

    source: int  # an index into the step's sources
    input: int | None = None
    survey: str | None = None  # the stage that found that input's columns
    feeds: list[Feed] = []
    later: list[Feed] = []  # what a stage in a loop reads instead, after the first round
    # Several stages may read one input. Each record, and each fault, is counted by one of them.
    counts_records: bool = field(default=False, name="accounts")  # and lists both kinds of fault
    lists_unreadable: bool = False  # rows that are broken in the file
    lists_misfits: bool = False  # values that do not fit the Input's columns and types


class JobCodeWork(Work, kw_only=True):
    side: dict[str, list[Feed]] = {}


class Sample(JobCodeWork):
    """Chooses the key ranges of a step with total_order."""

    readings: list[Reading]
    partitions: int


class Survey(Work):
    """Task `i` finds the columns of split `i` of an input, for a map stage."""

    reading: Reading


class Map(JobCodeWork):
    """Task `i` reads split `i` of the input, or its share of the feeds' files."""

    reading: Reading
    tasks: tuple[int, int]  # in the first round of a loop, and otherwise
    outlets: list[Outlet] = []
    bounds: str | None = None  # the stage that chose the key ranges


class OrderedReading(Struct, omit_defaults=True):
    """The inputs that lie in order, of which each reduce task reads its own range of keys."""

    readings: list[Reading]
    first_entry: int  # of the plan file's, which has one for each task
    unit: str = ""  # in which its numbers count timestamps
    digests: list[bytes] = []  # with a cache: of what each task reads


class Reduce(JobCodeWork):
    sources: list[list[Feed]]  # none for a source that is not shuffled
    partitions: int
    outlets: list[Outlet] = []
    ordered: OrderedReading | None = None


class MergeSegments(Work, tag="MergePieces"):  # its name in stored plans
    """Makes fewer and larger segments of one source's shuffle."""

    feeds: list[Feed]
    partitions: int
    grid: Grid

    def cell(self, task: int) -> tuple[int, range]:
        """A task's group of the feeds' files, and its partitions."""
        group, band = divmod(task, self.grid.bands(self.partitions))
        start = band * self.grid.band
        return group, range(start, min(start + self.grid.band, self.partitions))


class Keep(Work):
    """Adds what a round of a loop sent to a tag to what the rounds before did."""

    reading: Reading
    tasks: int
    outlets: list[Outlet] = []


class Until(Work):
    pass


class Lookup(Work):
    """Finds the tasks of the stage that follows it in the cache."""

    stage: str


class OutputPlan(Struct):
    name: str
    format: str
    compression: Compression | None
    partition_by: list[str] = []
    is_tag: bool = False
    extension: str = ""  # of its parts, if the job has a writer of its own
    max_size: int = 0  # of a part
    rolls_over: bool = False  # whether a task may close a part, and begin the next

    @property
    def lists_parts(self) -> bool:
        """Whether a task may have no part for it, or many."""
        return self.is_tag or self.rolls_over or bool(self.partition_by)


class Chore(StrEnum):
    """Stages that do a share of a large commit ahead of it. It does whatever they have left."""

    SCHEMAS = "commit-schemas"  # finds the parts that differ from the common schema
    REWRITE = "commit-rewrite"  # each task gives some of those that schema
    BEGIN = "commit-begin"  # takes the old output away
    PLACE = "commit-place"  # each task copies some of the parts


class CommitWork(Work):
    parts: list[list[Feed]]  # for each output
    skipping: list[str]  # the stages that may have listed skipped records
    chores: dict[Chore, int] = {}  # the tasks of each
    # Of an input that lies in the output, by paths below that: the folders of its files, and for
    # each Delta table among them a digest of the files that the table had.
    input_folders: list[str] = []
    input_tables: dict[str, str] = {}


AnyWork = Survey | Sample | Map | Reduce | MergeSegments | Keep | Until | Lookup | CommitWork


def readings_of(work: AnyWork) -> list[Reading]:
    if isinstance(work, Sample):
        return work.readings
    if isinstance(work, Reduce):
        return work.ordered.readings if work.ordered else []
    return [work.reading] if isinstance(work, Survey | Map | Keep) else []
