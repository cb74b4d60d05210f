"""The COMMIT task: moves the winners' parts into the output folder, and writes `_SUCCESS`.

It may be killed at any point and run again, also while an attempt thought dead still runs:

- On a disk every change to the output is a rename from or into the staging folder. That folder is
  removed before `_SUCCESS` is written, so a zombie can change nothing in a complete output.
- S3 has no rename, so there each request waits until the attempt is known to be alive.
- Two notes in scratch say how far it came. `checked` has the size and version of each staged part,
  which tells a moved part from a lost one. `placed` says that only `_SUCCESS` is left to do.
"""

from contextlib import suppress

import msgspec

from kreduce.engine.output import (
    SKIPPED,
    STAGING_PREFIX,
    SUCCESS,
    is_result,
    output_exists,
    output_folder,
)
from kreduce.engine.plan_file import open_plan
from kreduce.formats.writing import part_name
from kreduce.protocol import winning_files
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.pulse import Pulse
from kreduce.reasons import FilesLostError, Reason, TaskError
from kreduce.settings import JobSettings
from kreduce.storage import Entry, storage_at

_TRIES = 3


class _Note(msgspec.Struct):
    version: int
    files: dict[str, tuple[int, str]]  # size and version by name


def commit(settings: JobSettings, task: Task, pulse: Pulse) -> None:
    _Commit(settings, task, pulse).run()


