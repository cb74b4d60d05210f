"""Makes one job's claim and pods, many at once, and beside the loop that writes its status."""

import asyncio
import secrets
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from kreduce.model.shapes import Shape
from kreduce.model.spec import StepSpec
from kreduce_operator.controller import diagnosis, pods
from kreduce_operator.controller.cluster import CALLS_AT_ONCE, Cluster, all_at_once
from kreduce_operator.controller.config import Config
from kreduce_operator.controller.diagnosis import Cause
from kreduce_operator.controller.image import JobImage
from kreduce_operator.controller.mirror import job_key
from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.k8s.api import ApiError, path
from kreduce_operator.k8s.names import Manifest
from kreduce_operator.k8s.templates import worker_container

PODS_A_ROUND = 64  # then the crew looks again at what is needed


def refusal(what: str, error: ApiError) -> Cause:
    if error.status in (0, 409, 429):  # these say nothing of the job
        raise error
    return diagnosis.refusal(what, str(error))


@dataclass
class PodCalls:
    _cluster: Cluster
    _config: Config  # the chart's, as it applies to the job's namespace
    _job: Manifest
    _coordinator: Coordinator
    claim_name: str | None
    _image: JobImage
    _wake: Callable[[], None]
    most_pods: int = sys.maxsize  # that the claim admits
    _round: asyncio.Task[None] | None = None
    _step_images: dict[str, JobImage] = field(default_factory=dict)

    @property
    def _namespace(self) -> str:
        return job_key(self._job)[0]

    def _settings_of(self, shape: Shape) -> StepSpec:
        scheduler = self._coordinator.scheduler
        return scheduler.history.graph.settings_of(shape.step, scheduler.spec)

    def image_of(self, shape: Shape) -> JobImage:
        """The job's image, unless the template of the shape's step names another."""
        name = worker_container(self._settings_of(shape).template or {}).get("image")
        if not name or name == self._image.name:
            return self._image
        return self._step_images.setdefault(name, JobImage(name, "", None))

    def is_free(self) -> bool:
        """Whether the last round of calls has ended. Raises its error, once."""
        if self._round and self._round.done():
            ended, self._round = self._round, None
            ended.result()
        return not self._round

    def begin(self, calls: Coroutine[Any, Any, None]) -> None:
        self._round = asyncio.create_task(calls)
        self._round.add_done_callback(lambda _: self._wake())

    def close(self) -> None:
        if self._round:
            self._round.cancel()

    async def claim(self) -> Manifest | None:
        if not self.claim_name:
            return None
        wanted = pods.new_claim(self._coordinator.settings.spec.storage, self._config)
        return await self._cluster.api.ensure("persistentvolumeclaims", self._namespace, wanted)

    async def make(
        self, shape: Shape, count: int, live: int, note: Callable[[Manifest], None]
    ) -> Cause | None:
        """Makes pods, and returns any refusal. One goes first, since a full quota refuses all."""
        what, batch = "claim", 1
        try:
            claim = await self.claim()
            if claim and claim["spec"]["accessModes"] == ["ReadWriteOncePod"]:
                self.most_pods = 1
            what, count = "worker pod", min(count, self.most_pods - live, PODS_A_ROUND)
            while count > 0:
                await all_at_once(
                    self._make_one(shape, claim, note) for _ in range(min(batch, count))
                )
                count, batch = count - batch, min(2 * batch, CALLS_AT_ONCE)
        except ApiError as error:
            return refusal(what, error)
        return None

    async def _make_one(
        self, shape: Shape, claim: Manifest | None, note: Callable[[Manifest], None]
    ) -> None:
        cluster = self._cluster
        pod = pods.worker_pod(
            self._job,
            self._coordinator.settings.spec,
            self._config,
            suffix=secrets.token_hex(4),
            certificate=cluster.certificate,
            claim=claim,
            image=self.image_of(shape).reference,
            planned=self._coordinator.is_planned,
            avoid=cluster.suspects(),
            shape=shape,
            step=self._settings_of(shape),
        )
        url = path("pods", self._namespace)
        note(made := await cluster.api.call("POST", url, pod, fieldValidation="Strict"))
        cluster.pods.put(made)
