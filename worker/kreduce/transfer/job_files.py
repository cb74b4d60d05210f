"""Finds what a job has left in storage: its output, its logs and its intermediate files."""

import os
import re
from collections.abc import Iterator

from kreduce.output.commit import StagingLostError, finish_by_hand
from kreduce.output.folder import SUCCESS, is_result
from kreduce.settings import LOGS_SUFFIX, is_remote
from kreduce.storage import Entry, storage_at
from kreduce.transfer.messages import File, Log, Source, TransferError
from kreduce.transfer.sending import Tree, tree_of

_KINDS = ["plan", "sample", "map", "reduce", "until", "commit", "clean"]


def absolute(path: str) -> str:
    return (path if is_remote(path) else os.path.abspath(path)).rstrip("/")


def complete_output(folder: str) -> list[Entry]:
    storage = storage_at(folder)
    entries = sorted(filter(is_result, storage.entries(f"{folder}/", lambda _: True)))
    if not any(entry.name == SUCCESS for entry in entries):
        problem = f"has no {SUCCESS}, so it is incomplete" if entries else "is gone"
        raise TransferError(f"the output {folder} {problem}: run the job again")
    return entries


def finish_commit(folder: str) -> None:
    try:
        if not finish_by_hand(folder):
            raise TransferError(
                f"no commit is under way in {folder}, which is as the job found or left it:"
                " if the job failed, run it again"
            )
    except StagingLostError as error:
        raise TransferError(f"{error}: run the job again, with --overwrite") from error


def output_tree(entries: list[Entry]) -> Tree:
    files = [(entry.path, File(0, os.fsencode(entry.name), entry.size)) for entry in entries]
    return tree_of([Source(b"", is_folder=True)], [*files])


def job_folder(scratch: str, name: str) -> str | None:
    """A job's UID is unique, so it is enough to look in each namespace's folder."""
    storage = storage_at(scratch)
    folders = (f"{scratch}/{namespace}/{name}" for namespace in storage.names(scratch))
    return next(filter(storage.stat, folders), None)


def task_files(folder: str, task: str) -> list[tuple[str, int, str, str]]:
    """(stage, index, attempt, path) for a stage, a STAGE/INDEX or all, in the order of the job."""
    storage = storage_at(folder)
    wanted_stage, _, wanted_index = task.partition("/")
    found = []
    for stage in storage.names(folder):
        for name in storage.names(f"{folder}/{stage}") if wanted_stage in ("", stage) else ():
            match = re.fullmatch(r"(\d+)-([-\d]+)(\.log)?", name)
            if match and (not wanted_index or int(wanted_index) == int(match[1])):
                found.append((stage, int(match[1]), match[2], f"{folder}/{stage}/{name}"))
    return sorted(found, key=lambda each: (_stage_order(each[0]), each[1], _numbers(each[2])))


def read_logs(scratch: str, uid: str, task: str) -> Iterator[Log]:
    folder = job_folder(scratch, uid + LOGS_SUFFIX)
    for stage, index, attempt, path in task_files(folder, task) if folder else ():
        yield Log(f"{stage}/{index}", attempt, storage_at(path).read(path))


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]


def _stage_order(stage: str) -> tuple[bool, list[int], int]:
    kind = stage.partition("-")[0]
    rank = _KINDS.index(kind) if kind in _KINDS else len(_KINDS)
    return rank >= _KINDS.index("commit"), _numbers(stage), rank
