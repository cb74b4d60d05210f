"""Turns a kept intermediate file into JSON Lines. That unpickles, and so may run the job's code."""

import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from posixpath import dirname

import msgspec

from kreduce.core import DamagedError
from kreduce.engine.loading import Loader
from kreduce.engine.plan_file import STAGE, PlanFile
from kreduce.pulse import Pulse
from kreduce.reasons import TaskError
from kreduce.settings import JobSettings
from kreduce.shuffle.file import read_pairs
from kreduce.transfer.job_files import absolute, job_folder, task_files
from kreduce.transfer.messages import InspectTask, TransferError


def file_lines(path: str, load_job: Callable[[], object]) -> Iterator[bytes]:
    """`load_job` is called only if a value is of one of the job's own classes."""
    done = 0
    try:
        try:
            for pair in read_pairs(path):
                yield _line(*pair)
                done += 1
        except (ImportError, AttributeError):
            load_job()
            yield from (_line(*pair) for pair in islice(read_pairs(path), done, None))
    except (TaskError, DamagedError, ImportError, AttributeError) as error:
        raise TransferError(str(error)) from error


def task_lines(request: InspectTask) -> Iterator[bytes]:
    folder = job_folder(absolute(request.scratch), request.uid)
    if folder is None:
        raise TransferError(
            "the job has no intermediate files: submit it with --set storage.keep=true"
        )
    paths = {attempt: path for _, _, attempt, path in task_files(folder, request.task)}
    if not paths:
        raise TransferError(f"{request.task} has no file: it yielded nothing, or wrote the output")
    attempt = request.attempt or (min(paths) if len(paths) == 1 else "")
    if attempt not in paths:
        raise TransferError(f"choose the file with --attempt, one of: {', '.join(paths)}")

    def load_job() -> None:
        settings = JobSettings(
            uid=request.uid, spec=request.spec, root=absolute("."), scratch_root=dirname(folder)
        )
        loader = Loader(settings, f"{tempfile.mkdtemp()}/0", Pulse())
        PlanFile(settings, task_files(folder, STAGE)[-1][2]).program(loader)

    return file_lines(paths[attempt], load_job)


def _line(partition: int, key: object, value: object) -> bytes:
    row = {"partition": partition, "key": key, "value": value}
    try:
        return msgspec.json.encode(row, enc_hook=repr) + b"\n"
    except (TypeError, ValueError, RecursionError):  # as for a dict with tuples for keys
        return msgspec.json.encode(row | {"key": repr(key), "value": repr(value)}) + b"\n"
