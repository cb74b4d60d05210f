"""Fetches the output of a job on the cluster."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from kreduce.transfer.channel import Channel
from kreduce.transfer.messages import GetOutput, Listing
from kreduce_client.cluster.helper import JobStorage
from kreduce_client.cluster.jobs import read_progress
from kreduce_client.cluster.session import Session
from kreduce_client.errors import KreduceError
from kreduce_client.job import check_output_name
from kreduce_operator.k8s.names import Manifest


@contextmanager
def open_output(
    api: Session, job: Manifest, output: str | None
) -> Iterator[tuple[Channel, Listing]]:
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
    folder, uid = posixpath.join(storage.spec.output.path, output or ""), job["metadata"]["uid"]
    with storage.open() as channel:
        channel.send(GetOutput(folder, output or "", storage.scratch, uid))
        yield channel, channel.expect(Listing)
