"""Finds what a job has left in storage: its output, its logs and its intermediate files."""

import os
import posixpath
import re
from collections.abc import Iterator

from kreduce.model.reasons import TaskError
from kreduce.model.settings import LOGS_SUFFIX, is_remote
from kreduce.model.stages import split_run_name
from kreduce.output.commit import StagingLostError
from kreduce.output.earlier_commits import finish_commits
from kreduce.output.folder import SUCCESS, is_part, list_results, named_outputs
from kreduce.output.receipt import RECEIPT, Receipt, read_receipt
from kreduce.storage import Entry, storage_at
from kreduce.storage.delta_log import LOG
from kreduce.transfer.messages import File, Folder, Log, Source, TransferError
from kreduce.transfer.sending import Tree, tree_of


def absolute(path: str) -> str:
    return (path if is_remote(path) else os.path.abspath(path)).rstrip("/")


def complete_output(folder: str) -> dict[str, Entry]:
    """An output's files, by their paths in it. Each `_SUCCESS` comes after what it vouches for.

    Of a Delta table, those are the parts that its latest version has.
    """
    storage, files = storage_at(folder), list_results(folder)
    names = {"", *named_outputs(folder, [])}
    tables = [n for n in names if storage.stat(posixpath.join(folder, n, LOG))]
    if SUCCESS not in files and "" not in tables:
        problem = f"has no {SUCCESS}, so it is incomplete" if files else "is gone"
        raise TransferError(f"the output {folder} {problem}: run the job again")
    for prefix in (name and f"{name}/" for name in tables):
        listed = {prefix + path for path in _parts_of_table(f"{folder}/{prefix}".rstrip("/"))}
        if not listed <= files.keys():
            raise _is_foreign_table(folder)
        old = [p for p, e in files.items() if p.startswith(prefix) and is_part(e.name)]
        for path in set(old) - listed:
            del files[path]
    return _markers_last(files)


def _parts_of_table(folder: str) -> list[str]:
    from urllib.parse import unquote

    from kreduce.output import delta_rules

    try:
        if not (table := delta_rules.table_at(folder)):
            return []
        delta_rules.check_writable(table, removes_files=False)
    except (delta_rules.UnfitTableError, TaskError):
        raise _is_foreign_table(folder) from None
    if any(delta_rules.deleted_rows(table)):
        raise _is_foreign_table(folder)
    return list(map(unquote, delta_rules.paths_of(table)))


def _is_foreign_table(folder: str) -> TransferError:
    problem = "is a Delta table whose parts alone do not tell its rows"
    return TransferError(f"the output {folder} {problem}: read it with deltalake, or in a job")


def _markers_last(files: dict[str, Entry]) -> dict[str, Entry]:
    order = sorted(files, key=lambda path: (path == SUCCESS, path.endswith(SUCCESS), path))
    return {path: files[path] for path in order}


def own_output(folder: str, receipt: Receipt | None, name: str) -> dict[str, Entry]:
    """The files that a job wrote, unless they were replaced. `name` is the output's.

    Those of a job that added to an output come as an output of their own.
    """
    if receipt and receipt.markers:
        files = receipt.own_among(list_results(folder, receipt.markers), name)
    else:
        files = complete_output(folder)
        files = files if not receipt or receipt.covers(files, name) else None
    if files is None:
        raise TransferError(
            f"the output {folder} was replaced or changed after this job wrote it:"
            " read the job that wrote it last, or run this one again"
        )
    return _markers_last(files)


def find_receipt(scratch: str, uid: str) -> Receipt | None:
    folder = job_folder(scratch, uid + LOGS_SUFFIX)
    return read_receipt(f"{folder}/{RECEIPT}") if folder else None


def finish_commit(folder: str) -> None:
    try:
        if not finish_commits(folder):
            raise TransferError(
                f"no commit is under way in {folder}, which is as the job found or left it:"
                " if the job failed, run it again"
            )
    except StagingLostError as error:
        raise TransferError(str(error)) from error
    except TaskError as error:
        raise TransferError(error.message) from error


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


def task_files(folder: str, task: str) -> list[tuple[str, int, str, str]]:
    """(stage, index, attempt, path) for a stage, a STAGE/INDEX or all.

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
    return sorted(found, key=lambda e: (e[1], _numbers(e[2]), e[3]))


def read_logs(
    scratch: str, uid: str, task: str, order: dict[str, tuple[int, int]]
) -> Iterator[Log]:
    """A job's logs, in the order of its run. `order` is the `run_order` of its graph."""

    def when(run: str) -> tuple[int, int, int]:
        stage, round = split_run_name(run)
        start, index = order.get(stage, (len(order), 0))
        return start, round, index

    folder = job_folder(scratch, uid + LOGS_SUFFIX)
    files = task_files(folder, task) if folder else []
    for stage, index, attempt, path in sorted(files, key=lambda each: (when(each[0]), each[0])):
        yield Log(f"{stage}/{index}", attempt, storage_at(path).read(path))


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]
