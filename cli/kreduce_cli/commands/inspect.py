"""Print an intermediate file as JSON Lines. A job keeps them if it has --set storage.keep=true.

kreduce inspect wordcount map-1/3                     # of a job on the cluster
kreduce inspect scratch/*/map-1/00003-* --job job.py  # on this machine, or at s3://

Reading a file on this machine unpickles its values, and so runs code of whoever made it.
"""

import argparse
import os
import sys
import tokenize
from contextlib import redirect_stdout

from kreduce.model.settings import is_remote
from kreduce.transfer.messages import Data, InspectTask, TransferError
from kreduce_cli.cluster_flags import add_cluster_flags, connect, job_name, task_name
from kreduce_client.errors import KreduceError, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE|NAME", help="a file, or a job on the cluster")
    parser.add_argument(
        "task", metavar="TASK", nargs="?", type=_task, help="that job's task, as in map-1/3"
    )
    parser.add_argument("--attempt", default="", metavar="ID", help="if several wrote a file")
    parser.add_argument("--job", help="the .py file or app, for values of its own classes")
    add_cluster_flags(parser)


def _task(text: str) -> str:
    if os.path.isfile(text):
        raise argparse.ArgumentTypeError(f"{text} is a second file: inspect one at a time")
    return task_name(text)


def execute(args: argparse.Namespace) -> int:
    if args.task is None:
        _from_file(args.file, args.job)
    elif "/" in args.task:
        _from_cluster(args)
    else:
        raise UsageError(f"name one task of the stage, as in {args.task}/0")
    return 0


def _from_file(path: str, job: str | None) -> None:
    from kreduce.program.loading import load_module
    from kreduce.transfer.inspection import file_lines
    from kreduce.transfer.job_files import absolute

    def load_job() -> None:
        if not job:
            raise UsageError(
                "a value is of a class that cannot be imported: name the job with --job"
            )
        if job.endswith(".py"):
            sys.path.insert(0, os.path.dirname(os.path.abspath(job)))
            with tokenize.open(job) as file:
                load_module(None, file.read(), job)
        else:
            load_module(job, None, None)

    if os.path.isdir(path):
        raise UsageError(f"{path} is a folder: name one file of a stage, as in map-1/00000-*")
    if not (is_remote(path) or os.path.isfile(path)):
        raise UsageError(
            f"{path} is not a file; for a job on the cluster, add a task such as map-1/0"
        )
    if job and job.endswith(".py") and not os.path.isfile(job):
        raise UsageError(f"--job {job} is not a file")
    results = sys.stdout.buffer
    try:
        with redirect_stdout(sys.stderr):  # the job may print as it loads
            results.writelines(file_lines(absolute(path), load_job))
    except TransferError as error:
        raise KreduceError(str(error)) from error


def _from_cluster(args: argparse.Namespace) -> None:
    from kreduce_cli.job_status import check_task
    from kreduce_client.cluster.helper import JobStorage
    from kreduce_client.cluster.jobs import read_job

    try:
        name = job_name(args.file)
    except argparse.ArgumentTypeError as error:
        raise UsageError(str(error)) from error
    with connect(args) as api:
        job = read_job(api, name)
        check_task(job, args.task)
        storage, uid = JobStorage(api, job), job["metadata"]["uid"]
        with storage.open(as_worker=True) as channel:
            channel.send(InspectTask(storage.scratch, uid, args.task, args.attempt, storage.spec))
            sys.stdout.buffer.writelines(data.content for data in channel.each(Data))
