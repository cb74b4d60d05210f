"""Show a job's stages, running tasks, skew, counters and failures. Without a name, list the jobs.

kreduce status wordcount
kreduce status wordcount --wait
kreduce status --json
"""

import argparse

from kreduce_cli.cluster_flags import add_cluster_flags, connect, job_name
from kreduce_cli.printing import print_json
from kreduce_client.errors import UsageError, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", type=job_name, help="the job")
    parser.add_argument("--wait", action="store_true", help="follow the job, and exit as it does")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    if args.wait and not args.name:
        raise UsageError("--wait needs the name of a job")

    from kreduce_cli import job_status
    from kreduce_client.cluster.jobs import follow, list_jobs, read_job

    with connect(args) as api:
        if not args.name:
            jobs = list_jobs(api)
            if args.json:
                print_json([job_status.summary(job) for job in jobs])
            elif jobs:
                print(job_status.describe_all(jobs))
            else:
                say(f"there are no jobs in the namespace {api.namespace}")
            return 0
        job = read_job(api, args.name)
        if args.wait:
            job = follow(api, job)
    if args.json:
        print_json(job_status.summary(job))
    else:
        print(job_status.describe(job))
    return int(args.wait and job["status"]["phase"] == "Failed")
