"""Print what a job's code printed, by task, also after its pods are gone.

kreduce logs wordcount
kreduce logs wordcount reduce-1
kreduce logs wordcount map-1/3 --json
"""

import argparse
import json
import sys
from contextlib import suppress

from kreduce.stages import slug
from kreduce_cli.cluster_flags import add_cluster_flags, connect, job_name, task_name
from kreduce_cli.errors import say
from kreduce_operator.kube.names import JOB_LABEL


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", type=job_name, help="the job")
    parser.add_argument(
        "task", metavar="TASK", nargs="?", default="", type=task_name, help="a stage or one task"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON line for each attempt")
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    from kreduce.transfer.channel import checked
    from kreduce.transfer.messages import GetLogs, Log
    from kreduce_cli.cluster.helper import JobStorage, NoClaimError
    from kreduce_cli.cluster.jobs import read_job
    from kreduce_cli.job_status import check_task, read_progress

    found = False
    with connect(args) as api:
        job = read_job(api, args.name)
        check_task(job, args.task)
        storage, uid = JobStorage(api, job), job["metadata"]["uid"]
        with suppress(NoClaimError), storage.open() as channel:
            steps = [slug(step.name) for step in read_progress(job).steps]
            channel.send(GetLogs(storage.scratch, uid, args.task, steps))
            for message in channel.until_done():
                log, found = checked(message, Log), True
                if args.json:
                    text = log.text.decode(errors="replace")
                    print(json.dumps({"task": log.task, "attempt": log.attempt, "text": text}))
                else:
                    heading = f"==> {log.task}, attempt {log.attempt} <==\n".encode()
                    sys.stdout.buffer.write(heading + log.text.removesuffix(b"\n") + b"\n")
    sys.stdout.flush()
    if not found:
        say(f"{args.task or 'the job'} has no logs: an attempt has one if it printed or failed")
    if job.get("status", {}).get("workers"):
        command = f"kubectl logs -f -n {api.namespace} -l {JOB_LABEL}={uid}"
        say(f"an attempt's log is stored when it ends; for those that run: {command}")
    return 0
