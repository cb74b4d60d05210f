"""Replaces an output by staged files, in three steps: prepare, place, seal.

Any step may be killed and run again, also while an attempt that was thought dead still runs, and
while a later job overwrites the output. Two rules make that safe:

- Every change to the output is a rename or copy from a folder of the job's own, and so fails once
  that folder is gone. The staging folder goes before `_SUCCESS` comes.
- Before a job changes anything, it removes the folders of all jobs that it found there.

A job that adds to an output first finishes the commits of others (`earlier_commits.py`). Its parts
have names that no other job's have, so placing them again adds nothing twice.
"""

import posixpath
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import msgspec

from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import is_remote
from kreduce.output.folder import LIMITED, SKIPPED, SUCCESS, files_at, list_results, named_outputs
from kreduce.output.staging import (
    VERSION,
    Kept,
    Move,
    Record,
    Staging,
    TableChange,
    staging_folders,
)
from kreduce.storage import Entry, map_concurrently, storage_at

_SLOW_TO_COPY = 8 << 20


class StagingLostError(Exception):
    """The staged files are no longer all there, so this commit can never be finished."""


class Commit:
    def __init__(self, staging: Staging, before_change: Callable[[], None] = lambda: None) -> None:
        """`before_change` is called for each file, and before each request to remote storage."""
        self.staging = staging
        self._before_change = before_change
        self._storage = storage_at(staging.path, before_change)

    def staged(self) -> dict[str, Entry]:
        folder = self.staging.path
        return {
            entry.path[len(folder) + 1 :]: entry for entry in self._storage.walk(folder, _is_staged)
        }

    def find_record(self, winners: str | None = None) -> Record | None:
        """The one that has got furthest, or else the latest."""

        def rank(record: Record) -> tuple[bool, list[int]]:
            return self._placed(record), list(map(int, re.findall(r"\d+", record.name)))

        return max(
            (r for r in self.staging.read_records() if winners in (None, r.winners)),
            key=rank,
            default=None,
        )

    # Prepare

    def begin(
        self,
        name: str,
        winners: str,
        sources: Mapping[str, Entry],
        outputs: list[str],
        scratch: str,
        notes: Mapping[str, bytes],
        kept: Kept,
    ) -> Record:
        """`sources` holds the staged file for each path in the output. `outputs` are named ones.

        `notes` has what the `_SUCCESS` of an output says, by its name.
        """
        output = self.staging.output
        rivals = [
            each
            for each in staging_folders(output)
            if each.path != self.staging.path and not scratch.startswith(f"{each.path}/")
            if not kept.leaves_other_jobs
        ]
        replaces = sorted({*outputs, *named_outputs(output, rivals)})
        present = self._outgoing(kept, replaces, sources)
        old = {path: entry.version for path, entry in present.items()}
        if record := self.find_record(winners):  # then `old` may hold files of this job
            return record
        start = len(self.staging.path) + 1
        moves = [Move(e.path[start:], target, e.size, e.version) for target, e in sources.items()]
        names = [posixpath.basename(each.path) for each in rivals]
        record = Record(
            VERSION, name, winners, moves, old, outputs, replaces, names, time.time(), kept
        )
        self._check_fence()
        self._storage.make_folder(self.staging.records)
        named = replaces if outputs and "" in kept.folders else outputs
        for folder, marker in self._markers(record).items():
            name = folder[len(output) + 1 :]
            listed = "".join(f"{each}\n" for each in named if not name)
            self._storage.write(marker, listed.encode() or notes.get(name, b""))
        self._storage.write(self._note(record, "json"), record.encode())
        if not (self.staging.stands or self._placed(record)):  # the job has ended meanwhile
            for path in (self._note(record, "json"), *self._markers(record).values()):
                self._storage.remove(path)
            self._storage.remove_if_empty(self.staging.records)
            self._check_fence()
        return record

    def clear(self, record: Record) -> None:
        """Takes away other jobs' folders, the old `_SUCCESS`, then files that nothing replaces."""
        if not (record.rivals or record.old or record.kept.drops):
            return  # and a job that came since would have fenced us out
        self._pending(record, record.moves)  # nothing goes unless all can come
        output, targets = self.staging.output, {move.target for move in record.moves}
        for rival in (Staging(f"{output}/{name}") for name in record.rivals):
            for folder in (rival.path, rival.records):
                self._storage.discard([Entry(folder, is_folder=True)], self.staging.fence)
        present = self._outgoing(record.kept, record.replaces, ())  # no other job adds to it now
        surplus = [entry for path, entry in present.items() if path not in targets]
        top = [entry for entry in surplus if entry.path == f"{output}/{SUCCESS}"]
        markers = [entry for entry in surplus if entry.name == SUCCESS and entry not in top]
        for entries in (top, markers, [entry for entry in surplus if entry.name != SUCCESS]):
            self._storage.discard(entries, self.staging.fence)
            self._sync(entry.path for entry in entries)
        for folder in sorted(
            _folders_of([*record.old, *record.kept.drops, *present]) - _folders_of(targets),
            reverse=True,
        ):
            self._storage.remove_if_empty(f"{output}/{folder}")

    # Place

    def place(self, record: Record, moves: Sequence[Move]) -> None:
        """Several of these may run side by side, each with some of the record's moves.

        A copy leaves its source, and may get another ETag. So that it is not made again, a large
        one leaves a receipt, and so does each if other tasks have the rest of the moves.
        """
        least_noted = _SLOW_TO_COPY if len(moves) == len(record.moves) else 0

        def move_one(move: Move) -> None:
            self._before_change()
            source = Entry(f"{self.staging.path}/{move.source}", move.size)
            try:
                self._storage.place(source, f"{self.staging.output}/{move.target}")
            except FileNotFoundError:
                if self._pending(record, [move]):  # else another attempt was quicker
                    raise
                return
            if is_remote(source.path) and move.size >= least_noted:
                self._storage.write(f"{self.staging.path}/{_receipt(record, move)}", b"arrived")

        map_concurrently(self.staging.path, move_one, self._pending(record, moves))
        self._sync(f"{self.staging.output}/{move.target}" for move in moves)

    # Seal

    def seal(self, record: Record, note_placed: Callable[[dict[str, Entry]], None]) -> None:
        present = self._at_targets(record, record.moves)
        for move in record.moves:
            if move.target not in present or present[move.target].size != move.size:
                raise StagingLostError(f"something else changed {move.target} during the commit")
        if not self._placed(record):
            if record.kept.tables:
                self._log(record)
            self._check_fence()
            self._storage.write(self._note(record, "placed"), b"")
        note_placed({move.target: present[move.target] for move in record.moves})
        self._storage.remove_tree(self.staging.path)
        for folder, marker in self._markers(record).items():
            try:
                self._storage.place(Entry(marker), f"{folder}/{SUCCESS}")
            except FileNotFoundError:
                if not (self._storage.stat(f"{folder}/{SUCCESS}") and self._placed(record)):
                    raise
            self._storage.sync(folder)
        self._remove_records(record)

    def finish(
        self, record: Record, note_placed: Callable[[dict[str, Entry]], None] = lambda _: None
    ) -> None:
        """All that is left to do, from wherever the commit had got to."""
        if not self._placed(record):
            self.clear(record)
            self.place(record, record.moves)
        self.seal(record, note_placed)

    # Delta tables

    def _log(self, record: Record) -> None:
        """Until a table's log lists the parts, no reader sees them."""
        from kreduce.output.delta_commit import TableChangedError, check_log, commit_to_log

        def before_commit() -> None:
            self._before_change()
            self._check_fence()

        output, tables, refusals = self.staging.output, self._transactions(record), []
        for change in tables if len(tables) > 1 else ():  # so that all get their rows, or none
            try:
                check_log(output, change)
            except TableChangedError as error:
                refusals.append(error)
        if not refusals or self._has_changed_rows(record):
            refusals = []
            for change in tables:
                try:
                    commit_to_log(output, change, record.moves, before_commit)
                except TableChangedError as error:
                    refusals.append(error)
        if not refusals:
            return
        problem = ", and ".join(each.problem for each in refusals)
        if self._has_changed_rows(record):
            raise TaskError(Reason.OUTPUT_EXISTS, self._end_without_tables(record, problem))
        self._give_up(record, restores_success=True)
        raise TaskError(Reason.OUTPUT_EXISTS, f"{problem}: {refusals[0].way_out}")

    def _transactions(self, record: Record) -> list[TableChange]:
        """A job that still runs replaces what a table holds by now, as if it had come later."""
        return [msgspec.structs.replace(each, replaced="") for each in record.kept.tables]

    def _end_without_tables(self, record: Record, problem: str) -> str:
        """The error's text, where a table refuses its rows and other outputs have got theirs."""
        return (
            f"{problem}, but the other outputs of that commit have changed already: end it without"
            f" that table's rows, with `kreduce commit {self.staging.output}`"
        )

    def _has_changed_rows(self, record: Record) -> bool:
        """Whether readers may have seen a part of this commit, which then cannot be taken back."""
        from kreduce.output.delta_commit import is_logged

        if "" in record.kept.table_names:  # its log has all of it or nothing
            return False
        removed = {posixpath.basename(path) for path in record.old} - {SUCCESS, SKIPPED, LIMITED}
        if removed or set(record.outputs) != set(record.kept.table_names):
            return True
        return any(is_logged(self.staging.output, each) for each in record.kept.tables)

    def _give_up(self, record: Record, restores_success: bool) -> None:
        """Ends a commit that nobody could finish, so that it holds no other job up."""
        output, notes = self.staging.output, record.kept.notes
        whole = {
            name: notes[name] for name in record.outputs if name not in record.kept.table_names
        }
        if restores_success and record.outputs and SUCCESS in record.old:
            whole[""] = "".join(f"{name}\n" for name in record.replaces).encode()
        for name, content in whole.items():
            # Not the waiting marker, which another try would miss if this one were killed.
            self._storage.write(marker := self._note(record, "marker"), content)
            if not self._storage.is_file(self._note(record, "json")):  # S3 needs no folder for it
                self._storage.remove(marker)
                return
            self._storage.place(Entry(marker), posixpath.join(output, name, SUCCESS))
        self._remove_records(record)
        self._storage.remove_tree(self.staging.path)

    # Inside

    def _outgoing(
        self, kept: Kept, outputs: list[str], targets: Collection[str]
    ) -> dict[str, Entry]:
        """The files that a commit removes, or replaces by its `targets`.

        One that adds to an output knows their paths, unless its job has tried before.
        """
        output = self.staging.output
        found = files_at(output, [*kept.drops, *targets]) if kept.folders else {}
        if kept.is_retry or "" not in kept.folders:
            listed = list_results(output, outputs).items()
            found |= {path: entry for path, entry in listed if not kept.covers(path)}
        return found

    def _at_targets(self, record: Record, moves: Sequence[Move]) -> dict[str, Entry]:
        if record.kept.folders:  # which may hold far more files than this job's
            return files_at(self.staging.output, (move.target for move in moves))
        return list_results(self.staging.output, record.replaces)

    def _remove_records(self, record: Record) -> None:
        # The records go first, this one last: without its notes, one would look unfinished.
        for path in sorted(self.staging.record_files(), key=self._note(record, "json").__eq__):
            self._storage.remove(path)
        self._storage.remove_tree(self.staging.records)

    def _note(self, record: Record, kind: str) -> str:
        return f"{self.staging.records}/{record.name}.{kind}"

    def _markers(self, record: Record) -> dict[str, str]:
        """The waiting `_SUCCESS` of each folder. The last vouches for all."""
        folders = [
            *(f"{self.staging.output}/{name}" for name in record.outputs),
            self.staging.output,
        ]
        logged = {f"{self.staging.output}/{name}".rstrip("/") for name in record.kept.table_names}
        markers = {folder: self._note(record, f"marker{n}") for n, folder in enumerate(folders)}
        return {folder: marker for folder, marker in markers.items() if folder not in logged}

    def _sync(self, changed: Iterable[str]) -> None:
        for folder in set(map(posixpath.dirname, changed)):
            with suppress(FileNotFoundError):  # an earlier attempt has emptied and removed it
                self._storage.sync(folder)

    def _placed(self, record: Record) -> bool:
        return self._storage.is_file(self._note(record, "placed"))

    def _check_fence(self) -> None:
        if not self.staging.stands:
            raise StagingLostError(f"{self.staging.path} has been removed")

    def _pending(self, record: Record, moves: Sequence[Move]) -> list[Move]:
        """The moves whose files have not arrived yet."""
        staged = self.staged()
        # Second, so that no move falls between the two listings.
        present = self._at_targets(record, moves)
        self._check_fence()  # while it stands, no other job has touched the output
        pending = []
        for move in moves:
            now = present.get(move.target)
            version = now.version if now and now.size == move.size else None
            is_old = version in (None, record.old.get(move.target))
            # A copy of the whole folder gives old files new versions, so "not old" is no proof.
            if move.source in staged:
                has_receipt = version is not None and _receipt(record, move) in staged
                if not has_receipt and (is_old or version != move.version):
                    pending.append(move)
            elif is_old and version != move.version:
                raise StagingLostError(f"{move.target} is missing from {self.staging.path}")
        return pending


def _receipt(record: Record, move: Move) -> str:
    return f"{move.source}.arrived-{record.name}"


def _is_staged(name: str) -> bool:
    return not name.startswith("_old-")


def _folders_of(paths: Iterable[str]) -> set[str]:
    return {path[:end] for path in paths for end, letter in enumerate(path) if letter == "/"}
