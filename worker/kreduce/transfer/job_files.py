"""Finds what a job has left in storage: its output, its logs and its intermediate files."""

import os
import re
from collections.abc import Iterator, Sequence

from kreduce.output.commit import StagingLostError, finish_by_hand
from kreduce.output.folder import SUCCESS, list_results
from kreduce.output.receipt import RECEIPT, Receipt, read_receipt
from kreduce.plan.work import Chore, lookup_name
from kreduce.settings import LOGS_SUFFIX, is_remote
from kreduce.stages import CLEAN, COMMIT, PLAN, split_run_name
from kreduce.storage import Entry, storage_at
from kreduce.transfer.messages import File, Folder, Log, Source, TransferError
from kreduce.transfer.sending import Tree, tree_of

# The order of a step's stages within a round, and that of the stages after all steps.
_KINDS = ["sample", "map", "merge", "reduce", "keep", "until"]
_LAST = [*Chore, COMMIT, CLEAN]


def absolute(path: str) -> str:
    return (path if is_remote(path) else os.path.abspath(path)).rstrip("/")


def complete_output(folder: str) -> dict[str, Entry]:
    """By their paths below the folder. Each `_SUCCESS` comes after what it vouches for."""
    files = list_results(folder)
    if SUCCESS not in files:
        problem = f"has no {SUCCESS}, so it is incomplete" if files else "is gone"
        raise TransferError(f"the output {folder} {problem}: run the job again")
    order = sorted(files, key=lambda path: (path == SUCCESS, path.endswith(SUCCESS), path))
    return {path: files[path] for path in order}


def own_output(folder: str, receipt: Receipt | None, name: str) -> dict[str, Entry]:
    """As `complete_output`, unless the receipt is for other files. `name` is the output's."""
    files = complete_output(folder)
    if receipt and not receipt.covers(files, name):
        raise TransferError(
            f"the output {folder} was replaced or changed after this job wrote it:"
            " read the job that wrote it last, or run this one again"
        )
    return files


def find_receipt(scratch: str, uid: str) -> Receipt | None:
    folder = job_folder(scratch, uid + LOGS_SUFFIX)
    return read_receipt(f"{folder}/{RECEIPT}") if folder else None


def finish_commit(folder: str) -> None:
    try:
        if not finish_by_hand(folder):
            raise TransferError(
                f"no commit is under way in {folder}, which is as the job found or left it:"
                " if the job failed, run it again"
            )
    except StagingLostError as error:
        raise TransferError(f"{error}: run the job again, with --overwrite") from error


def output_tree(entries: dict[str, Entry]) -> Tree:
    folders = sorted({path[:at] for path in entries for at, each in enumerate(path) if each == "/"})
    items: list[tuple[str, File | Folder]] = [("", Folder(0, os.fsencode(f))) for f in folders]
    items += [(e.path, File(0, os.fsencode(path), e.size)) for path, e in entries.items()]
    return tree_of([Source(b"", is_folder=True)], items)


def job_folder(scratch: str, name: str) -> str | None:
    """A job's UID is unique, so it is enough to look in each namespace's folder."""
    storage = storage_at(scratch)
    folders = (f"{scratch}/{namespace}/{name}" for namespace in storage.names(scratch))
    return next(filter(storage.stat, folders), None)


def task_files(
    folder: str, task: str, steps: Sequence[str] = ()
) -> list[tuple[str, int, str, str]]:
    """(stage, index, attempt, path) for a stage, a STAGE/INDEX or all, in the order of the job.

    A task that writes to several places has further files, which end in .1, .2 and so on.
    """
    storage = storage_at(folder)
    wanted_stage, _, wanted_index = task.partition("/")
    found = []
    for stage in storage.names(folder):
        for name in storage.names(f"{folder}/{stage}") if wanted_stage in ("", stage) else ():
            match = re.fullmatch(r"(\d+)-([-\d]+)(\.log|\.\d+)?", name)
            if match and (not wanted_index or int(wanted_index) == int(match[1])):
                found.append((stage, int(match[1]), match[2], f"{folder}/{stage}/{name}"))
    return sorted(found, key=lambda e: (_stage_order(e[0], steps), e[1], _numbers(e[2]), e[3]))


def read_logs(scratch: str, uid: str, task: str, steps: list[str]) -> Iterator[Log]:
    """`steps` are the job's in their order, as they stand in its stages' names."""
    folder = job_folder(scratch, uid + LOGS_SUFFIX)
    for stage, index, attempt, path in task_files(folder, task, steps) if folder else ():
        yield Log(f"{stage}/{index}", attempt, storage_at(path).read(path))


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]


def _stage_order(run: str, steps: Sequence[str]) -> tuple[list[int], str]:
    """A key that sorts stages as they ran. A lookup comes just before the stage that it is for."""
    name, round = split_run_name(run)
    if name == PLAN or name in _LAST:
        return [2, _LAST.index(name)] if name in _LAST else [0], name
    stage = name.removeprefix(lookup_name(""))
    kind, _, rest = stage.partition("-")
    step, _, source = rest.partition("@")
    place = [steps.index(step) if step in steps else 0, int(step) if step.isdecimal() else 0]
    rank = _KINDS.index(kind) if kind in _KINDS else len(_KINDS)
    return [1, *place, round, rank, *_numbers(source or "0"), stage == name], name
