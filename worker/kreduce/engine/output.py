"""What may lie in an output folder, and whether a job may write there."""

import os
import re
from collections.abc import Iterable

from kreduce.reasons import Reason, TaskError
from kreduce.settings import JobSettings, is_remote
from kreduce.storage import Entry, storage_at

SUCCESS = "_SUCCESS"
SKIPPED = "_skipped.jsonl"
STAGING_PREFIX = "_kreduce-"
_PART = re.compile(r"part-([mr]-)?[0-9]{5,}([-.].*)?")  # Hadoop's and Spark's too


def output_folder(settings: JobSettings) -> str:
    return settings.resolve(settings.spec.output.path).rstrip("/")


def staging_folder(settings: JobSettings, plan_attempt: str) -> str:
    return f"{output_folder(settings)}/{STAGING_PREFIX}{settings.uid}-{plan_attempt}"


def is_result(entry: Entry) -> bool:
    """Whether this is a file that a job leaves in its output folder."""
    name = entry.name
    return not entry.is_folder and (name in (SUCCESS, SKIPPED) or bool(_PART.fullmatch(name)))


def output_exists(settings: JobSettings) -> TaskError:
    return _refused(settings, "already exists", "or set output.overwrite (--overwrite)")


def check_output(settings: JobSettings) -> bool:
    """Refuses an output that the job may not replace. Returns whether there is one to replace."""
    folder = output_folder(settings)
    storage = storage_at(folder)
    if (entry := storage.stat(folder or "/")) and not entry.is_folder:
        raise _refused(settings, "already exists, and is a file", "since output is a folder")

    def is_content(name: str) -> bool:
        holds_scratch = f"{settings.scratch}/".startswith(f"{folder}/{name}/")
        return not (name.startswith(STAGING_PREFIX) or holds_scratch or name == "lost+found")

    # Some S3 servers list a folder for a while after its last file went.
    listed = storage.entries(f"{folder}/", is_content)
    entries = [entry for entry in listed if not entry.is_folder or storage.stat(entry.path)]
    if entries and not settings.spec.output.overwrite:
        raise output_exists(settings)
    for entry in sorted(entries):
        if not is_result(entry) and (entry.is_folder or not entry.name.startswith(".")):
            problem = f"holds {entry.name}, which no job wrote"
            raise _refused(settings, problem, "since overwrite replaces only a job's output")
    return bool(entries)


def check_holds_no_input(settings: JobSettings, names: Iterable[str]) -> None:
    folder = _real(output_folder(settings)) + "/"
    for name in names:
        if _real(settings.resolve(name)).startswith(folder):
            raise _refused(settings, f"holds the input {name}", "since overwrite would destroy it")


def _real(path: str) -> str:
    return path if is_remote(path) else os.path.realpath(path)


def _refused(settings: JobSettings, problem: str, more: str) -> TaskError:
    message = f"the output {settings.spec.output.path} {problem}: choose another path, {more}"
    return TaskError(Reason.OUTPUT_EXISTS, message)
