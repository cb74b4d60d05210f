"""The COMMIT task: gets the winners' parts ready, and has them replace the old output."""

import hashlib
from collections.abc import Iterable

import msgspec

from kreduce.engine import released_commit
from kreduce.engine.plan_file import lost, open_plan
from kreduce.formats.writing import part_name
from kreduce.output.commit import Commit, Record, StagingLostError
from kreduce.output.folder import SKIPPED, SUCCESS, check_output, list_results
from kreduce.protocol import winning_files
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.pulse import Pulse
from kreduce.reasons import FilesLostError
from kreduce.settings import JobSettings, is_remote
from kreduce.storage import Entry, side_by_side, storage_at

_TRIES = 3


class _Placed(msgspec.Struct):
    """In scratch: tells a retry that the `_SUCCESS` which it finds stands over this job's files."""

    version: int
    files: dict[str, tuple[int, str]]  # size and version by name


def commit(settings: JobSettings, task: Task, pulse: Pulse) -> None:
    _CommitTask(settings, task, pulse).run()


class _CommitTask:
    def __init__(self, settings: JobSettings, task: Task, pulse: Pulse) -> None:
        self.settings = settings
        self.task = task
        self.pulse = pulse
        self.plan = open_plan(settings, task.plan)
        self.staging = self.plan.staging
        self.storage = storage_at(self.staging.path)
        self.commit = Commit(self.staging, self._before_change)
        self.winners = winning_files(task.source)
        self.digest = hashlib.sha256(repr(self.winners).encode()).hexdigest()
        format, compression = self.plan.header.output_format, settings.spec.output.compression
        self.names = {index: part_name(index, format, compression) for index in self.winners}

    def run(self) -> None:
        # Another attempt may take a file from under this one; a second look sees where it went.
        for _ in range(_TRIES):
            try:
                self._try()
                return
            except (FileNotFoundError, StagingLostError) as error:
                if self._is_done():
                    return
                problem = str(error)
        # Some parts may be in place by now, so only a new plan gives a clean start.
        check_output(self.settings)
        raise lost(f"a staged file ({problem})")

    def _try(self) -> None:
        released = not self.plan.header.fenced and not self.staging.commit_has_begun
        if released:
            parts = {self.winners[index]: name for index, name in self.names.items()}
            released_commit.take_over(self.settings, self.plan.path, self.staging, parts)
        staged = self.commit.staged()
        record = self.commit.find_record(self.digest) or self._prepare(staged, released)
        self.commit.finish(record, self._note_placed)

    def _before_change(self) -> None:
        self.pulse.advance()
        if is_remote(self.staging.path):  # not every S3 server can refuse a late delete
            self.pulse.await_lease()

    def _prepare(self, staged: dict[str, Entry], checked: bool) -> Record:
        """Does all that may fail for the parts' own sake, while the old output is untouched."""
        if not self.staging.stands:
            raise StagingLostError(f"{self.staging.path} has been removed")
        if missing := [index for index, file in self.winners.items() if file not in staged]:
            message = f"{self.names[missing[0]]} is missing from {self.staging.path}"
            raise FilesLostError(self.task.source.stage, missing, message)
        parts = {index: staged[file] for index, file in self.winners.items()}
        if self.plan.header.output_format == "parquet":
            self._give_one_schema(parts)
        sources = {self.names[index]: part for index, part in parts.items()}
        lists = (f"{file}.skipped" for file in winning_files(self.task.first_map).values())
        if paths := [staged[name].path for name in lists if name in staged]:
            sources[SKIPPED] = self._join(paths)
        if not checked:
            check_output(self.settings)
        return self.commit.begin(self.task.id.attempt, self.digest, sources, self.settings.scratch)

    def _give_one_schema(self, parts: dict[int, Entry]) -> None:
        """Readers take a table's schema from its first file, so the others must agree with it."""
        from kreduce.formats.parquet_part import common_schema, rewrite, schema_of

        def read_schema(index: int) -> object:
            self.pulse.advance()
            with self.storage.open(parts[index].path) as file:
                if (schema := schema_of(file)) is None:
                    message = f"{parts[index].path} is damaged"
                    raise FilesLostError(self.task.source.stage, [index], message)
            return schema

        schemas = side_by_side(self.staging.path, read_schema, list(parts))
        schema = common_schema(schemas)
        for index in [index for index, own in zip(parts, schemas, strict=True) if own != schema]:
            path = f"{parts[index].path}.{self.task.id.attempt}"
            with self.storage.open(parts[index].path) as old, self.storage.create(path) as new:
                rewrite(old, new, schema, self.settings.spec.output.compression, self.pulse.advance)
            parts[index] = self._entry(path)

    def _join(self, paths: Iterable[str]) -> Entry:
        joined = f"{self.staging.path}/skipped.{self.task.id.attempt}"
        with self.storage.create(joined) as target:
            for path in paths:
                with self.storage.open(path) as file:
                    while data := file.read(1 << 20):
                        target.write(data)
                        self.pulse.advance()
        return self._entry(joined)

    def _entry(self, path: str) -> Entry:
        if entry := self.storage.stat(path):
            return entry
        raise FileNotFoundError(path)

    def _note_placed(self, files: dict[str, Entry]) -> None:
        note = _Placed(1, {name: (entry.size, entry.version) for name, entry in files.items()})
        storage_at(self.plan.path).write(f"{self.plan.path}.placed", msgspec.json.encode(note))

    def _is_done(self) -> bool:
        try:
            data = storage_at(self.plan.path).read(f"{self.plan.path}.placed")
        except FileNotFoundError:
            return False
        present = {name: e.size for name, e in list_results(self.staging.output).items()}
        placed = msgspec.json.decode(data, type=_Placed).files
        return present == {name: size for name, (size, _) in placed.items()} | {SUCCESS: 0}
