"""One job's Events: logged at once, posted later, and only so many for each reason."""

import logging
from collections import Counter

from kreduce_operator.controller.cluster import Cluster
from kreduce_operator.controller.diagnosis import Cause
from kreduce_operator.controller.status import Event, now
from kreduce_operator.k8s.api import ApiError, path
from kreduce_operator.k8s.names import API_VERSION, KIND, Manifest

EVENTS_A_REASON = 20


class Events:
    def __init__(self, cluster: Cluster, job: Manifest) -> None:
        meta = job["metadata"]
        logger = logging.getLogger("kreduce_operator.controller.job")
        self.log = logging.LoggerAdapter(logger, {"job": f"{meta['namespace']}/{meta['name']}"})
        self._cluster = cluster
        self._job = job
        self._unposted: list[Event] = []
        self._counts: Counter[str] = Counter()

    def add(self, event: Event) -> None:
        self.log.info("%s: %s", event.reason, event.message)
        self._counts[event.reason] += 1
        if self._counts[event.reason] <= EVENTS_A_REASON:
            self._unposted.append(event)

    def warn(self, cause: Cause) -> None:
        self.add(Event("Warning", str(cause.reason), cause.message))

    async def post(self) -> None:
        while self._unposted:
            meta, at = self._job["metadata"], now().isoformat()
            subject = {key: meta[key] for key in ("name", "namespace", "uid")}
            body = self._unposted.pop(0)._asdict() | {
                "metadata": {"generateName": f"{meta['name'][:57].rstrip('-.')}-"},
                "involvedObject": {"apiVersion": API_VERSION, "kind": KIND, **subject},
                "source": {"component": "kreduce"},
                "firstTimestamp": at,
                "lastTimestamp": at,
                "count": 1,
            }
            try:
                await self._cluster.api.call("POST", path("events", meta["namespace"]), body)
            except ApiError as error:
                self.log.warning("an Event was not posted: %s", error)
