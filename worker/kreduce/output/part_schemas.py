"""Gives an output's Parquet parts one schema, since readers take a table's from its first file."""

import pickle
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kreduce.core.moved_classes import unpickle
from kreduce.formats import format_named
from kreduce.formats.parquet.part import common_schema, rewrite, schema_of
from kreduce.formats.parquet.schema import PartSchema
from kreduce.model.reasons import FilesLostError
from kreduce.model.work import Chore, OutputPlan
from kreduce.output.staged_parts import StagedPart
from kreduce.protocol import file_name, winning_files
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.storage import Entry, entry_of, map_concurrently, storage_at

_SMALL_PART = 256 << 10  # many of these fit in memory at once, however well they compress


class _Survey(NamedTuple):
    schema: PartSchema
    differing: list[str]  # staged files


class PartSchemas:
    def __init__(
        self, folder: str, staged: Mapping[str, Entry], task: Task, advance: Callable[[], None]
    ) -> None:
        self._folder = folder
        self._storage = storage_at(folder)
        self._staged = staged
        self._task = task.id.index
        self._own = file_name(task.id.index, task.id.attempt)
        self._advance = advance
        self._chores = {e.stage: winning_files(e) for e in task.reads if e.stage in [*Chore]}

    def note(self, output: OutputPlan, parts: list[StagedPart]) -> None:
        if format_named(output.format).has_one_schema and parts:
            note = pickle.dumps(self._survey(parts))
            self._storage.write(f"{self._folder}/{_note_name(output, self._own)}", note)

    def rewrite_share(self, output: OutputPlan, tasks: int) -> None:
        if survey := self._noted(output):
            self._rewrite(output, survey.schema, survey.differing[self._task :: tasks])

    def rewritten(self, output: OutputPlan, parts: list[StagedPart]) -> dict[str, Entry]:
        """The file that takes the place of each staged file with another schema."""
        if not parts:
            return {}
        survey = self._noted(output) or self._survey(parts)
        winners, ready = self._chores.get(Chore.REWRITE), {}
        for number, file in enumerate(survey.differing if winners else ()):
            if winners and (entry := self._staged.get(f"{file}.{winners[number % len(winners)]}")):
                ready[file] = entry
        left = [file for file in survey.differing if file not in ready]
        return ready | self._rewrite(output, survey.schema, left)

    def _noted(self, output: OutputPlan) -> _Survey | None:
        winner = self._chores.get(Chore.SCHEMAS, {}).get(0, "")
        if not (entry := self._staged.get(_note_name(output, winner))):
            return None
        return _Survey(*unpickle(self._storage.read(entry.path)))

    def _survey(self, parts: list[StagedPart]) -> _Survey:
        def read_schema(part: StagedPart) -> PartSchema:
            self._advance()
            entry = self._staged[part.file]
            with self._storage.open(entry.path, entry) as file:
                if (schema := schema_of(file)) is None:
                    raise FilesLostError(part.stage, [part.task], f"{entry.path} is damaged")
            return schema

        schemas = map_concurrently(self._folder, read_schema, parts)
        schema = common_schema(schemas)
        differing = [part.file for part, own in zip(parts, schemas, strict=True) if own != schema]
        return _Survey(schema, differing)

    def _rewrite(
        self, output: OutputPlan, schema: PartSchema, files: list[str]
    ) -> dict[str, Entry]:
        def rewrite_one(file: str) -> tuple[str, Entry]:
            entry = self._staged[file]
            path = f"{entry.path}.{self._own}"
            with self._storage.open(entry.path, entry) as old, self._storage.create(path) as new:
                rewrite([old], new, schema, output.compression, self._advance)
            return file, entry_of(path)

        present = [file for file in files if file in self._staged]  # the commit reports the others
        small = [file for file in present if self._staged[file].size <= _SMALL_PART]
        done = dict(map_concurrently(self._folder, rewrite_one, small))
        return done | dict(rewrite_one(file) for file in present if file not in done)


def _note_name(output: OutputPlan, winner: str) -> str:
    return f"schema-{output.name}.{winner}"
