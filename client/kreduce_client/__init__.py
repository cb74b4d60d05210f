"""Runs kreduce jobs from Python, on this machine or on a cluster. See docs/python.md."""

from typing import TYPE_CHECKING, Any

from kreduce_client.describing import describe_job, refuse_own_start
from kreduce_client.errors import JobFailed, KreduceError, UsageError
from kreduce_client.job import Job
from kreduce_client.options import (
    CLUSTER_OPTIONS,
    JOB_OPTIONS,
    SUBMIT_OPTIONS,
    Inputs,
    Path,
    check_names,
)

if TYPE_CHECKING:
    from kreduce_client.cluster.submitted import SubmittedJob

__all__ = ["Job", "JobFailed", "KreduceError", "UsageError", "get", "run", "submit"]


def run(job: Path, inputs: Inputs = (), **options: Any) -> Job:
    """Runs a job on this machine, and returns when it has ended. Raises JobFailed.

    `job` is a .py file, an app, a module or a manifest. `inputs` are paths, globs or a table in
    memory, or a dict of those by name. The options are the flags of `kreduce run`.
    """
    from kreduce_client.local import run_beside

    check_names(options, JOB_OPTIONS, "run")
    refuse_own_start(job)
    return run_beside(describe_job(job, inputs, options)).wait()


def submit(job: Path, inputs: Inputs = (), **options: Any) -> "SubmittedJob":
    """Starts a job on the cluster. The options are the flags of `kreduce submit`."""
    from kreduce_client.cluster.submission import Submission
    from kreduce_client.cluster.submitted import SubmittedJob

    check_names(options, SUBMIT_OPTIONS, "submit")
    refuse_own_start(job)
    with Submission(describe_job(job, inputs, options), options) as submission:
        return SubmittedJob(submission.send(), options)


def get(name: str, **options: Any) -> "SubmittedJob":
    """Finds a job on the cluster again."""
    from kreduce_client.cluster.jobs import read_job
    from kreduce_client.cluster.session import Session
    from kreduce_client.cluster.submitted import SubmittedJob

    check_names(options, CLUSTER_OPTIONS, "get")
    with Session(options) as api:
        return SubmittedJob(read_job(api, name), options)
