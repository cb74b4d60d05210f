"""Replaces an output by staged files, in three steps: prepare, place, seal.

Any step may be killed and run again, also while an attempt that was thought dead still runs, and
while a later job overwrites the output. Two rules make that safe:

- Every change to the output is a rename or copy from a folder of the job's own, and so fails once
  that folder is gone. The staging folder goes before `_SUCCESS` comes.
- Before a job changes anything, it removes the folders of all other jobs.
"""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from kreduce.output.folder import SUCCESS, list_results
from kreduce.output.staging import RECORDS_SUFFIX, STAGING_PREFIX, Staging
from kreduce.storage import Entry, side_by_side, storage_at

VERSION = 2  # of the commit's notes. Version 1 had no record, only notes in scratch


class StagingLostError(Exception):
    """The staged files are no longer all there, so this commit can never be finished."""


class Move(NamedTuple):
    source: str  # below the staging folder
    target: str  # below the output folder
    size: int
    version: str


class Record(msgspec.Struct):
    """All that it takes to finish a commit. The commit has begun once this is stored."""

    version: int
    name: str  # of the attempt that wrote it
    winners: str  # tells it from the record of a commit whose parts were made again
    moves: list[Move]
    old: dict[str, str]  # the version of each file that the output held before


class Commit:
    def __init__(self, staging: Staging, before_change: Callable[[], None] = lambda: None) -> None:
        """`before_change` is called for each file, and before each request to remote storage."""
        self.staging = staging
        self._before_change = before_change
        self._storage = storage_at(staging.path, before_change)

    def staged(self) -> dict[str, Entry]:
        folder = self.staging.path
        return {entry.path[len(folder) + 1 :]: entry for entry in self._storage.walk(folder)}

    def find_record(self, winners: str | None = None) -> Record | None:
        """The one that has got furthest, or else the latest."""
        records = []
        for path in self.staging.record_files():
            with suppress(FileNotFoundError):
                records.append(msgspec.json.decode(self._storage.read(path), type=Record))

        def rank(record: Record) -> tuple[bool, list[int]]:
            return self._placed(record), list(map(int, re.findall(r"\d+", record.name)))

        return max((r for r in records if winners in (None, r.winners)), key=rank, default=None)

    # Prepare

    def begin(self, name: str, winners: str, sources: Mapping[str, Entry], scratch: str) -> Record:
        """`sources` holds the staged file for each name in the output."""
        self._remove_rivals(scratch)
        old = {name: entry.version for name, entry in list_results(self.staging.output).items()}
        if record := self.find_record(winners):  # then `old` may hold files of this job
            return record
        start = len(self.staging.path) + 1
        moves = [Move(e.path[start:], target, e.size, e.version) for target, e in sources.items()]
        record = Record(VERSION, name, winners, moves, old)
        self._check_fence()
        self._storage.make_folder(self.staging.records)
        self._storage.write(self._note(record, "marker"), b"")
        self._storage.write(self._note(record, "json"), msgspec.json.encode(record))
        if not (self.staging.stands or self._placed(record)):  # the job has ended meanwhile
            for kind in ("json", "marker"):
                self._storage.remove(self._note(record, kind))
            self._storage.remove_if_empty(self.staging.records)
            self._check_fence()
        return record

    def clear(self, record: Record) -> None:
        """Takes away the old `_SUCCESS`, and then the old files that no new one will replace."""
        present = list_results(self.staging.output)
        self._pending(record, record.moves)  # nothing goes unless all can come
        targets = {move.target for move in record.moves}
        markers = [entry for entry in present.values() if entry.name == SUCCESS]
        surplus = [e for name, e in present.items() if name not in targets and e.name != SUCCESS]
        for entries in (markers, surplus):
            self._storage.discard(entries, self.staging.fence)
            self._storage.sync(self.staging.output)

    # Place

    def place(self, record: Record, moves: Sequence[Move]) -> None:
        """Several of these may run side by side, each with some of the record's moves."""

        def move_one(move: Move) -> None:
            self._before_change()
            source = Entry(f"{self.staging.path}/{move.source}", move.size)
            try:
                self._storage.place(source, f"{self.staging.output}/{move.target}")
            except FileNotFoundError:
                if self._pending(record, [move]):  # else another attempt was quicker
                    raise

        side_by_side(self.staging.path, move_one, self._pending(record, moves))
        self._storage.sync(self.staging.output)

    # Seal

    def seal(self, record: Record, note_placed: Callable[[dict[str, Entry]], None]) -> None:
        present = list_results(self.staging.output)
        for move in record.moves:
            if move.target not in present or present[move.target].size != move.size:
                raise StagingLostError(f"something else changed {move.target} during the commit")
        if not self._placed(record):
            self._check_fence()
            self._storage.write(self._note(record, "placed"), b"")
        note_placed({move.target: present[move.target] for move in record.moves})
        self._storage.remove_tree(self.staging.path)
        marker = f"{self.staging.output}/{SUCCESS}"
        try:
            self._storage.place(Entry(self._note(record, "marker")), marker)
        except FileNotFoundError:
            if not (self._storage.stat(marker) and self._placed(record)):
                raise
        self._storage.sync(self.staging.output)
        # The records go first, this one last: without its notes, one would look unfinished.
        for path in sorted(self.staging.record_files(), key=self._note(record, "json").__eq__):
            self._storage.remove(path)
        self._storage.remove_tree(self.staging.records)

    def finish(
        self, record: Record, note_placed: Callable[[dict[str, Entry]], None] = lambda _: None
    ) -> None:
        """All that is left to do, from wherever the commit had got to."""
        if not self._placed(record):
            self.clear(record)
            self.place(record, record.moves)
        self.seal(record, note_placed)

    # Inside

    def _note(self, record: Record, kind: str) -> str:
        return f"{self.staging.records}/{record.name}.{kind}"

    def _placed(self, record: Record) -> bool:
        return self._storage.stat(self._note(record, "placed")) is not None

    def _check_fence(self) -> None:
        if not self.staging.stands:
            raise StagingLostError(f"{self.staging.path} has been removed")

    def _pending(self, record: Record, moves: Sequence[Move]) -> list[Move]:
        """The moves whose files have not arrived yet."""
        staged = self.staged()
        present = list_results(self.staging.output)  # second, so that no move falls between
        self._check_fence()  # while it stands, no other job has touched the output
        pending = []
        for move in moves:
            now = present.get(move.target)
            whole = now is not None and now.size == move.size
            if now and whole and now.version != record.old.get(move.target):
                continue
            if move.source in staged:
                pending.append(move)
            elif not (now and whole and now.version == move.version):
                raise StagingLostError(f"{move.target} is missing from {self.staging.path}")
        return pending

    def _remove_rivals(self, scratch: str) -> None:
        for rival in staging_folders(self.staging.output):
            if rival.path != self.staging.path and not scratch.startswith(f"{rival.path}/"):
                for folder in (rival.path, rival.records):
                    self._storage.discard([Entry(folder, is_folder=True)], self.staging.fence)


def staging_folders(output: str) -> list[Staging]:
    names = storage_at(output).names(output)
    found = {name.removesuffix(RECORDS_SUFFIX) for name in names if name.startswith(STAGING_PREFIX)}
    return [Staging(posixpath.join(output, name)) for name in sorted(found)]


def finish_by_hand(output: str) -> bool:
    """Finishes the commit that has begun in a folder. Returns whether there was one."""
    for staging in staging_folders(output):
        commit = Commit(staging)
        if record := commit.find_record():
            if commit.staged() and not staging.stands:  # the job's clean-up had just taken it
                staging.put_up_fence()
            commit.finish(record)
            return True
    return False
