"""The commit task: gets the winners' parts ready, and has them replace or join the old output.

Ahead of a large commit, the tasks of its chores each do a share of that.
"""

import hashlib
import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from kreduce.formats import format_named
from kreduce.model.pulse import Pulse
from kreduce.model.settings import JobSettings, is_remote
from kreduce.model.work import Chore, Feed, lost
from kreduce.output import commit_v1
from kreduce.output.commit import Commit, StagingLostError
from kreduce.output.earlier_commits import fence_out_others
from kreduce.output.folder import LIMITED, SKIPPED, SUCCESS, check_output, holds_input, list_results
from kreduce.output.partition_types import common_types, note_of, noted_types
from kreduce.output.parts import commit_mark, job_mark
from kreduce.output.receipt import read_receipt, write_receipt
from kreduce.output.staged_parts import (
    SKIPPED_SUFFIX,
    CommitPlan,
    find_parts,
    part_of_each_task,
    renumbered,
)
from kreduce.output.staging import (
    STAGING_PREFIX,
    Kept,
    Record,
    Staging,
    TableChange,
    staging_folders,
)
from kreduce.output.target import Target
from kreduce.output.targets import check_folder, open_target, target_of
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
        self.tables = [each.name for each in plan.outputs if format_named(each.format).has_log]
        self.is_shared = any(target.is_shared for target in self._targets())
        self.mark = commit_mark(settings.uid, posixpath.basename(self.staging.path) + self.digest)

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
        check_output(self.settings, self.names, self.tables)
        raise lost(f"a staged file ({problem})")

    def _finish(self) -> None:
        record = self._begin()
        self.commit.finish(record, partial(self._note_placed, record.kept.notes))

    def _note_schemas(self) -> None:
        staged = self.commit.staged()
        for output, feeds in self.outputs:
            if format_named(output.format).has_one_schema:
                target = open_target(self.settings, output, self.pulse.advance)
                parts = find_parts(self.plan, self.task, output, feeds, staged)
                self._schemas(target, staged).note(parts)

    def _rewrite_share(self) -> None:
        staged = self.commit.staged()
        for target in self._targets():  # the note has all that their old files tell
            self._schemas(target, staged).rewrite_share(self.chores[Chore.REWRITE])

    def _place_share(self) -> None:
        if not (record := self.commit.find_record(self.digest)):
            raise StagingLostError(f"{self.staging.records} has been removed")
        self.commit.place(record, record.moves[self.task.id.index :: self.chores[Chore.PLACE]])

    def _schemas(self, target: Target, staged: dict[str, Entry]) -> "PartSchemas":
        from kreduce.output.part_schemas import PartSchemas

        return PartSchemas(target, self.staging.path, staged, self.task, self.pulse.advance)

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
        lists = (
            self.plan.staged_name(winners.stage, file + SKIPPED_SUFFIX)
            for winners in self.skipping
            for file in winning_files(winners).values()
        )
        skipped = [staged[name].path for name in lists if name in staged]
        keeps_old, change = self.settings.spec.output.keeps_old, _Change()
        # Before the old files are listed, since anyone may finish an earlier try after that.
        is_retry = any(e.path != self.staging.path or e.commit_has_begun for e in self._stagings())
        # A table's log puts the jobs that add to it in order, but a list of bad records has none.
        leaves_others = keeps_old and self.tables == [""] and not (skipped or self._has_begun())
        if self.is_shared:
            check_folder(self.settings, self.plan.outputs, self._before_change)
        if keeps_old and not leaves_others:
            fence_out_others(self.staging, self.settings.uid, self._before_change)
        for output, feeds in self.outputs:
            self._add(open_target(self.settings, output, self.pulse.advance), feeds, staged, change)
        sources = change.sources
        if skipped:
            old = f"{self.staging.output}/{SKIPPED}"
            sources[SKIPPED] = self._join(
                [old] * (keeps_old and self.storage.is_file(old)) + skipped
            )
        if limit := self.settings.spec.limit:
            for number, folder in enumerate(["", *self.names]):
                marker = f"{self.staging.path}/limited-{number}.{self.task.id.attempt}"
                self.storage.write(marker, b"%d\n" % limit)
                sources[posixpath.join(folder, LIMITED)] = entry_of(marker)
        if not (checked or self.is_shared):
            check_output(self.settings, self.names)
        kept = Kept()
        if self.is_shared:
            markers = [posixpath.join(name, SUCCESS) for name in ("", *self.names)]
            kept = Kept(
                [""] if keeps_old else [name and f"{name}/" for name in self.tables],
                frozenset([*change.drops, *markers]),
                job_mark(self.settings.uid),
                change.tables,
                leaves_others,
                change.notes,
                change.partitions,
                is_retry,
            )
        name, scratch = self.task.id.attempt, self.settings.scratch
        notes = change.notes | change.notes_with_samples
        return self.commit.begin(name, self.digest, sources, self.names, scratch, notes, kept)

    def _add(
        self, target: Target, feeds: list[Feed], staged: dict[str, Entry], change: "_Change"
    ) -> None:
        """Adds one output's share to the change."""
        output, files, columns = target.output, staged, None
        parts = find_parts(self.plan, self.task, output, feeds, staged)
        types = common_types(part.types for part in parts)
        noted = target.partition_types(types)
        change.notes[output.name] = note_of(noted)
        if format_named(output.format).has_one_schema:
            columns, parts, rewritten = self._schemas(target, staged).unified(parts)
            files = staged | rewritten
        if target.is_shared:
            parts = [part for part in parts if files[part.file].size]
            target.check_values([files[part.file] for part in parts])
            folders = {part.folder for part in parts}
            read = self.plan.work.input_tables.get(output.name, "")
            change.tables += filter(None, [target.table_change(columns, types, folders, read)])
            removed = target.replaced(folders)
            drops = [target.prefix + path for path in removed]
            emptied = {path[: path.rfind("/") + 1] for path in drops}
            for folder in emptied.intersection(self.plan.work.input_folders):
                raise holds_input(self.settings, folder, "overwritePartitions")
            change.drops += drops
            parts = renumbered(output, parts, target.first_numbers(), self.mark)
            parts = [] if target.has_this_job() else parts
            if sample := target.sample({part.name: files[part.file] for part in parts}, removed):
                change.notes_with_samples[output.name] = note_of(noted, sample)
            if self.settings.spec.output.overwrite_partitions and output.name not in self.tables:
                change.partitions += sorted(target.prefix + folder for folder in folders)
        change.sources |= {target.prefix + part.name: files[part.file] for part in parts}

    def _join(self, paths: Iterable[str]) -> Entry:
        joined = f"{self.staging.path}/skipped.{self.task.id.attempt}"
        with self.storage.create(joined) as target:
            for path in paths:
                with self.storage.open(path) as file:
                    while data := file.read(1 << 20):
                        target.write(data)
                        self.pulse.advance()
        return entry_of(joined)

    def _note_placed(self, notes: Mapping[str, bytes], files: dict[str, Entry]) -> None:
        # In scratch, it tells a retry that the `_SUCCESS` which it finds is over this job's files.
        write_receipt(f"{self.plan.path}.placed", files)
        if self.settings.receipt:
            listed = "".join(f"{name}\n" for name in self.names).encode()
            markers = {"": listed, **notes} if self.is_shared else {}
            write_receipt(self.settings.receipt, files, True, markers)

    def _is_done(self) -> bool:
        """Another attempt may have finished this commit, or a later job that then added to it."""
        if self.is_shared and self._has_begun():
            return False
        targets, placed = self._targets(), read_receipt(f"{self.plan.path}.placed")
        present = list_results(self.staging.output, self.names)
        answers = {target.is_committed(present, placed, self.mark) for target in targets}
        if answers - {None} != {True}:
            return False
        if not placed:
            notes = {each.output.name: note_of(noted_types(each.folder)) for each in targets}
            self._note_placed(notes, {p: e for p, e in present.items() if self.mark in e.name})
        return True

    def _targets(self) -> list[Target]:
        return [target_of(self.settings, each, self.pulse.advance) for each in self.plan.outputs]

    def _has_begun(self) -> bool:
        """Whether a commit of this job is under way, also one of an earlier plan."""
        return any(each.commit_has_begun for each in self._stagings())

    def _stagings(self) -> list[Staging]:
        """The job's staging folders: one for each of its plans."""
        own = f"/{STAGING_PREFIX}{self.settings.uid}-"
        return [each for each in staging_folders(self.staging.output) if own in each.path]


@dataclass
class _Change:
    """What a commit is to do, while that is worked out."""

    sources: dict[str, Entry] = field(default_factory=dict)  # the staged file for each path
    notes: dict[str, bytes] = field(default_factory=dict)  # for each output's `_SUCCESS`
    # In place of those in the output itself. A sample is not true of this job's parts alone.
    notes_with_samples: dict[str, bytes] = field(default_factory=dict)
    partitions: list[str] = field(default_factory=list)  # those of plain files that it replaces
    drops: list[str] = field(default_factory=list)
    tables: list[TableChange] = field(default_factory=list)
