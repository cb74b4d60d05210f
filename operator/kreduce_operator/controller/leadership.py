"""With several operator pods: which one leads, by a Lease, and where the Service takes workers.

The Lease only saves work. If two lead for a moment, the epoch in each job's status fences one out.
So a leader goes on while the API server is away, and stops only when it sees another's name.
"""

import asyncio
import logging
import math
import time
from datetime import UTC, datetime

from kreduce_operator.controller.config import Config
from kreduce_operator.k8s import names
from kreduce_operator.k8s.api import Api, ApiError, path
from kreduce_operator.k8s.names import Manifest

LEASE_SECONDS = 8
RENEW_SECONDS = 2
LOOK_SECONDS = 0.3

log = logging.getLogger(__name__)


class DeposedError(Exception):
    pass


class Leadership:
    def __init__(self, api: Api, config: Config, pod: str) -> None:
        self._api = api
        self._config = config
        self._pod = pod

    async def win(self) -> None:
        """Returns once the Lease is this pod's."""
        seen, unchanged_since = None, math.inf
        while True:
            try:
                lease = await self._lease()
                if (version := lease["metadata"]["resourceVersion"]) != seen:
                    seen, unchanged_since = version, time.monotonic()
                # By this process's own clock, since the nodes' clocks may differ.
                has_run_out = time.monotonic() - unchanged_since > LEASE_SECONDS
                others = await self._staying_pods() - {self._pod}
                if has_run_out or lease["spec"].get("holderIdentity") not in others:
                    await self._sign(lease)
                    return
            except ApiError as error:
                seen = None  # the leader could not renew it either
                log.warning("the standby will retry: %s", error)
                await asyncio.sleep(1)
            await asyncio.sleep(LOOK_SECONDS)

    async def keep(self) -> None:
        """Raises DeposedError once another pod leads."""
        while True:
            try:
                lease = await self._lease()
                if (holder := lease["spec"].get("holderIdentity")) not in (None, self._pod):
                    raise DeposedError(f"{holder} leads now")
                await self._sign(lease)
                await self._route_workers_here()
            except ApiError as error:
                log.warning("the Lease was not renewed: %s", error)
            await asyncio.sleep(RENEW_SECONDS)

    async def _lease(self) -> Manifest:
        wanted = {"metadata": {"name": self._config.name}, "spec": {}}
        return await self._api.ensure("leases", self._config.namespace, wanted)

    async def _sign(self, lease: Manifest) -> None:
        """The write carries the resource version, so of two that try at once, one fails."""
        lease["spec"] = {
            "holderIdentity": self._pod,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": datetime.now(UTC).isoformat(timespec="microseconds"),
        }
        await self._api.call(
            "PUT", path("leases", self._config.namespace, self._config.name), lease
        )

    async def _operator_pods(self) -> list[Manifest]:
        url, selector = path("pods", self._config.namespace), self._config.operator_selector
        found = await self._api.call("GET", url, labelSelector=selector)
        return [pod["metadata"] for pod in found["items"]]

    async def _staying_pods(self) -> set[str]:
        """A leader whose pod is being deleted, as in an upgrade, need not be waited for."""
        pods = await self._operator_pods()
        return {meta["name"] for meta in pods if "deletionTimestamp" not in meta}

    async def _route_workers_here(self) -> None:
        """The Service selects by a label. A leader on a lost node cannot take off its own."""
        for meta in await self._operator_pods():
            wanted = "true" if meta["name"] == self._pod else None
            if meta["labels"].get(names.LEADER_LABEL) != wanted:
                url = path("pods", self._config.namespace, meta["name"])
                patch = {"metadata": {"labels": {names.LEADER_LABEL: wanted}}}
                await self._api.call("PATCH", url, patch)
