"""What the pod of a scheduled job's CronJob runs: it submits the job, and ends when that does."""

import json
import os
import sys
from datetime import datetime
from pathlib import Path

from kreduce_cli.job_status import age_of
from kreduce_cli.verdict import tell_verdict
from kreduce_client.cluster.jobs import JobDeletedError, follow, read_progress
from kreduce_client.cluster.schedule import JOB_FAILED, JOB_FILE, RUN_NAME, RUN_UID, ZONE_FIELD
from kreduce_client.cluster.session import Session
from kreduce_client.dates import day_at, with_day
from kreduce_client.errors import KreduceError, say
from kreduce_operator.k8s.names import JOBS


def main() -> int:
    job, name = json.loads(Path(JOB_FILE).read_bytes()), os.environ[RUN_NAME]
    # The job goes when its run does, which the CronJob sees to.
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": os.environ[RUN_UID]}
    job["metadata"] |= {"name": name, "ownerReferences": [owner]}
    with Session({}) as api:
        made = api.find(api.path(JOBS, name))  # by an earlier pod of this run
        if not made or made["metadata"].get("ownerReferences") != [owner]:
            if zone := job.pop(ZONE_FIELD, None):
                job["spec"] = with_day(job["spec"], day_at(_scheduled_time(api, name), zone))
            made = api.call("POST", api.path(JOBS), job, fieldValidation="Strict")
        job = follow(api, made)
    return JOB_FAILED * tell_verdict(read_progress(job), "cache" in job["spec"], age_of(job))


def _scheduled_time(api: Session, name: str) -> datetime:
    """For a run that was started by hand, it is when that was."""
    run = api.call("GET", api.path("jobs", name))["metadata"]
    scheduled = run.get("annotations", {}).get("batch.kubernetes.io/cronjob-scheduled-timestamp")
    return datetime.fromisoformat(scheduled or run["creationTimestamp"])


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KreduceError as error:
        say(str(error))
        sys.exit(JOB_FAILED if isinstance(error, JobDeletedError) else 1)
