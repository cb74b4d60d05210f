"""What a running task knows: its job, its stage's work, and the memory that it may use."""

from collections import Counter

from kreduce.core import Caller
from kreduce.plan.file import PlanFile
from kreduce.plan.table_memory import TableMemory
from kreduce.plan.work import Destination, Feed, Map, Reading
from kreduce.program.loading import Loader
from kreduce.protocol import file_name
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.pulse import Pulse
from kreduce.settings import is_remote
from kreduce.shuffle.spills import Spills
from kreduce.stages import split_run_name
from kreduce.storage.threads import MOST_AHEAD
from kreduce.tasks.edges import Edges
from kreduce.tasks.intermediates import Intermediates
from kreduce.tasks.memory import buffer_memory

_UPLOAD = 32 << 20  # what writing a remote file holds, and only after buffers are sized


class TaskContext:
    def __init__(
        self,
        plan: PlanFile,
        task: Task,
        pulse: Pulse,
        limit: int,
        loader: Loader,
        intermediates: Intermediates,
    ) -> None:
        self.plan = plan
        self.settings = plan.settings
        self.task = task
        self.pulse = pulse
        self.process_memory = limit
        self.table_memory = TableMemory(limit)
        self.workspace = loader.workspace
        self.program = plan.program(loader)
        self.stages = plan.header.work
        stage, self.round = split_run_name(task.id.stage)
        self.work = self.stages[stage]
        self.step = self.program.steps[self.work.step]
        self.caller = Caller(pulse.progress)
        self.spills = Spills(f"{self.workspace}/spills", pulse.advance)
        self.file_name = file_name(task.id.index, task.id.attempt)
        self.intermediates = intermediates
        self.intermediate_files: list[str] = []  # the paths of those that it has written
        self.staged_files: list[str] = []
        # What the task reports
        self.input = ""  # what it reads, for people
        self.heavy_keys = Counter[str]()  # bytes, by a key's text
        self.counters: dict[str, int] = {}  # kreduce's own
        self.has_written = False  # if not, later stages do not look for its files

    @property
    def bytes_read(self) -> int:
        return int(self.pulse.size[0])

    @bytes_read.setter
    def bytes_read(self, size: int) -> None:
        self.pulse.size[0] = size  # so that it is known while the task runs, and if it dies

    def memory(self) -> int:
        """What the task's buffers may take, beside all that it holds now."""
        intermediate = self.settings.intermediate_root
        uploads = sum(
            is_remote(self.plan.staging.path if each.to is Destination.OUTPUT else intermediate)
            for each in getattr(self.work, "outlets", ())
        )
        is_map = isinstance(self.work, Map)  # a reduce task reads ahead within its buffers
        downloads = is_map and any(map(is_remote, (intermediate, *self.settings.spec.input_paths)))
        limit = self.process_memory
        return buffer_memory(max(limit - uploads * _UPLOAD - downloads * MOST_AHEAD, limit // 2))

    def edges(self, feeds: list[Feed]) -> Edges:
        makers = (self.stages[feed.stage] for feed in feeds)
        has_tables = any(self.program.steps[maker.step].has_tables for maker in makers)
        return Edges(self.intermediates, self.task, feeds, has_tables)

    def source_of(self, reading: Reading) -> int | Edges:
        """In this round: the index of an input, or the files of earlier stages."""
        if self.round > 1:
            return self.edges(reading.later)
        return self.edges(reading.feeds) if reading.input is None else reading.input

    @property
    def speaks_for_no_rows(self) -> bool:
        """Whether a map task with no rows passes on its columns. One is enough, but a task from the
        cache may get another number.
        """
        return self.task.id.index == 0 or self.intermediates.outlive_the_job

    def intermediate_path(self, file: str) -> str:
        return self.intermediates.path(self.task.id.stage, file)

    def staged_path(self, file: str) -> str:
        """Where a file of this task waits for the commit."""
        return self.plan.staged_path(self.task.id.stage, file)
