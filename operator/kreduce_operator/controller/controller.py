"""All of the operator's jobs: starts and ends them, and leads each worker to its own."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import get_args

from kreduce_operator.controller import diagnosis, metrics, status
from kreduce_operator.controller.cluster import Cluster
from kreduce_operator.controller.config import Config
from kreduce_operator.controller.hearing import Hearing, heartbeat_pause
from kreduce_operator.controller.identity import Identities
from kreduce_operator.controller.job import Job
from kreduce_operator.controller.mirror import JobKey, job_key
from kreduce_operator.controller.outputs import Writer
from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.coordinator.progress import Phase
from kreduce_operator.coordinator.service import Caller, NotReadyError
from kreduce_operator.k8s import names
from kreduce_operator.k8s.api import Api, ApiError, path
from kreduce_operator.page import state as page

RELIST_SECONDS = 30
TIDY_SECONDS = 1
KEPT_TIMELINES = 50  # of jobs that have ended
# After this a pod's leases have run out, so it can do no harm even if it still runs.
OVERSTAY_SECONDS = 15

log = logging.getLogger(__name__)


class Controller:
    def __init__(self, api: Api, config: Config, certificate: str) -> None:
        self.cluster = Cluster(api, config, certificate, self._changed)
        self.jobs: dict[JobKey, Job] = {}
        self._tasks: dict[JobKey, asyncio.Task[None]] = {}
        self._identities = Identities(self.cluster)
        self._hearing = Hearing()
        self._leads = False  # a standby only keeps its copy of the cluster fresh

    def lead(self) -> None:
        self._leads, self._hearing = True, Hearing()
        for body in list(self.cluster.jobs.by_uid.values()):
            self._changed(job_key(body))

    def for_page(self) -> dict[str, page.Job]:
        shown = {}
        for job in self.jobs.values():
            meta, fields = job.body["metadata"], job.body.get("status", {})
            name = f"{meta['namespace']}/{meta['name']}"
            shown[name] = page.Job(fields, job.coordinator, meta["creationTimestamp"])
        return shown

    def stop(self) -> None:
        """The pods stay, and go on with their tasks for the next operator process."""
        self._leads = False
        for task in self._tasks.values():
            task.cancel()

    def _changed(self, key: JobKey) -> None:
        bodies = self.cluster.jobs.of_job(key)
        if not bodies or "deletionTimestamp" in bodies[0]["metadata"]:
            if self.jobs.pop(key, None):
                self._tasks.pop(key).cancel()
        elif job := self.jobs.get(key):
            job.wake()
        elif self._leads:
            job = self.jobs[key] = Job(self.cluster, bodies[0], self._writers)
            self._tasks[key] = asyncio.create_task(job.run())

    def _writers(self, namespace: str) -> list[Writer]:
        writers = (
            job.turn.writer(job.body) for key, job in self.jobs.items() if key[0] == namespace
        )
        return [writer for writer in writers if writer]

    # For the gRPC service

    async def authenticate(self, token: str) -> Caller | None:
        if not self._leads:
            raise NotReadyError("this operator process is a standby")
        self.cluster.called.set()
        self._hearing.last_call = time.monotonic()
        pod = await self._identities.pod_of(token)
        if pod and not diagnosis.ending(pod) and (job := self.jobs.get(job_key(pod))):
            if not job.running:
                raise NotReadyError("this operator process is not running the job")
            if job.running.crew.admits(pod):
                return Caller(job.running.coordinator, pod["metadata"]["name"])
        metrics.REFUSED.inc()
        return None

    async def find_deleted(self, coordinator: Coordinator, uids: list[str]) -> list[str]:
        """The worker has listed its folders already, so a job missing from a later list is gone."""
        asker = self.cluster.jobs.by_uid.get(coordinator.settings.uid)
        if not asker:
            return []
        namespace = asker["metadata"]["namespace"]
        known = {job["metadata"]["uid"] for job in self.cluster.jobs.in_namespace(namespace)}
        if not (unknown := set(uids) - known):
            return []
        try:
            listing = await self.cluster.api.call("GET", path(names.JOBS, namespace))
        except ApiError:
            return []
        return sorted(unknown - {job["metadata"]["uid"] for job in listing["items"]})

    # In the background

    async def keep_house(self) -> None:
        chores = {self._relist: RELIST_SECONDS, self._tidy: TIDY_SECONDS, self._listen: 1}
        await asyncio.gather(*(_every(seconds, chore) for chore, seconds in chores.items()))

    async def _listen(self) -> None:
        pods = self.cluster.pods
        running = {key: job.running for key, job in self.jobs.items() if job.running}
        workers_unreachable = self._hearing.workers_unreachable(
            pod for key in running for pod in pods.of_job(key)
        )
        for key, each in running.items():
            each.coordinator.workers_unreachable = workers_unreachable and bool(pods.of_job(key))
            each.coordinator.heartbeat_pause = heartbeat_pause(len(pods.by_uid))

    async def _relist(self) -> None:
        await self.cluster.relist()
        self._identities.forget_old()
        ended = [job for job in self.jobs.values() if job.coordinator and not job.running]
        ended.sort(key=lambda job: job.body.get("status", {}).get("completionTime", ""))
        for job in ended[:-KEPT_TIMELINES]:
            job.coordinator = None

    async def _tidy(self) -> None:
        """The garbage collector is slow to learn of a new CRD, and a dead node confirms nothing."""
        doomed = []
        for pod in self.cluster.pods.by_uid.values() if self._leads else ():
            meta, key = pod["metadata"], job_key(pod)
            # A pod of ours has no owner after `kubectl delete --cascade=orphan`.
            is_ours = names.OUTPUT_ANNOTATION in meta.get("annotations", {})
            is_orphan = is_ours and (key[0], meta["labels"][names.JOB_LABEL]) not in self.jobs
            if key[1] == meta["uid"] and not is_orphan:
                continue
            if due := meta.get("deletionTimestamp"):
                late = status.seconds_since(datetime.fromisoformat(due)) > OVERSTAY_SECONDS
                if late and meta.get("deletionGracePeriodSeconds"):
                    doomed.append((pod, True))
            elif key not in self.jobs:
                doomed.append((pod, False))
        await self.cluster.delete_pods(doomed)

    def measure(self) -> None:
        bodies = self.cluster.jobs.by_uid.values()
        phases = Counter(body.get("status", {}).get("phase", "Pending") for body in bodies)
        for phase in get_args(Phase):
            metrics.JOBS.labels(phase).set(phases[phase])
        metrics.STALLED.clear()
        for body in bodies:
            if stalled := status.read_facts(body).holding("Stalled"):
                metrics.STALLED.labels(stalled.reason).inc()
        metrics.PODS.set(len(self.cluster.pods.by_uid))


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except ApiError as error:
            log.warning("will retry: %s", error)
