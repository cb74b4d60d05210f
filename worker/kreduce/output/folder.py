"""What may lie in an output folder, and whether a job may write there."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import JobSettings, is_remote
from kreduce.output.staging import STAGING_PREFIX, Staging, staging_folders
from kreduce.storage import Entry, map_concurrently, storage_at
from kreduce.storage.delta_log import LOG

SUCCESS = "_SUCCESS"  # that of a job with named outputs lists them, one on each line
SKIPPED = "_skipped.jsonl"
LIMITED = "_LIMITED"  # marks the output of a trial, which read only the start of its input
_PART = re.compile(r"part-([mr]-)?[0-9]{5,}([-.].*)?")  # Hadoop's and Spark's too
_OR = "or set output.overwrite (--overwrite)"
_OR_REPLACE = "or replace it with output.overwrite (--overwrite) alone"


def output_folder(settings: JobSettings) -> str:
    return settings.resolve(settings.spec.output.path).rstrip("/")


def staging_folder(settings: JobSettings, plan_attempt: str) -> Staging:
    return Staging(f"{output_folder(settings)}/{STAGING_PREFIX}{settings.uid}-{plan_attempt}")


def is_result(name: str) -> bool:
    """Whether a job leaves files of this name in its output."""
    return name in (SUCCESS, SKIPPED, LIMITED) or is_part(name)


def is_part(name: str) -> bool:
    return bool(_PART.fullmatch(name))


def list_results(folder: str, outputs: Collection[str] | None = None) -> dict[str, Entry]:
    """The files that jobs left in an output folder, by their paths below it.

    Of the folders in it, those of partitions count, and those of the named `outputs`.
    By default these are the ones that its `_SUCCESS` lists.
    """
    names = named_outputs(folder, []) if outputs is None else outputs

    def is_wanted(name: str) -> bool:
        return _is_content(name) and (is_result(name) or "=" in name or name in names)

    found = storage_at(folder).walk(folder, is_wanted)
    return {entry.path[len(folder) + 1 :]: entry for entry in found if is_result(entry.name)}


def files_at(folder: str, paths: Iterable[str]) -> dict[str, Entry]:
    """Those of these paths below a folder that are files. It lists only the folders of those."""
    wanted: dict[str, set[str]] = {}
    for inner, name in map(posixpath.split, paths):
        wanted.setdefault(f"{folder}/{inner}".rstrip("/"), set()).add(name)

    def look_into(each: str) -> list[Entry]:
        return storage_at(each).entries(each, wanted[each].__contains__)

    found = chain.from_iterable(map_concurrently(folder, look_into, sorted(wanted)))
    return {entry.path[len(folder) + 1 :]: entry for entry in found if not entry.is_folder}


def is_data(name: str) -> bool:
    """Whether readers take a file or folder of this name for rows, whoever wrote it."""
    return name[:1] != "." and (name[:1] != "_" or "=" in name) and name[-9:] != "_$folder$"


def check_output(
    settings: JobSettings, names: Collection[str], tables: Collection[str] = ()
) -> bool:
    """Refuses an output that the job may not replace or add to. Returns whether there is one.

    `names` are those of the job's outputs, and `tables` of those that it writes as Delta tables.
    """
    folder = output_folder(settings)
    storage = storage_at(folder)
    if (entry := storage.stat(folder or "/")) and not entry.is_folder:
        raise _refused(settings, "already exists, and is a file", "since output is a folder")

    def is_content(name: str) -> bool:
        holds_scratch = f"{settings.scratch}/".startswith(f"{folder}/{name}/")
        return not (name.startswith(STAGING_PREFIX) or holds_scratch or name == "lost+found")

    # Some S3 servers list a folder for a while after its last file went.
    listed = storage.entries(f"{folder}/", is_content)
    entries = sorted(entry for entry in listed if not entry.is_folder or storage.stat(entry.path))
    begun = [each for each in staging_folders(folder) if each.commit_has_begun]
    own = any(f"/{STAGING_PREFIX}{settings.uid}-" in each.path for each in begun)
    is_trial = any(entry.name == LIMITED for entry in entries)
    if settings.spec.limit and (entries or begun) and not (is_trial or own):
        raise _refused(settings, "already exists", "since a trial (--limit) replaces only a trial")
    if settings.spec.output.keeps_old:
        if is_trial and not settings.spec.limit:
            raise _refused(settings, "is that of a trial (--limit), and lacks rows", _OR_REPLACE)
        return bool(entries or begun)
    if begun and not (settings.spec.output.overwrite or own):
        way_out = f"finish that with `kreduce commit`, {_OR}"
        raise _refused(settings, "holds half of an earlier job's commit", way_out)
    if entries and not (settings.spec.output.overwrite or own):
        raise _refused(settings, "already exists", f"{_OR} or output.append (--append)")
    logged = [name for name in tables if storage.stat(posixpath.join(folder, name, LOG))]
    if "" in logged:  # a Delta table loses no file
        return True
    known = {*names, *named_outputs(folder, begun)} if any(e.is_folder for e in entries) else set()
    for entry in (entry for entry in entries if entry.name not in logged):
        if foreign := _find_foreign(entry, is_named_output=entry.name in known):
            problem = f"holds {foreign.removeprefix(f'{folder}/')}, which is no part of its output"
            raise _refused(settings, problem, "since overwrite replaces only a job's output")
    return bool(entries or begun)


def check_cache_is_apart(settings: JobSettings) -> None:
    assert settings.cache
    given = settings.spec.cache
    output, cache = (_real(path) + "/" for path in (output_folder(settings), settings.cache))
    if cache.startswith(output) or output.startswith(cache):
        problem = "lies in the output folder, which a job replaces: give it a folder of its own"
        raise TaskError(Reason.INVALID_JOB, f"the cache {given} {problem}")
    folder = os.path.dirname(settings.cache)
    if (entry := storage_at(folder).stat(folder)) and not entry.is_folder:
        raise TaskError(Reason.INVALID_JOB, f"the cache {given} is a file: give a folder")


def inputs_within(settings: JobSettings, names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The input files that lie in the output folder, each with its path below that."""
    folder = _real(output_folder(settings)) + "/"
    for name in names:
        if (path := _real(settings.resolve(name))).startswith(folder):
            yield name, path[len(folder) :]


