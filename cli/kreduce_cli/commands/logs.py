"""Print what a job's code printed, by task, also after its pods are gone.

kreduce logs wordcount
kreduce logs wordcount reduce-1 -f
kreduce logs wordcount map-1/3 --json
"""

import argparse
import json
import sys

from kreduce.protocol import log_heading
from kreduce_cli.cluster_flags import add_cluster_flags, connect, job_name, task_name
from kreduce_client.errors import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", type=job_name, help="the job")
    parser.add_argument(
        "task", metavar="TASK", nargs="?", default="", type=task_name, help="a stage or one task"
    )
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the job ends")
    parser.add_argument("--json", action="store_true", help="print a JSON line for each attempt")
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    from kreduce_cli.job_status import check_task
    from kreduce_client.cluster.jobs import has_ended, read_job
    from kreduce_client.cluster.logs import follow_logs, stored_logs

    last = None
    with connect(args) as api:
        job = read_job(api, args.name)
        check_task(job, args.task)
        for log in (follow_logs if args.follow else stored_logs)(api, job, args.task):
            if args.json:
                text = log.text.decode(errors="replace")
                print(json.dumps({"task": log.task, "attempt": log.attempt, "text": text}))
            else:
                heading = (
                    b"" if last == (log.task, log.attempt) else log_heading(log.task, log.attempt)
                )
                sys.stdout.buffer.write(heading + log.text.removesuffix(b"\n") + b"\n")
            last = log.task, log.attempt
            sys.stdout.flush()
    if not last:
        say(f"{args.task or 'the job'} has no logs: an attempt has one if it printed or failed")
    if not (args.follow or has_ended(job)):
        say("an attempt's log is stored when it ends; for those that run, add -f")
    return 0
