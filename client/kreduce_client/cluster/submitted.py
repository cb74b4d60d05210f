"""A job on the cluster, as its user holds it, and the way to its output."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from kreduce.transfer.channel import Channel
from kreduce.transfer.messages import GetOutput, Listing
from kreduce_client.cluster.helper import JobStorage
from kreduce_client.cluster.jobs import (
    JobDeletedError,
    cancel,
    follow,
    has_ended,
    look_again,
    read_progress,
)
from kreduce_client.cluster.session import Session
from kreduce_client.errors import KreduceError
from kreduce_client.job import Job, check_output_name
from kreduce_client.options import Options
from kreduce_operator.coordinator.progress import Progress
from kreduce_operator.k8s.names import Manifest

if TYPE_CHECKING:
    from kreduce_client.output_table import Part


class SubmittedJob(Job):
    """A job on the cluster. Until it has ended, each look at it asks the cluster."""

    def __init__(self, job: Manifest, options: Options) -> None:
        self.name: str = job["metadata"]["name"]
        self.namespace: str = job["metadata"]["namespace"]
        self._job = job
        self._cluster: Options = {**options, "namespace": self.namespace}

    def _progress(self) -> Progress:
        if not has_ended(self._job):
            with Session(self._cluster) as api:
                self._job = look_again(api, self._job)
        return read_progress(self._job)

    def _await_end(self) -> str:
        with Session(self._cluster) as api:
            self._job = follow(api, self._job)
        conditions = self._job["status"].get("conditions", ())
        return next((each["reason"] for each in conditions if each["type"] == "Failed"), "")

    def cancel(self) -> None:
        with Session(self._cluster) as api, suppress(JobDeletedError):
            self._job = cancel(api, self._job)

    def _parts(self, name: str) -> Iterator["Part"]:
        from kreduce_client.cluster.fetching import receive_parts

        with Session(self._cluster) as api, open_output(api, self._job, name) as (channel, listing):
            yield from receive_parts(channel, listing)

    def __repr__(self) -> str:
        phase = read_progress(self._job).phase
        return f"<kreduce job {self.namespace}/{self.name}: last seen {phase}>"


@contextmanager
def open_output(
    api: Session, job: Manifest, output: str | None
) -> Iterator[tuple[Channel, Listing]]:
    """Asks a helper for a job's output. The files then follow on the channel."""
    name, progress = job["metadata"]["name"], read_progress(job)
    # What lies at its path before then is some other job's output.
    if progress.phase == "Failed":
        raise KreduceError(f"the job {name} failed, so it has no output: {progress.message}")
    if progress.phase != "Succeeded":
        way_out = f"wait for it with `kreduce status {name} --wait`, or with its wait()"
        raise KreduceError(f"the job {name} is {progress.phase}, not done: {way_out}")
    check_output_name(progress, output)
    storage = JobStorage(api, job)
    folder, uid = posixpath.join(storage.spec.output.path, output or ""), job["metadata"]["uid"]
    with storage.open() as channel:
        channel.send(GetOutput(folder, output or "", storage.scratch, uid))
        yield channel, channel.expect(Listing)