def holds_input(settings: JobSettings, name: str, option: str) -> TaskError:
    return _refused(settings, f"holds the input {name}", f"since {option} would destroy it")


def _is_content(name: str) -> bool:
    return not name.startswith((STAGING_PREFIX, ".")) and name != "_kreduce"


def named_outputs(folder: str, begun: list[Staging]) -> set[str]:
    """The outputs of the job that wrote this folder, or had begun to replace it."""
    names = {name for staging in begun for name in staging.output_names()}
    with suppress(FileNotFoundError):
        marker = storage_at(folder).read(f"{folder}/{SUCCESS}")
        names.update(names_in(marker))
    return names


def names_in(marker: bytes) -> list[str]:
    """The named outputs that a `_SUCCESS` lists."""
    return [line for line in marker.decode(errors="replace").splitlines() if line[:1] != "{"]


def _find_foreign(entry: Entry, is_named_output: bool) -> str | None:
    """A file or folder that no job wrote, or that is the output of a job with its own path."""
    if not entry.is_folder:
        return None if is_result(entry.name) or entry.name.startswith(".") else entry.path
    if not (is_named_output or "=" in entry.name):
        return entry.path
    for file in storage_at(entry.path).walk(entry.path, _is_content):
        name = file.path[len(entry.path) + 1 :]
        in_partition = all("=" in folder for folder in name.split("/")[:-1])
        is_own_marker = is_named_output and name in (SUCCESS, LIMITED)
        if not (is_own_marker or (in_partition and _PART.fullmatch(file.name))):
            return file.path
    return None


def _real(path: str) -> str:
    return path if is_remote(path) else os.path.realpath(path)


def _refused(settings: JobSettings, problem: str, more: str) -> TaskError:
    message = f"the output {settings.spec.output.path} {problem}: choose another path, {more}"
    return TaskError(Reason.OUTPUT_EXISTS, message)
