"""What a running task is given, and what it reports."""

import copy
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple

from kreduce.core import Caller
from kreduce.model.pulse import Pulse
from kreduce.model.reasons import TaskError
from kreduce.model.settings import is_remote
from kreduce.model.stages import split_run_name
from kreduce.model.work import Destination, Feed, Map, Outlet, Reading
from kreduce.plan.file import PlanFile
from kreduce.plan.table_memory import TableMemory
from kreduce.program.loading import Loader
from kreduce.protocol import file_name
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.shuffle.file import FileWriter
from kreduce.shuffle.spills import Spills
from kreduce.storage.threads import MOST_AHEAD
from kreduce.tasks.edges import Edges
from kreduce.tasks.intermediates import Intermediates
from kreduce.tasks.memory import buffer_memory

_UPLOAD = 32 << 20  # what writing a remote file holds, and only after buffers are sized


class Entry(NamedTuple):
    """How the records of a piece go on."""

    step: int  # whose mapper gets them
    seconds_a_call: float = 0.0
    are_pairs: bool = False  # in the core's blocks, and not pickled calls


class Handover(NamedTuple):
    """The records that a task leaves to one step's mapper."""

    entry: Entry
    calls: Iterable[tuple[int, bytes]]  # a number of records, and their bytes
    borders: set[int]  # of the pieces
    failed: int | None = None  # the call whose failure has ended the task


class TaskReport:
    """What a task has done, for the coordinator and the cache."""

    def __init__(self, pulse: Pulse) -> None:
        self._size = pulse.size
        self.input = ""  # what it reads, for people
        self.heavy_keys = Counter[str]()  # bytes, by a key's text
        self.counters: dict[str, int] = {}  # kreduce's own
        self.has_written = False  # if not, later stages do not look for its files
        self.intermediate_files: list[str] = []  # the paths of those that it has written
        self.staged_files: list[str] = []
        self.is_provisional = False  # it has skipped calls to a service, which a later job makes
        self.has_slow_calls = False  # of the mapper that ran last
        self.handovers: list[Handover] = []
        self.pieces = 0  # to which it has handed the rest of its records over
        self.failure: TaskError | None = None  # of a call, if that ended the task
        self.failed_piece = 0  # which that call is, from 0

    def hand_over(self, records: Handover) -> None:
        self.handovers.append(records)
        self.has_written = True

    @property
    def bytes_read(self) -> int:
        return int(self._size[0])

    @bytes_read.setter
    def bytes_read(self, size: int) -> None:
        self._size[0] = size  # so that it is known while the task runs, and if it dies


class TaskContext:
    """The job, the stage's work and the means to do it. Only `report` changes while it runs."""

    def __init__(
        self, plan: PlanFile, task: Task, limit: int, loader: Loader, intermediates: Intermediates
    ) -> None:
        self.plan = plan
        self.settings = plan.settings
        self.task = task
        self.pulse = pulse = loader.pulse
        self.process_memory = limit
        self.table_memory = TableMemory(limit)
        self.workspace = loader.workspace
        self.program = plan.program(loader)
        self.stages = plan.header.work
        stage, self.round = split_run_name(task.id.stage)
        self.work = self.stages[stage]
        self.outlets: list[Outlet] = getattr(self.work, "outlets", [])
        self.step = self.program.steps[self.work.step]
        self.caller = Caller(pulse.progress, pulse.records)
        self.spills = Spills(f"{self.workspace}/spills", pulse.advance)
        self.file_name = file_name(task.id.index, task.id.attempt)
        self.intermediates = intermediates
        self.report = TaskReport(pulse)

    def of_fused_step(self, index: int) -> "TaskContext":
        context = copy.copy(self)
        context.step = self.program.steps[index]
        return context

    @property
    def has_fused_reader(self) -> bool:
        """Whether a later step gets this step's records within the task."""
        later = (self.program.steps[o.target] for o in self.outlets if o.to is Destination.FUSED)
        return any(step.sources[0].origin is self.step for step in later)

    def memory(self) -> int:
        """What the task's buffers may take, beside all that it holds now."""
        intermediate = self.settings.intermediate_root
        uploads = sum(
            is_remote(self.plan.staging.path if each.to is Destination.OUTPUT else intermediate)
            for each in self.outlets
            if each.to is not Destination.FUSED
        )
        is_map = isinstance(self.work, Map)  # a reduce task reads ahead within its buffers
        downloads = is_map and any(map(is_remote, (intermediate, *self.settings.spec.input_paths)))
        limit = self.process_memory
        return buffer_memory(max(limit - uploads * _UPLOAD - downloads * MOST_AHEAD, limit // 2))

    def edges(self, feeds: list[Feed]) -> Edges:
        """The feeds are of one source, or of sources that hold the same kind of record."""
        maker = self.program.steps[self.stages[feeds[0].stage].step] if feeds else self.step
        return Edges(self.intermediates, self.task, feeds, maker.records)

    def source_of(self, reading: Reading) -> int | Edges:
        """In this round: the index of an input, or the files of earlier stages."""
        if self.round > 1:
            return self.edges(reading.later)
        return self.edges(reading.feeds) if reading.input is None else reading.input

    @property
    def emits_empty_schema(self) -> bool:
        """Whether a map task with no rows passes on its columns. One is enough, but a task from the
        cache may get another number.
        """
        return self.task.id.index == 0 or self.intermediates.outlive_the_job

    def intermediate_path(self, file: str) -> str:
        return self.intermediates.path(self.task.id.stage, file)

    def intermediate_file(self, name: str, partitions: int = 1) -> FileWriter:
        def create(path: str) -> AbstractContextManager[BinaryIO]:
            self.report.intermediate_files.append(path)
            return self.intermediates.create(path)

        return FileWriter(self.intermediate_path(name), partitions, create, self.pulse.advance)

    def staged_path(self, file: str) -> str:
        """Where a file of this task waits for the commit."""
        return self.plan.staged_path(self.task.id.stage, file)
