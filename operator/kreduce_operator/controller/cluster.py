"""What the operator knows of the cluster, and what all its jobs do to it alike."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable

from kreduce_operator.controller import nodes
from kreduce_operator.controller.config import Config
from kreduce_operator.controller.mirror import JobKey, Mirror
from kreduce_operator.k8s import names
from kreduce_operator.k8s.api import Api, ApiError, path
from kreduce_operator.k8s.names import Manifest

# A dead node stays Ready, and so is offered new pods, for 50 s by default.
SUSPICION_SECONDS = 60
# How old a list of nodes may be to say that a pod fits, and to say that it does not.
NODE_LIST_SECONDS = (300, 3)
CALLS_AT_ONCE = 16


async def all_at_once(calls: Iterable[Awaitable[None]]) -> None:
    """Raises the first error, once every call has ended."""
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


class Cluster:
    def __init__(
        self, api: Api, config: Config, certificate: str, changed: Callable[[JobKey], None]
    ) -> None:
        self.api = api
        self.config = config
        self.certificate = certificate
        self.jobs = Mirror(changed)
        self.pods = Mirror(changed)
        self.called = asyncio.Event()  # set once the Service brings workers to this process
        self._suspects: dict[str, float] = {}
        self._nodes: tuple[list[Manifest], float] = [], -math.inf

    async def relist(self) -> None:
        scopes: list[str | None] = [*self.config.namespaces] or [None]
        for namespace in scopes:
            pods = await self.api.call(
                "GET", path("pods", namespace), labelSelector=names.JOB_LABEL
            )
            jobs = await self.api.call("GET", path(names.JOBS, namespace))
            self.pods.take_list(pods, namespace)
            self.jobs.take_list(jobs, namespace)

    async def delete_pods(self, doomed: list[tuple[Manifest, bool]]) -> None:
        """Deletes each pod, with force where its flag says so."""
        for start in range(0, len(doomed), CALLS_AT_ONCE):
            some = doomed[start : start + CALLS_AT_ONCE]
            await all_at_once(self._delete_pod(pod, force) for pod, force in some)

    async def _delete_pod(self, pod: Manifest, force: bool) -> None:
        if answer := await self.api.delete("pods", pod, force=force):
            self.pods.put(answer)
        else:
            self.pods.remove(pod)

    async def has_node_for(self, pod: Manifest) -> bool | None:
        """Whether the pod would fit on an empty node. A confined operator cannot tell."""
        if self.config.namespaces:
            return None
        for oldest in NODE_LIST_SECONDS:
            if time.monotonic() - self._nodes[1] > oldest:
                listing = await self.api.call("GET", path("nodes"), resourceVersion="0")
                self._nodes = listing["items"], time.monotonic()
            if nodes.fits_some(pod, self._nodes[0]):
                return True
        return False

    def suspect(self, node: str) -> None:
        self._suspects[node] = time.monotonic() + SUSPICION_SECONDS

    def acquit(self, node: str) -> None:
        self._suspects.pop(node, None)

    def suspects(self) -> list[str]:
        self._suspects = {n: end for n, end in self._suspects.items() if end > time.monotonic()}
        return sorted(self._suspects)

    async def last_event(self, body: Manifest) -> str:
        """The latest word on a pod or a claim, warnings first. Some causes stand nowhere else."""
        meta = body["metadata"]
        selector = f"involvedObject.uid={meta['uid']}"
        url = path("events", meta["namespace"])
        try:
            found = await self.api.call("GET", url, fieldSelector=selector)
        except ApiError as error:
            return f"its events cannot be read: {error}"
        ranked = [
            (
                each.get("type") == "Warning",
                int(each["metadata"]["resourceVersion"]),
                each["message"],
            )
            for each in found["items"]
            if "message" in each and each.get("reason") != "FailedScheduling"
        ]
        return str(max(ranked)[2]) if ranked else "no event says why"
