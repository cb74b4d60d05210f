"""A worker's part in the tables that the client had in memory: to read, keep and remove them."""

import hashlib
import posixpath
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import msgspec

from kreduce.model.formats import TABLE_INPUT
from kreduce.model.given_tables import FILE, FOLDER, given_paths, is_given
from kreduce.model.settings import JobSettings
from kreduce.model.spec import InputSpec, Spec
from kreduce.output.folder import check_cache_is_apart
from kreduce.program.model import Input, Program, Source, invalid_job
from kreduce.storage import storage_at

_NOTE = "tables/folders"  # in the job's scratch folder


def read_as_tables(program: Program, spec: Spec) -> None:
    """Such an input gives rows or batches, whichever format of files the job's code names."""
    from kreduce.formats import format_named

    names = {name for name, each in spec.all_inputs.items() if any(map(is_given, each.paths))}

    def as_table(source: Source) -> Source:
        if not (isinstance(input := source.origin, Input) and input.name in names):
            return source
        if input.splitter:
            raise invalid_job(f"{input.described} has a splitter, which reads files: give it paths")
        if input.format and format_named(input.format).gives_batches:
            return source
        return source._replace(origin=replace(input, format=TABLE_INPUT))

    for step in program.steps:
        step.sources = list(map(as_table, step.sources))


def prepare_for_plan(settings: JobSettings, advance: Callable[[], None]) -> JobSettings:
    """The settings to plan by. A cache knows a file by its path, so there it gets a copy."""
    if not (folders := _folders(settings)):
        return settings
    note = f"{settings.scratch}/{_NOTE}"
    storage_at(note).write(note, msgspec.json.encode(folders), parents=True)
    if not settings.cache:
        return settings
    check_cache_is_apart(settings)

    def kept(input: InputSpec) -> InputSpec:
        paths = [_keep(settings, p, advance) if is_given(p) else p for p in input.paths]
        return msgspec.structs.replace(input, paths=paths)

    inputs = {name: kept(each) for name, each in settings.spec.all_inputs.items()}
    spec = msgspec.structs.replace(settings.spec, input=inputs.pop("", None), inputs=inputs)
    return msgspec.structs.replace(settings, spec=spec)


def _keep(settings: JobSettings, path: str, advance: Callable[[], None]) -> str:
    """A sound copy is left untouched, since its time and its inode count too."""
    advance()
    folder, name = f"{settings.cache}/tables", posixpath.basename(path)
    storage, copy = storage_at(folder), f"{folder}/{name}"
    with suppress(FileNotFoundError), storage.open(copy) as file:
        if hashlib.file_digest(file, "sha256").hexdigest() in name:  # type: ignore[call-overload]
            return copy
    storage.make_folder(folder, parents=True)
    storage.remove(copy)
    path = settings.resolve(path)
    with storage_at(path).open(path) as given, storage.create(copy) as file:
        shutil.copyfileobj(given, file, 1 << 20)
    return copy


def prune_cache(settings: JobSettings) -> None:
    """Removes the copies that a job which has succeeded did not use."""
    folder, used = (
        f"{settings.cache}/tables",
        {*map(posixpath.basename, given_paths(settings.spec))},
    )
    with suppress(OSError):  # the next success will try again
        for name in filter(FILE.fullmatch, {*storage_at(folder).names(folder)} - used):
            storage_at(folder).remove(f"{folder}/{name}")


def remove_own(settings: JobSettings) -> None:
    for folder in _folders(settings):
        storage_at(folder).remove_tree(folder)


def remove_noted(scratch: str) -> None:
    """For a job that is gone, and its spec with it."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        noted = msgspec.json.decode(storage_at(scratch).read(f"{scratch}/{_NOTE}"), type=list[str])
        for folder in filter(FOLDER.fullmatch, noted):
            storage_at(folder).remove_tree(folder)


def _folders(settings: JobSettings) -> list[str]:
    return sorted({settings.resolve(posixpath.dirname(p)) for p in given_paths(settings.spec)})
