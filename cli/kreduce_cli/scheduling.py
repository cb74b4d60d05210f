"""`submit --schedule`: prints a scheduled job's objects, or hands them to the cluster."""

import argparse
import re

from kreduce_cli.cluster_flags import connect
from kreduce_cli.printing import print_json, print_objects
from kreduce_client.cluster.jobs import create_owned
from kreduce_client.cluster.schedule import scheduled_objects
from kreduce_client.cluster.submission import Submission
from kreduce_client.dates import DEFAULT_ZONE
from kreduce_client.errors import KreduceError, UsageError, say
from kreduce_operator.controller.config import Config
from kreduce_operator.k8s.names import JOBS

MAX_NAME = 52  # Kubernetes' limit for a CronJob
CHARTS_IMAGE = "kreduce:dev"


def schedule(submission: Submission, args: argparse.Namespace, where: str) -> None:
    """Makes the CronJob. `where` holds the flags that lead kubectl to the same namespace."""
    job, zone = submission.job, args.time_zone or DEFAULT_ZONE
    name = job["metadata"]["name"]
    if len(name) > MAX_NAME:
        raise UsageError(f"a scheduled job's name may have {MAX_NAME} characters: give --name")
    if not re.fullmatch(r"\s*(@.*|\S+(\s+\S+){4})\s*", args.schedule):
        fields = "minute, hour, day, month and weekday, as in '0 2 * * *'"
        raise UsageError(f"--schedule {args.schedule!r} is not the five fields {fields}")
    if args.date:
        raise UsageError("each scheduled run has its own day: leave out --date, or --schedule")
    has_way = any(map(job["spec"]["output"].get, ("overwrite", "overwritePartitions", "append")))
    if not (has_way or "output" in submission.undated):
        say("warning: without --overwrite, a run fails if the output of the last is still there")
    if args.dry_run:
        objects = scheduled_objects(submission, args.schedule, zone, _likely_config(args))
        print_objects(objects, args.json)
        say(
            "only the CronJob that kreduce makes owns the rest: remove these with kubectl delete -f"
        )
        return
    with connect(args) as api:
        # A mistake in the job should show now, and not in the night.
        api.call("POST", api.path(JOBS), job, fieldValidation="Strict", dryRun="All")
        submission.store_large_files(api)
        objects = scheduled_objects(submission, args.schedule, zone, api.chart)
        made = create_owned(api, *objects, replace=args.replace)
    if args.json:
        print_json(made)
    else:
        print(name, flush=True)
    say(f"scheduled; to run it now: kubectl create job {name}-now --from=cronjob/{name}{where}")


def _likely_config(args: argparse.Namespace) -> Config:
    """A dry run needs no cluster, but only a cluster knows the chart's image."""
    try:
        with connect(args) as api:
            return api.chart
    except KreduceError:
        image = args.image or CHARTS_IMAGE
        say(f"no cluster tells which image the chart has, so the CronJob gets {image}")
        return Config(name="", namespace="", image=image)
