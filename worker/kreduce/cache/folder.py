"""Where things lie in a cache, and which of them a job that has succeeded removes.

Nothing here is trusted to be right because a lock was held. A result is reused only if its digest
is the one that is wanted, so a lost race costs work, and never gives a wrong answer.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec

from kreduce.cache.notes import digest, read_note, write_note
from kreduce.cache.results import Found, KeptResult, Observed
from kreduce.storage import Entry, map_concurrently, storage_at

_JOB = "[-0-9a-f]{16,36}"
_ATTEMPT = r"\d+-\d+-\d+"
_RESULT = rf"{_JOB}_\d{{5}}-{_ATTEMPT}(\.\d+)?(_\d+|\.list|\.skipped)?"
_NOTE = rf"{_JOB}\.(chosen|found-{_ATTEMPT}|journal-[0-9a-f]{{16}})|facts|read-[0-9a-f]{{32}}"
_DRAFT = rf"\.({_NOTE}|layout|layout-good)\.[0-9a-f]{{12}}"  # of a note whose writer was killed
_OURS = f"{_RESULT}|{_NOTE}|{_DRAFT}"
_OBSERVED = re.compile(r"read-([0-9a-f]{2})+")


class Cache(NamedTuple):
    """A cache, as one job sees it. `stage` is always the name of a run, with its round."""

    root: str
    job: str  # its UID

    @property
    def layout_path(self) -> str:
        return f"{self.root}/layout"

    @property
    def good_layout_path(self) -> str:
        """The layout of the last run that succeeded."""
        return f"{self.root}/layout-good"

    def facts_path(self, stage: str) -> str:
        return f"{self._index(stage)}/facts"

    def journal_path(self, stage: str, token: str) -> str:
        return f"{self._index(stage)}/{self.job}.journal-{token}"

    def found_path(self, stage: str, attempt: str) -> str:
        return f"{self._index(stage)}/{self.job}.found-{attempt}"

    def file_path(self, stage: str, name: str) -> str:
        return f"{self.root}/results/{stage}/{name}"

    def own_name(self, file: str) -> str:
        """Attempts have the same names in every job."""
        return f"{self.job}_{file}"

    def task_of(self, result: KeptResult) -> int:
        """The task's number in the job that made it."""
        return int(result.name.partition("_")[2].partition("-")[0])

    def is_own(self, result: KeptResult) -> bool:
        return result.name.startswith(f"{self.job}_")

    def found(self, stage: str, attempt: str) -> Found | None:
        return _found(self.found_path(stage, attempt))

    def files(self, stage: str) -> dict[str, Entry]:
        folder = self.file_path(stage, "")[:-1]
        entries = storage_at(folder).entries(folder, re.compile(_OURS).fullmatch)
        return {entry.name: entry for entry in entries}

    def results(self, stage: str, only_own: bool = False) -> list[KeptResult]:
        """A stage's results. Chosen ones come first, since later stages were made from them."""
        folder = self._index(stage)
        listing = re.compile(rf"{self.job if only_own else _JOB}\.(chosen|journal-\w+)")
        names = filter(listing.fullmatch, storage_at(folder).names(folder))
        paths = [f"{folder}/{name}" for name in sorted(names, key=lambda n: ("journal" in n, n))]
        notes = map_concurrently(folder, _read_results, paths)
        return [result for note in notes for result in note]

    def choose(self, stage: str, results: list[KeptResult]) -> None:
        """Notes the results that this job goes on with. One file then stands for its journals."""
        write_note(self._chosen_path(stage), results)
        self._remove(self._index(stage), lambda name: name.startswith(f"{self.job}.journal-"))

    def chosen(self, stage: str) -> list[KeptResult] | None:
        return read_note(self._chosen_path(stage), list[KeptResult])

    def add_observed(self, observed: Observed) -> bytes:
        """Returns its name. Processes that have read the same share one file."""
        name = digest(msgspec.msgpack.encode(observed))
        write_note(self._observed_path(name), observed)
        return name

    def observed(self, names: Iterable[bytes]) -> dict[bytes, Observed | None]:
        """The notes of these names, and all before them. None stands for a lost one."""
        unread = [*{*names} - {b""}]
        notes = self._read_observed(unread)
        if any(note and note.before and note.before not in notes for note in notes.values()):
            # To follow a long chain would take one request after another.
            listed = storage_at(self.root).names(f"{self.root}/observed")
            ours = (bytes.fromhex(name[5:]) for name in listed if _OBSERVED.fullmatch(name))
            notes |= self._read_observed([name for name in ours if name not in notes])
        found: dict[bytes, Observed | None] = {}
        for name in unread:
            while name and name not in found:
                note = found[name] = notes.get(name)
                name = note.before if note else b""
        return found

    def _read_observed(self, names: list[bytes]) -> dict[bytes, Observed | None]:
        paths = list(map(self._observed_path, names))
        notes = map_concurrently(self.root, partial(read_note, kind=Observed), paths)
        return dict(zip(names, notes, strict=True))

    def discard(self, paths: Iterable[str]) -> None:
        map_concurrently(self.root, storage_at(self.root).remove, list(paths))

    def prune(self, advance: Callable[[], None]) -> None:
        """Removes all that this job did not choose."""
        storage, top = storage_at(self.root), (f"{self.root}/index", f"{self.root}/results")
        with suppress(FileNotFoundError):
            storage.write(self.good_layout_path, storage.read(self.layout_path))
        self._remove(self.root, re.compile(_DRAFT).fullmatch)
        last_observed = set()
        for stage in {each.name for folder in top for each in self._folders(folder)}:
            advance()
            self._prune_stage(stage, chosen := self.chosen(stage) or [])
            last_observed |= {result.observed for result in chosen}
            for folder in top:
                storage.remove_if_empty(f"{folder}/{stage}")
        needed = {f"read-{name.hex()}" for name in self.observed(last_observed)}
        self._remove(f"{self.root}/observed", lambda name: name not in needed)

    def _prune_stage(self, stage: str, chosen: list[KeptResult]) -> None:
        files = {result.name + file.suffix for result in chosen for file in result.files}
        notes = ("facts", f"{self.job}.chosen") if chosen else ()
        self._remove(self._index(stage), lambda name: name not in notes)
        self._remove(self.file_path(stage, "")[:-1], lambda name: name not in files)

    def _remove(self, folder: str, is_unwanted: Callable[[str], object]) -> None:
        """Never a file that a user has put there."""
        ours = filter(re.compile(_OURS).fullmatch, storage_at(folder).names(folder))
        self.discard(f"{folder}/{name}" for name in ours if is_unwanted(name))

    def _folders(self, folder: str) -> list[Entry]:
        return [entry for entry in storage_at(folder).entries(folder, bool) if entry.is_folder]

    def _index(self, stage: str) -> str:
        return f"{self.root}/index/{stage}"

    def _observed_path(self, name: bytes) -> str:
        return f"{self.root}/observed/read-{name.hex()}"

    def _chosen_path(self, stage: str) -> str:
        return f"{self._index(stage)}/{self.job}.chosen"


def _read_results(path: str) -> list[KeptResult]:
    return read_note(path, list[KeptResult]) or []


@lru_cache(maxsize=8)  # it never changes, and every task of a stage needs it
def _found(path: str) -> Found | None:
    return read_note(path, Found)
