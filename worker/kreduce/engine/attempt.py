"""One attempt of a task: what it reads, and where its pairs go."""

import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any, BinaryIO

from kreduce.core import BlockSink, Caller, CallSink, Sink, TextSink
from kreduce.engine.loading import Loader
from kreduce.engine.memory import buffer_memory
from kreduce.engine.plan_file import open_plan
from kreduce.formats.writing import as_text
from kreduce.protocol import file_name, winning_files
from kreduce.protocol.coordinator_pb2 import Task, Winners
from kreduce.pulse import Pulse
from kreduce.reasons import FilesLostError
from kreduce.settings import JobSettings, is_remote
from kreduce.shuffle.errors import UnreadableError, storage_error, storage_errors
from kreduce.shuffle.file import FileWriter
from kreduce.shuffle.spills import Spills
from kreduce.storage import storage_at

_UPLOAD = 32 << 20  # what writing to remote storage holds, and only after buffers are sized


class Attempt:
    def __init__(
        self, settings: JobSettings, task: Task, pulse: Pulse, limit: int, loader: Loader
    ) -> None:
        self.settings = settings
        self.task = task
        self.pulse = pulse
        self.plan = open_plan(settings, task.plan)
        self.program, workspace = self.plan.program(loader), loader.workspace
        self.step = self.program.steps[task.step - 1]
        self.caller = Caller(pulse.progress)
        self.spills = Spills(f"{workspace}/spills", pulse.advance)
        self.process_memory = limit
        self.bytes_read = 0
        self.counters: dict[str, int] = {}  # kreduce's own
        self.empty = False
        self.has_side_file = False  # then it must be a winner by name, even with no pairs
        target = self.plan.staging.path if task.final else settings.scratch
        self._limit = max(limit - _UPLOAD, limit // 2) if is_remote(target) else limit
        self._workspace = workspace

    def memory(self) -> int:
        return buffer_memory(self._limit)

    def files_of(self, winners: Winners) -> dict[int, str]:
        """The path of each file of a finished stage, by task."""
        return _paths(self.settings.scratch, winners.SerializeToString(deterministic=True))

    @contextmanager
    def reading(self, winners: Winners) -> Iterator[None]:
        """Blames an unreadable file of this stage on the task that wrote it."""
        try:
            yield
        except UnreadableError as error:
            lost = [index for index, path in self.files_of(winners).items() if path == error.path]
            if not lost:
                raise
            raise FilesLostError(winners.stage, lost, error.message) from None

    @contextmanager
    def file(self, partitions: int = 1) -> Iterator[FileWriter]:
        """The attempt's intermediate file, which is made only if it is needed."""
        name = self.task.id
        path = f"{self.settings.scratch}/{name.stage}/{file_name(name.index, name.attempt)}"
        with FileWriter(path, partitions, _create, self.pulse.advance) as file:
            yield file
            if self.has_side_file:
                file.open()
        self.empty = not file.exists

    def output(self) -> AbstractContextManager[Sink]:
        """For pairs that stay in their order."""
        return self._part() if self.task.final else self._pairs()

    @contextmanager
    def _pairs(self) -> Iterator[Sink]:
        with self.file() as file:
            sink = BlockSink(file.add)
            yield sink
            sink.flush()

    @contextmanager
    def _part(self) -> Iterator[Sink]:
        folder = self.plan.staging.output

        def write(prepared: Any) -> None:
            try:  # far cheaper than `with storage_errors`, for each pair
                part.write(prepared)
            except OSError as error:
                raise storage_error(error, folder) from error

        def write_lines(lines: bytes) -> None:
            write(lines)
            self.pulse.advance()

        with (
            storage_errors(folder),
            self.plan.write_part(self.task.id, self.program, self._workspace) as part,
        ):
            sink: TextSink | CallSink
            if self.plan.header.output_format == "text":
                sink = TextSink(write_lines, as_text(self.settings.spec.output.separator), as_text)
            else:
                sink = CallSink(part.prepare, write)
            yield sink
            sink.flush()


def _create(path: str) -> AbstractContextManager[BinaryIO]:
    # Never the parents: a zombie must not bring back the folder of a job that has ended.
    storage_at(path).make_folder(posixpath.dirname(path))
    return storage_at(path).create(path)


@lru_cache(maxsize=2)  # every task of a stage names the same winners
def _paths(scratch: str, stored: bytes) -> dict[int, str]:
    winners = Winners.FromString(stored)
    return {i: f"{scratch}/{winners.stage}/{name}" for i, name in winning_files(winners).items()}
