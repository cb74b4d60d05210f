"""What may lie in an output folder, and whether a job may write there."""

import os
import re
from collections.abc import Iterable

from kreduce.output.staging import RECORDS_SUFFIX, STAGING_PREFIX, Staging
from kreduce.reasons import Reason, TaskError
from kreduce.settings import JobSettings, is_remote
from kreduce.storage import Entry, storage_at

SUCCESS = "_SUCCESS"
SKIPPED = "_skipped.jsonl"
_OR = "or set output.overwrite (--overwrite)"
_PART = re.compile(r"part-([mr]-)?[0-9]{5,}([-.].*)?")  # Hadoop's and Spark's too


def output_folder(settings: JobSettings) -> str:
    return settings.resolve(settings.spec.output.path).rstrip("/")


def staging_folder(settings: JobSettings, plan_attempt: str) -> Staging:
    return Staging(f"{output_folder(settings)}/{STAGING_PREFIX}{settings.uid}-{plan_attempt}")


def is_result(entry: Entry) -> bool:
    """Whether this is a file that a job leaves in its output folder."""
    name = entry.name
    return not entry.is_folder and (name in (SUCCESS, SKIPPED) or bool(_PART.fullmatch(name)))


def list_results(folder: str) -> dict[str, Entry]:
    """The files that a job left in an output folder, by name."""
    return {e.name: e for e in storage_at(folder).entries(f"{folder}/", bool) if is_result(e)}


def check_output(settings: JobSettings) -> bool:
    """Refuses an output that the job may not replace. Returns whether there is one to replace."""
    folder = output_folder(settings)
    storage = storage_at(folder)
    if (entry := storage.stat(folder or "/")) and not entry.is_folder:
        raise _refused(settings, "already exists, and is a file", "since output is a folder")

    def is_content(name: str) -> bool:
        if name.startswith(STAGING_PREFIX):
            staging = Staging(f"{folder}/{name.removesuffix(RECORDS_SUFFIX)}")
            return name.endswith(RECORDS_SUFFIX) and staging.commit_has_begun
        return name != "lost+found" and not f"{settings.scratch}/".startswith(f"{folder}/{name}/")

    # Some S3 servers list a folder for a while after its last file went.
    listed = storage.entries(f"{folder}/", is_content)
    entries = [entry for entry in listed if not entry.is_folder or storage.stat(entry.path)]
    commits = [entry for entry in entries if entry.name.startswith(STAGING_PREFIX)]
    own = any(entry.name.startswith(f"{STAGING_PREFIX}{settings.uid}-") for entry in commits)
    if entries and not (settings.spec.output.overwrite or own):
        if commits:
            way_out = f"finish that with `kreduce commit`, {_OR}"
            raise _refused(settings, "holds half of an earlier job's commit", way_out)
        raise _refused(settings, "already exists", _OR)
    for entry in sorted(set(entries) - set(commits)):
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
