"""One job at a time writes to an output, and one uses a cache."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from kreduce.model.reasons import Reason
from kreduce_operator.controller import pods
from kreduce_operator.controller.cluster import Cluster
from kreduce_operator.controller.diagnosis import Cause, has_stopped
from kreduce_operator.controller.places import overlap
from kreduce_operator.k8s import names
from kreduce_operator.k8s.names import Manifest


class Writer(NamedTuple):
    """An unfinished job. The least goes first: whoever has begun, and then the oldest."""

    waiting: bool
    created: str
    name: str
    uid: str
    output: str
    cache: str | None = None


class OutputTurn:
    """One job's place in the queue for its output and its cache."""

    def __init__(
        self, cluster: Cluster, job: Manifest, writers: Callable[[str], Iterable[Writer]]
    ) -> None:
        """`writers` gives the unfinished jobs of a namespace."""
        self.has_come: bool = job.get("status", {}).get("holdsOutput", False)
        self._cluster = cluster
        self._writers = writers
        self._places = None
        with suppress(ValueError):  # the job's first pass reports it
            self._places = pods.read_spec(job, cluster.config)[1]

    def writer(self, job: Manifest) -> Writer | None:
        meta = job["metadata"]
        if not self._places or "completionTime" in job.get("status", {}):
            return None
        if job["spec"].get("suspend") and not self.has_come:  # as a queue makes its jobs
            return None
        identity = meta["creationTimestamp"], meta["name"], meta["uid"]
        return Writer(not self.has_come, *identity, self._places.output, self._places.cache)

    def wait_for(self, job: Manifest) -> Cause | None:
        """Takes the turn, or returns who has it."""
        self.has_come |= job.get("status", {}).get("holdsOutput", False)
        if self.has_come or not (own := self.writer(job)):
            return None
        namespace = job["metadata"]["namespace"]
        neighbours = self._cluster.pods.in_namespace(namespace)
        holder = output_holder(own, self._writers(namespace), neighbours)
        self.has_come = not holder
        return holder


def output_holder(
    job: Writer, others: Iterable[Writer], workers: Iterable[Manifest]
) -> Cause | None:
    """Who, among the jobs and worker pods of the namespace, keeps `job` from its output."""
    for other in sorted(other for other in others if other.uid != job.uid and other < job):
        if clash := _clash(job, other.output, other.cache):
            return Cause(Reason.OUTPUT_BUSY, f"waiting for job {other.name}, which {clash}")
    for pod in workers:
        meta = pod["metadata"]
        notes = meta.get("annotations", {})
        clash = _clash(job, notes.get(names.OUTPUT_ANNOTATION), notes.get(names.CACHE_ANNOTATION))
        foreign = meta["labels"][names.JOB_LABEL] != job.uid
        if clash and foreign and not has_stopped(pod):
            message = f"waiting for pod {meta['name']} of an earlier job, which {clash}"
            return Cause(Reason.OUTPUT_BUSY, message)
    return None


def _clash(job: Writer, output: str | None, cache: str | None) -> str | None:
    if output and overlap(output, job.output):
        return f"writes {output}"
    return f"uses the cache {cache}" if cache and cache == job.cache else None
