"""The commit task: gets the winners' parts ready, and has them replace the old output.

Ahead of a large commit, the tasks of its chores each do a share of that.
"""

import hashlib
import posixpath
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from kreduce.formats import format_named
from kreduce.model.pulse import Pulse
from kreduce.model.settings import JobSettings, is_remote
from kreduce.model.work import Chore, lost
from kreduce.output import commit_v1
from kreduce.output.commit import Commit, StagingLostError
from kreduce.output.folder import LIMITED, SKIPPED, SUCCESS, check_output, list_results
from kreduce.output.partition_types import common_types, note_of
from kreduce.output.receipt import read_receipt, write_receipt
from kreduce.output.staged_parts import SKIPPED_SUFFIX, CommitPlan, find_parts, part_of_each_task
from kreduce.output.staging import Record
from kreduce.protocol import winners_of, winning_files
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.storage import Entry, entry_of, storage_at

if TYPE_CHECKING:
    from kreduce.output.part_schemas import PartSchemas

_TRIES = 3


def commit(settings: JobSettings, plan: CommitPlan, task: Task, pulse: Pulse) -> None:
    _CommitTask(settings, plan, task, pulse).run()


class _CommitTask:
    def __init__(self, settings: JobSettings, plan: CommitPlan, task: Task, pulse: Pulse) -> None:
        self.settings = settings
        self.task = task
        self.pulse = pulse
        self.plan = plan
        self.staging = self.plan.staging
        self.storage = storage_at(self.staging.path)
        self.commit = Commit(self.staging, self._before_change)
        self.outputs = list(zip(plan.outputs, plan.work.parts, strict=True))
        self.skipping = [winners_of(task, stage) for stage in plan.work.skipping]
        self.names = [output.name for output in plan.outputs if output.name]
        self.chores = plan.work.chores
        winners = [(e.stage, winning_files(e)) for e in task.reads if e.stage not in self.chores]
        self.digest = hashlib.sha256(repr(winners).encode()).hexdigest()

    def run(self) -> None:
        steps: dict[str, Callable[[], object]] = {
            Chore.SCHEMAS: self._note_schemas,
            Chore.REWRITE: self._rewrite_share,
            Chore.BEGIN: lambda: self.commit.clear(self._begin()),
            Chore.PLACE: self._place_share,
        }
        # Another attempt may take a file from under this one; a second look sees where it went.
        for _ in range(_TRIES):
            try:
                steps.get(self.task.id.stage, self._finish)()
                return
            except (FileNotFoundError, StagingLostError) as error:
                if self._is_done():
                    return
                problem = str(error)
        # Some parts may be in place by now, so only a new plan gives a clean start.
        check_output(self.settings, self.names)
        raise lost(f"a staged file ({problem})")

    def _finish(self) -> None:
        self.commit.finish(self._begin(), self._note_placed)

    def _note_schemas(self) -> None:
        staged = self.commit.staged()
        schemas = self._schemas(staged)
        for output, feeds in self.outputs:
            schemas.note(output, find_parts(self.plan, self.task, output, feeds, staged))

    def _rewrite_share(self) -> None:
        schemas = self._schemas(self.commit.staged())
        for output, _ in self.outputs:
            schemas.rewrite_share(output, self.chores[Chore.REWRITE])

    def _place_share(self) -> None:
        if not (record := self.commit.find_record(self.digest)):
            raise StagingLostError(f"{self.staging.records} has been removed")
        self.commit.place(record, record.moves[self.task.id.index :: self.chores[Chore.PLACE]])

    def _schemas(self, staged: dict[str, Entry]) -> "PartSchemas":
        from kreduce.output.part_schemas import PartSchemas

        return PartSchemas(self.staging.path, staged, self.task, self.pulse.advance)

    def _begin(self) -> Record:
        # A job with a plan of version 1 may have begun a commit of that version.
        takes_over = bool(self.task.graph) and not self.staging.commit_has_begun
        if takes_over:
            parts = part_of_each_task(self.plan, self.task, *self.outputs[0])
            names = {part.file: part.name for part in parts}
            commit_v1.take_over(self.settings, self.plan.path, self.staging, names)
        staged = self.commit.staged()
        return self.commit.find_record(self.digest) or self._prepare(staged, takes_over)

    def _before_change(self) -> None:
        self.pulse.advance()
        if is_remote(self.staging.path):  # not every S3 server can refuse a late delete
            self.pulse.await_lease()

    def _prepare(self, staged: dict[str, Entry], checked: bool) -> Record:
        """Does all that may fail for the parts' own sake, while the old output is untouched."""
        if not self.staging.stands:
            raise StagingLostError(f"{self.staging.path} has been removed")
        sources: dict[str, Entry] = {}
        notes = {}
        for output, feeds in self.outputs:
            parts, files = find_parts(self.plan, self.task, output, feeds, staged), staged
            notes[output.name] = note_of(common_types(part.types for part in parts))
            if format_named(output.format).has_one_schema:
                files = staged | self._schemas(staged).rewritten(output, parts)
            sources |= {posixpath.join(output.name, part.name): files[part.file] for part in parts}
        lists = (
            self.plan.staged_name(winners.stage, file + SKIPPED_SUFFIX)
            for winners in self.skipping
            for file in winning_files(winners).values()
        )
        if paths := [staged[name].path for name in lists if name in staged]:
            sources[SKIPPED] = self._join(paths)
        if limit := self.settings.spec.limit:
            for number, folder in enumerate(["", *self.names]):
                marker = f"{self.staging.path}/limited-{number}.{self.task.id.attempt}"
                self.storage.write(marker, b"%d\n" % limit)
                sources[posixpath.join(folder, LIMITED)] = entry_of(marker)
        if not checked:
            check_output(self.settings, self.names)
        name, scratch = self.task.id.attempt, self.settings.scratch
        return self.commit.begin(name, self.digest, sources, self.names, scratch, notes)

    def _join(self, paths: Iterable[str]) -> Entry:
        joined = f"{self.staging.path}/skipped.{self.task.id.attempt}"
        with self.storage.create(joined) as target:
            for path in paths:
                with self.storage.open(path) as file:
                    while data := file.read(1 << 20):
                        target.write(data)
                        self.pulse.advance()
        return entry_of(joined)

    def _note_placed(self, files: dict[str, Entry]) -> None:
        # In scratch, it tells a retry that the `_SUCCESS` which it finds is over this job's files.
        write_receipt(f"{self.plan.path}.placed", files)
        if self.settings.receipt:
            write_receipt(self.settings.receipt, files, parents=True)

    def _is_done(self) -> bool:
        if not (receipt := read_receipt(f"{self.plan.path}.placed")):
            return False
        present = list_results(self.staging.output, self.names)
        placed = receipt.files
        sizes = {name: entry.size for name, entry in present.items() if entry.name != SUCCESS}
        return SUCCESS in present and sizes == {name: size for name, (size, _) in placed.items()}