class _Commit:
    def __init__(self, settings: JobSettings, task: Task, pulse: Pulse) -> None:
        self.settings = settings
        self.task = task
        self.pulse = pulse
        self.plan = open_plan(settings, task.plan)
        self.staging = self.plan.staging
        self.folder = output_folder(settings)
        self.output = storage_at(self.folder, pulse.await_lease)
        self.scratch = storage_at(settings.scratch, pulse.await_lease)
        self.winners = winning_files(task.source)
        format, compression = self.plan.header.output_format, settings.spec.output.compression
        self.names = {index: part_name(index, format, compression) for index in self.winners}

    def run(self) -> None:
        placed = self._place_with_retries()
        self.output.remove_tree(self.staging)
        present = self._list(self.folder)
        for name, (size, _) in placed.files.items():
            if name not in present or present[name].size != size:
                raise TaskError(
                    Reason.STORAGE_ERROR,
                    f"something else removed or changed {self.folder}/{name} during the commit",
                )
        self.output.sync(self.folder)
        with self.output.create(f"{self.folder}/{SUCCESS}"):
            pass

    def _place_with_retries(self) -> _Note:
        # Another attempt may take a file from under this one; a second look sees where it went.
        for _ in range(_TRIES - 1):
            with suppress(FileNotFoundError, FilesLostError):
                return self._place()
        try:
            return self._place()
        except FileNotFoundError:
            self.plan.check_folders()
            raise

    def _place(self) -> _Note:
        # In the order in which things change, so that no move falls between two looks.
        staged = self._list(self.staging)
        present = self._list(self.folder)
        if placed := self._read_note("placed"):
            return placed
        sources = self._check(staged, present)
        if self.plan.header.output_format == "parquet":
            self._give_one_schema(sources)
        files = {self.names[index]: source for index, source in sources.items()}
        if skipped := self._gather_skipped(staged):
            files[SKIPPED] = skipped

        # A rival's staging folder goes first, which stops it, and then the old _SUCCESS.
        rivals = [e for e in present.values() if self._is_other_staging(e)]
        surplus = [e for e in present.values() if is_result(e) and e.name not in files]
        for entry in rivals + sorted(surplus, key=lambda entry: entry.name != SUCCESS):
            try:
                self.output.discard(entry, into=self.staging)
            except FileNotFoundError:
                if self.output.stat(entry.path):
                    raise
        self.output.sync(self.folder)

        moved = set()
        for name, source in files.items():
            self.pulse.advance()
            if source.path.startswith(f"{self.staging}/"):
                with suppress(FileNotFoundError):
                    self.output.place(source, f"{self.folder}/{name}")
                    moved.add(name)
        self.output.sync(self.folder)

        present = self._list(self.folder)
        for name, source in files.items():
            now = present.get(name)
            # A copy may have another ETag than its source.
            if not (now and now.size == source.size and (name in moved or _same(now, source))):
                raise FileNotFoundError(f"{source.path} did not arrive as {name}")
        return self._write_note("placed", {name: present[name] for name in files})

    def _check(self, staged: dict[str, Entry], present: dict[str, Entry]) -> dict[int, Entry]:
        """Where each winner's part is now: staged, or already moved."""
        checked = self._read_note("checked")
        if not checked and not self.settings.spec.output.overwrite:  # noqa: SIM102
            if any(map(is_result, present.values())):
                raise output_exists(self.settings)
        sources = {}
        for index, file in self.winners.items():
            now = present.get(self.names[index])
            if file in staged:
                sources[index] = staged[file]
            elif checked and now and checked.files.get(file) == (now.size, now.version):
                sources[index] = now
        if missing := [index for index in self.winners if index not in sources]:
            self.plan.check_folders()
            message = f"{self.names[missing[0]]} is missing from {self.staging}"
            raise FilesLostError(self.task.source.stage, missing, message)
        self._write_note("checked", {self.winners[i]: source for i, source in sources.items()})
        return sources

    def _give_one_schema(self, sources: dict[int, Entry]) -> None:
        """Readers take a table's schema from its first file, so the others must agree with it."""
        from kreduce.formats.parquet_part import common_schema, rewrite, schema_of

        schemas = {}
        for index, source in sources.items():
            self.pulse.advance()
            with self.output.open(source.path) as file:
                schemas[index] = schema_of(file)
            if schemas[index] is None:
                raise FilesLostError(self.task.source.stage, [index], f"{source.path} is damaged")
        schema = common_schema(schemas.values())
        compression = self.settings.spec.output.compression
        for index in (index for index in sources if schemas[index] != schema):
            path = f"{self.staging}/{self.winners[index]}.{self.task.id.attempt}"
            with self.output.open(sources[index].path) as old, self.output.create(path) as new:
                rewrite(old, new, schema, compression, self.pulse.advance)
            sources[index] = self._entry(path)

    def _gather_skipped(self, staged: dict[str, Entry]) -> Entry | None:
        lists = (f"{file}.skipped" for file in winning_files(self.task.first_map).values())
        if not (paths := [staged[name].path for name in lists if name in staged]):
            return None
        path = f"{self.staging}/skipped.{self.task.id.attempt}"
        with self.output.create(path) as gathered:
            for source in paths:
                with self.output.open(source) as file:
                    while data := file.read(1 << 20):
                        gathered.write(data)
                        self.pulse.advance()
        return self._entry(path)

    def _is_other_staging(self, entry: Entry) -> bool:
        ours = entry.path == self.staging or self.settings.scratch.startswith(f"{entry.path}/")
        return entry.is_folder and entry.name.startswith(STAGING_PREFIX) and not ours

    def _entry(self, path: str) -> Entry:
        if entry := self.output.stat(path):
            return entry
        raise FileNotFoundError(path)

    def _list(self, folder: str) -> dict[str, Entry]:
        return {entry.name: entry for entry in self.output.entries(folder, bool)}

    def _read_note(self, name: str) -> _Note | None:
        try:
            return msgspec.json.decode(self.scratch.read(f"{self.plan.path}.{name}"), type=_Note)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def _write_note(self, name: str, files: dict[str, Entry]) -> _Note:
        note = _Note(1, {file: (entry.size, entry.version) for file, entry in files.items()})
        self.scratch.write(f"{self.plan.path}.{name}", msgspec.json.encode(note))
        return note


def _same(one: Entry, other: Entry) -> bool:
    return (one.size, one.version) == (other.size, other.version)
