"""Chooses the files of a table that a job must read, and makes a Piece of each."""

from collections.abc import Callable
from typing import Any

import msgspec
import pyarrow as pa

from kreduce.arrow.tables import table_layout
from kreduce.formats.source import Piece, bad_input
from kreduce.inputs.logged_tables.snapshot import FileNote, LoggedFile, Snapshot, pack
from kreduce.inputs.where import columns_named, may_match, problem_with
from kreduce.model.settings import resolve
from kreduce.model.table_options import TableOptions
from kreduce.storage import map_concurrently, storage_at

_LEAST_FILES = 100  # for a trial


def may_hold_matches(snapshot: Snapshot, options: TableOptions) -> list[LoggedFile]:
    """The files that `where` does not rule out, by their partitions and their columns' bounds."""
    if options.where is None:
        return snapshot.files
    types = {field.name: field.type for field in table_layout(snapshot.schema)}
    declared = {field.name: field.type for field in options.schema or ()}

    def dtype_of(names: list[str]) -> Any:
        return pa.struct([(name, (types | declared)[name]) for name in names])

    dtype = columns_named(options.where, types, dtype_of)
    if problem_with(options.where, dtype):  # the survey will tell
        return snapshot.files
    # NaN lies within no bounds, and a declared type may order the values otherwise.
    told = [f for f in dtype if f.type == types[f.name] and not pa.types.is_floating(f.type)]

    def facts(file: LoggedFile) -> dict[str, Any]:
        known = {}
        for field in told:
            if field.name in file.values:
                known[field.name] = file.values[field.name][0].cast(field.type)
            else:
                ends = (
                    None if v is None else pa.scalar(v, field.type) for v in file.bounds(field.name)
                )
                known[field.name] = tuple(ends)
        return known

    matching = may_match(options.where, dtype, list(map(facts, snapshot.files)))
    return [file for at, file in enumerate(snapshot.files) if at in matching]


def first_files(files: list[LoggedFile], limit: int) -> list[LoggedFile]:
    rows = 0
    for count, file in enumerate(files):
        if count >= _LEAST_FILES and rows >= limit:
            return files[:count]
        rows += file.rows
    return files


def pieces_of(
    table: str, snapshot: Snapshot, files: list[LoggedFile], root: str, advance: Callable[[], None]
) -> list[Piece]:
    masks = snapshot.live_rows({file.name for file in files})
    live = {name: pack({"live": mask}) for name, mask in masks}

    def piece_of(file: LoggedFile) -> Piece:
        advance()
        path = resolve(root, file.name)
        if not (entry := storage_at(path).stat(path)):
            problem = "is in its table's log, and is missing: read a version whose files are kept"
            raise bad_input(file.name, problem)
        note = FileNote(
            table, file.rows, pack({**snapshot.defaults, **file.values}), live.get(file.name, b"")
        )
        stored = msgspec.msgpack.encode(note)
        return Piece(file.name, entry.size, entry.version, 0, entry.size, logged=stored)

    return map_concurrently(files[0].name if files else "", piece_of, files)
