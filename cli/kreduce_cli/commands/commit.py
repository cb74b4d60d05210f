"""Finish the commit of a job that ended in the middle of it. The job's code is not needed.

kreduce commit counts/                 # an output folder on this machine, or at s3://
kreduce commit kreduce-data:counts     # one on a claim
kreduce commit wordcount               # that of a job on the cluster, with the job's credentials
"""

import argparse
import os
import re

from kreduce.transfer.job_files import absolute, finish_commit
from kreduce.transfer.messages import Done, FinishCommit
from kreduce_cli.cluster_flags import OBJECT_NAME, add_cluster_flags, connect
from kreduce_client.errors import KreduceError, say
from kreduce_client.transfers import explained


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("place", metavar="DIR|NAME", help="an output folder, or a job")
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    on_cluster = re.fullmatch(f"({OBJECT_NAME})(?::(?!//)/*(.+))?", args.place)
    if on_cluster and not os.path.isdir(args.place):
        _on_cluster(args, *on_cluster.groups())
    else:
        with explained():
            finish_commit(absolute(args.place))
    say("the output is complete")
    return 0


def _on_cluster(args: argparse.Namespace, name: str, folder: str | None) -> None:
    from kreduce_client.cluster.helper import JobStorage, open_claim
    from kreduce_client.cluster.jobs import read_job

    with connect(args) as api:
        if folder:
            helper = open_claim(api, name)
        else:
            job = read_job(api, name)
            if "completionTime" not in job.get("status", {}):
                raise KreduceError(f"the job {name} has not ended, and will commit by itself")
            storage = JobStorage(api, job)
            helper, folder = storage.open(), storage.spec.output.path
        with helper as channel:
            channel.send(FinishCommit(folder))
            channel.expect(Done)
