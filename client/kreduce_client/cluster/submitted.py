"""A job on the cluster, as its user holds it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from kreduce.transfer.receiving import receive_tree
from kreduce_client.cluster.jobs import follow, has_ended, look_again, read_progress
from kreduce_client.cluster.output import open_output
from kreduce_client.cluster.session import Session
from kreduce_client.copy_progress import copy_bar
from kreduce_client.job import Job
from kreduce_client.options import Options
from kreduce_operator.coordinator.progress import Progress
from kreduce_operator.k8s.names import Manifest


class SubmittedJob(Job):
    """Until it has ended, each look at it asks the cluster."""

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

    @contextmanager
    def _folder(self, name: str) -> Iterator[str]:
        with tempfile.TemporaryDirectory(prefix="kreduce-") as folder:
            with (
                Session(self._cluster) as api,
                open_output(api, self._job, name) as (channel, listing),
                copy_bar(listing) as advance,
            ):
                receive_tree(channel, listing, folder, advance)
            yield folder

    def __repr__(self) -> str:
        phase = read_progress(self._job).phase
        return f"<kreduce job {self.namespace}/{self.name}: last seen {phase}>"
