"""Turns a kept intermediate file into JSON Lines. That unpickles, and so may run the job's code."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice, repeat
from posixpath import basename, dirname

import msgspec

from kreduce.core import DamagedError
from kreduce.model.pulse import Pulse
from kreduce.model.reasons import TaskError
from kreduce.model.settings import JobSettings
from kreduce.model.stages import PLAN
from kreduce.plan.file import PlanFile
from kreduce.program.loading import Loader
from kreduce.shuffle.file import TABLE_MAGIC, read_head, read_pairs
from kreduce.transfer.job_files import absolute, job_folder, task_files
from kreduce.transfer.messages import InspectTask, TransferError
from kreduce.worker.front_ends import read_program


def file_lines(
    path: str, load_job: Callable[[], object], label: Mapping[str, str] | None = None
) -> Iterator[bytes]:
    """A file's lines. `load_job` is called only if a value is of one of the job's own classes.

    Each line begins with the fields of `label`.
    """
    done = 0
    try:
        if read_head(path)[0] == TABLE_MAGIC:
            yield from _table_lines(path, label or {})
            return
        try:
            for pair in read_pairs(path):
                yield _line(label or {}, *pair)
                done += 1
        except (ImportError, AttributeError):
            load_job()
            yield from (_line(label or {}, *pair) for pair in islice(read_pairs(path), done, None))
    except (TaskError, DamagedError, ImportError, AttributeError) as error:
        raise TransferError(str(error)) from error


def task_lines(request: InspectTask) -> Iterator[bytes]:
    folder = job_folder(absolute(request.scratch), request.uid)
    if folder is None:
        raise TransferError(
            "the job has no intermediate files: submit it with --set storage.keep=true"
        )
    paths: dict[str, list[str]] = {}
    for _, _, attempt, path in task_files(folder, request.task):
        paths.setdefault(attempt, []).append(path)
    if not paths:
        raise TransferError(f"{request.task} has no file: it yielded nothing, or wrote the output")
    attempt = request.attempt or (min(paths) if len(paths) == 1 else "")
    if attempt not in paths:
        raise TransferError(f"choose the file with --attempt, one of: {', '.join(paths)}")

    def load_job() -> None:
        settings = JobSettings(
            uid=request.uid, spec=request.spec, root=absolute("."), scratch_root=dirname(folder)
        )
        loader = Loader(settings, f"{tempfile.mkdtemp()}/0", Pulse(), read_program)
        PlanFile(settings, task_files(folder, PLAN)[-1][2]).program(loader)

    files = paths[attempt]  # one for each place that the task writes to
    labels = [{"file": basename(path)} if len(files) > 1 else {} for path in files]
    return chain.from_iterable(map(file_lines, files, repeat(load_job), labels))


def _table_lines(path: str, label: Mapping[str, str]) -> Iterator[bytes]:
    """Each row as a plain Step would read it."""
    from kreduce.arrow.pair_rows import table_rows
    from kreduce.shuffle.table_file import read_all

    for partition, batch in read_all(path):
        yield from (_line(label, partition, None, row) for row in table_rows(batch))


def _line(label: Mapping[str, str], partition: int, key: object, value: object) -> bytes:
    row = {**label, "partition": partition, "key": key, "value": value}
    try:
        return msgspec.json.encode(row, enc_hook=repr) + b"\n"
    except (TypeError, ValueError, RecursionError):  # as for a dict with tuples for keys
        return msgspec.json.encode(row | {"key": repr(key), "value": repr(value)}) + b"\n"
