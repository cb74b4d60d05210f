"""Writes one job's status: only when it has changed, and not too often."""

import time

from kreduce_operator.controller import metrics, status
from kreduce_operator.controller.cluster import Cluster
from kreduce_operator.controller.events import Events
from kreduce_operator.k8s import names
from kreduce_operator.k8s.api import ApiError, path
from kreduce_operator.k8s.names import Manifest

WRITE_SECONDS = 0.5


class StatusWriter:
    def __init__(self, cluster: Cluster, events: Events) -> None:
        self._cluster = cluster
        self._events = events
        self._written: Manifest = {}
        self._next_write = 0.0

    @property
    def seconds_until_due(self) -> float:
        return max(0.0, self._next_write - time.monotonic())

    async def write(self, job: Manifest, fields: Manifest) -> Manifest | None:
        """Returns the job as it is now, or None if it has changed since it was read."""
        old = job.get("status", {})
        if fields == old or fields == self._written:
            return job
        cluster, meta = self._cluster, job["metadata"]
        url = path(names.JOBS, meta["namespace"], meta["name"])
        body = {"apiVersion": names.API_VERSION, "kind": names.KIND, "status": fields}
        body["metadata"] = {key: meta[key] for key in ("name", "uid", "resourceVersion")}
        self._written = {}  # a write that gets no answer may still land
        try:
            with metrics.STATUS_WRITES.time():
                job = await cluster.api.call("PUT", f"{url}/status", body)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            current = await cluster.api.find(url)
            if current and current["metadata"]["uid"] == meta["uid"]:
                cluster.jobs.put(current)
            else:
                cluster.jobs.remove(job)
            return None
        self._written, self._next_write = fields, time.monotonic() + WRITE_SECONDS
        cluster.jobs.put(job)
        for event in status.events(old, fields):
            self._events.add(event)
        facts = status.read_facts(job)
        end = facts.holding("Complete") or facts.holding("Failed")
        if end and "completionTime" not in old:
            metrics.FINISHED.labels(end.reason).inc()
        return job
