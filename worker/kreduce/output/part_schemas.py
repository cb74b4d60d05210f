"""Gives an output's parts the same columns, since readers take a table's from its first file."""

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from sys import maxsize
from typing import BinaryIO, NamedTuple

from kreduce.core.moved_classes import unpickle
from kreduce.formats import format_named
from kreduce.formats.decompression import decompressed
from kreduce.formats.interface import FileFormat, PartColumns
from kreduce.model.reasons import FilesLostError, Reason, TaskError
from kreduce.model.work import Chore
from kreduce.output.parts import create_part_file
from kreduce.output.staged_parts import StagedPart
from kreduce.output.target import Target
from kreduce.protocol import file_name, winning_files
from kreduce.protocol.coordinator_pb2 import Task
from kreduce.storage import Entry, entry_of, map_concurrently, storage_at

_SMALL_PART = 256 << 10  # many of these fit in memory at once, however well they compress


class _Survey(NamedTuple):
    schema: PartColumns
    differing: list[str]  # staged files
    empty: Sequence[str] = ()  # those that are left out, since they have no rows


class Unified(NamedTuple):
    columns: PartColumns | None
    parts: list[StagedPart]
    files: dict[str, Entry]  # the one that takes the place of each staged file with other columns


def columns_of(entry: Entry, format: FileFormat, codec: str | None) -> PartColumns | None:
    """None if the file is damaged."""
    try:
        with open_content(entry, format, codec) as file:
            return format.part_columns(file)
    except TaskError:  # of its compression
        return None


@contextmanager
def open_content(entry: Entry, format: FileFormat, codec: str | None) -> Iterator[BinaryIO]:
    with storage_at(entry.path).open(entry.path, entry) as file, ExitStack() as stack:
        if not codec or format.inner_compressions:
            yield file
        else:
            decompress = partial(decompressed, file, codec, entry.name, maxsize)
            yield format.content(entry.name, file, decompress, stack)


class PartSchemas:
    """For one output, whose format `has_one_schema`."""

    def __init__(
        self,
        target: Target,
        folder: str,
        staged: Mapping[str, Entry],
        task: Task,
        advance: Callable[[], None],
    ) -> None:
        self._target = target
        self._output = target.output
        self._format = format_named(target.output.format)
        self._folder = folder
        self._storage = storage_at(folder)
        self._staged = staged
        self._task = task.id.index
        self._own = file_name(task.id.index, task.id.attempt)
        self._advance = advance
        self._chores = {e.stage: winning_files(e) for e in task.reads if e.stage in [*Chore]}

    def note(self, parts: list[StagedPart]) -> None:
        if parts:
            note = pickle.dumps(self._survey(parts))
            self._storage.write(f"{self._folder}/{self._note_name(self._own)}", note)

    def rewrite_share(self, tasks: int) -> None:
        if survey := self._noted():
            self._rewrite(survey.schema, survey.differing[self._task :: tasks])

    def unified(self, parts: list[StagedPart]) -> Unified:
        if not parts:
            return Unified(None, [], {})
        survey, winners, ready = self._noted(), self._chores.get(Chore.REWRITE), {}
        # Another job may have added to the output since the note was made.
        if (
            not survey
            or len(survey.empty) == len(parts)
            or self._target.fitted(survey.schema) != survey.schema
        ):
            survey, winners = self._survey(parts), None
        for number, file in enumerate(survey.differing if winners else ()):
            if winners and (entry := self._staged.get(f"{file}.{winners[number % len(winners)]}")):
                ready[file] = entry
        left, empty = [file for file in survey.differing if file not in ready], set(survey.empty)
        kept = [part for part in parts if part.file not in empty]
        return Unified(survey.schema, kept, ready | self._rewrite(survey.schema, left))

    def _note_name(self, winner: str) -> str:
        return f"schema-{self._output.name}.{winner}"

    def _noted(self) -> _Survey | None:
        winner = self._chores.get(Chore.SCHEMAS, {}).get(0, "")
        if not (entry := self._staged.get(self._note_name(winner))):
            return None
        return _Survey(*unpickle(self._storage.read(entry.path)))

    def _survey(self, parts: list[StagedPart]) -> _Survey:
        def read_schema(part: StagedPart) -> PartColumns:
            self._advance()
            entry = self._staged[part.file]
            if (schema := columns_of(entry, self._format, self._output.compression)) is None:
                raise FilesLostError(part.stage, [part.task], f"{entry.path} is damaged")
            return schema

        schemas = map_concurrently(self._folder, read_schema, parts)
        by_file = {part.file: own for part, own in zip(parts, schemas, strict=True)}
        empty = [f for f, own in by_file.items() if self._target.is_shared and not own.has_rows]
        schema = self._format.common_columns(schemas)
        if len(empty) < len(parts):
            schema = self._target.fitted(schema)
        for file in empty:
            del by_file[file]
        return _Survey(schema, [file for file, own in by_file.items() if own != schema], empty)

    def _rewrite(self, schema: PartColumns, files: list[str]) -> dict[str, Entry]:
        format, compression = self._format, self._output.compression

        def rewrite_one(file: str) -> tuple[str, Entry]:
            entry = self._staged[file]
            path = f"{entry.path}.{self._own}"
            with (
                open_content(entry, format, compression) as old,
                create_part_file(path, format, compression) as new,
            ):
                format.rewrite(old, new, schema, compression, self._advance)
            return file, entry_of(path)

        present = [file for file in files if file in self._staged]  # the commit reports the others
        small = [file for file in present if self._staged[file].size <= _SMALL_PART]
        try:
            done = dict(map_concurrently(self._folder, rewrite_one, small))
            return done | dict(rewrite_one(file) for file in present if file not in done)
        except TaskError as error:
            cause = error.__context__
            if error.reason == Reason.JOB_ERROR and cause and self._target.is_shared:
                raise self._target.misfit(str(cause).partition("\n")[0]) from None
            raise
