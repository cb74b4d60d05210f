"""Fetches the output of a job on the cluster."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from kreduce.spec import DEFAULT_CLAIM
from kreduce.transfer.channel import Channel
from kreduce.transfer.messages import GetOutput, Listing
from kreduce_client.cluster.api import Api, ApiError
from kreduce_client.cluster.helper import JobStorage
from kreduce_client.cluster.jobs import read_progress
from kreduce_client.errors import KreduceError
from kreduce_client.job import check_output_name
from kreduce_operator.kube.names import JOBS, Manifest


@contextmanager
def open_output(api: Api, job: Manifest, output: str | None) -> Iterator[tuple[Channel, Listing]]:
    """The files follow on the channel."""
    name, progress = job["metadata"]["name"], read_progress(job)
    # What lies at its path before then is some other job's output.
    if progress.phase == "Failed":
        raise KreduceError(f"the job {name} failed, so it has no output: {progress.message}")
    if progress.phase != "Succeeded":
        way_out = f"wait for it with `kreduce status {name} --wait`, or with its wait()"
        raise KreduceError(f"the job {name} is {progress.phase}, not done: {way_out}")
    check_output_name(progress, output)
    storage = JobStorage(api, job)
    if later := _replacing_job(api, job):
        raise KreduceError(
            f"the job {later} has since replaced the output of {name}:"
            f" read that job's, or run {name} again"
        )
    folder, uid = posixpath.join(storage.spec.output.path, output or ""), job["metadata"]["uid"]
    with storage.open() as channel:
        channel.send(GetOutput(folder, output or "", storage.scratch, uid))
        yield channel, channel.expect(Listing)


def _replacing_job(api: Api, job: Manifest) -> str | None:
    """The helper checks the job's receipt, but a job of an earlier image has left none."""

    def place(each: Manifest) -> tuple[object, ...]:
        path = each["spec"]["output"]["path"]
        claim = each["spec"].get("storage", {}).get("claimName") or DEFAULT_CLAIM
        return posixpath.normpath(path), claim, each["spec"].get("template")

    def ended(each: Manifest) -> str:
        status = each.get("status", {})
        return str(status.get("completionTime", "")) if status.get("phase") == "Succeeded" else ""

    try:
        jobs = api.call("GET", api.path(JOBS))["items"]
    except ApiError as error:
        if error.code != 403:  # reading an output takes no right to list jobs
            raise
        return None
    later = [each for each in jobs if place(each) == place(job) and ended(each) > ended(job)]
    return str(max(later, key=ended)["metadata"]["name"]) if later else None
