"""One job's worker pods: tells the coordinator what becomes of them, and keeps enough running."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from kreduce.model.reasons import Reason
from kreduce.model.shapes import Shape
from kreduce_operator.controller import diagnosis, metrics
from kreduce_operator.controller.cluster import Cluster
from kreduce_operator.controller.diagnosis import Cause
from kreduce_operator.controller.image import JobImage
from kreduce_operator.controller.mirror import job_key
from kreduce_operator.controller.pod_calls import PodCalls, refusal
from kreduce_operator.controller.pod_shapes import shape_of
from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.k8s.api import ApiError
from kreduce_operator.k8s.names import Manifest
from kreduce_operator.scheduler.demand import Staffing

NODE_ANSWER_SECONDS = 10
JOIN_SECONDS = 5
RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 30
MAX_FALSE_STARTS = 3
SLOW_START_SECONDS = 7  # from when a start counts as stalled though nothing is known to be wrong
_OTHER_RELEASE = Cause(Reason.WORKER_LOST, "its image is of another release")


@dataclass
class Member:
    pod: Manifest
    round: int = -1  # the count of false starts when this process made it
    settled: Manifest | None = None  # a version of the pod that needs no second look
    joined: bool = False
    ended: bool = False
    unreachable: bool = False  # its node may never confirm a deletion
    ignored_since: float = math.inf
    running_since: float = math.inf

    @property
    def name(self) -> str:
        return str(self.pod["metadata"]["name"])

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.pod)


class Crew:
    def __init__(
        self,
        cluster: Cluster,
        job: Manifest,
        coordinator: Coordinator,
        calls: PodCalls,
        image: JobImage,
        warn: Callable[[Cause], None],
    ) -> None:
        self._cluster = cluster
        self._key = job_key(job)
        self._coordinator = coordinator
        self._calls = calls
        self._image = image
        self._warn = warn
        self._members: dict[str, Member] = {}
        self._false_starts = 0  # rounds of pods that ended without joining, since one last joined
        self._next_try = 0.0
        self._refusals: dict[Shape, Cause | None] = {}  # for each shape that is wanted
        self._last_loss: Cause | None = None

    def _live(self) -> list[Member]:
        return [member for member in self._members.values() if not member.ended]

    def admits(self, pod: Manifest) -> bool:
        member = self._members.get(name := pod["metadata"]["name"])
        given_up = (member and member.ended) or name in self._coordinator.silent
        return not (given_up or self._calls.image_of(shape_of(pod)).is_unproven(pod))

    @property
    def kept(self) -> Manifest:
        """The status fields that say what the job's pods have, whatever the chart says later."""
        id = {"imageId": self._image.id} if self._image.id else {}
        return {"claim": self._calls.claim_name or "", "image": self._image.name} | id

    # Looking

    def observe(self) -> None:
        coordinator, now = self._coordinator, time.monotonic()
        present = {pod["metadata"]["name"]: pod for pod in self._cluster.pods.of_job(self._key)}
        for name in (self._members.keys() | coordinator.silent) - present.keys():
            if (member := self._members.pop(name, None)) and not member.ended:
                self._lose(member, Cause(Reason.WORKER_LOST, f"pod {name} was deleted"))
            coordinator.silent.discard(name)
        if coordinator.of_other_protocol:
            self._leave_other_protocol(present)
        for name, pod in present.items():
            member = self._members.get(name) or self._members.setdefault(name, Member(pod))
            if member.settled is pod and name not in coordinator.silent:
                continue
            member.pod, node = pod, pod["spec"].get("nodeName", "")
            if member.ended:
                coordinator.silent.discard(name)
                continue
            if name in coordinator.workers and not member.joined:
                member.joined, self._false_starts, self._last_loss = True, 0, None
                self._cluster.acquit(node)
            ignored = diagnosis.is_ignored_by_node(pod) and not member.joined
            member.ignored_since = min(member.ignored_since, now) if ignored else math.inf
            image = self._calls.image_of(member.shape)
            if changed := image.check(pod):
                coordinator.abort(changed.reason, changed.message)
            obstacle = diagnosis.obstacle(pod)
            cannot_pull = obstacle and obstacle.reason == Reason.IMAGE_PULL_FAILED
            if cannot_pull and image.give_up_digest(pod):
                self._dismiss(member, Cause(Reason.WORKER_LOST, "its image has no such digest"))
            elif cause := diagnosis.ending(pod):
                self._lose(member, cause)
            elif name in coordinator.silent or now - member.ignored_since > NODE_ANSWER_SECONDS:
                member.unreachable = True
                self._cluster.suspect(node)
                self._lose(member, self._silence(member))
            elif diagnosis.is_running(pod):
                member.running_since = min(member.running_since, now)
                coordinator.worker_started(name)
                member.settled = pod if member.joined else None

    def _leave_other_protocol(self, present: dict[str, Manifest]) -> None:
        """A job on the chart's image moves to the chart's present one, with its saved tasks."""
        refused, self._coordinator.of_other_protocol = self._coordinator.of_other_protocol, set()
        members = [self._members.setdefault(name, Member(pod)) for name, pod in present.items()]
        live = [member for member in members if not member.ended]
        if not (old := next((member for member in live if member.name in refused), None)):
            return
        if not (image := self._calls.image_of(old.shape)).renew():
            problem = f"the image {image.name} has another release of kreduce"
            self._coordinator.abort(
                Reason.BAD_IMAGE, f"{problem}: build it again FROM the operator's"
            )
        for member in live:
            self._dismiss(member, _OTHER_RELEASE)

    def _silence(self, member: Member) -> Cause:
        name, node = member.pod["metadata"]["name"], member.pod["spec"].get("nodeName")
        if not member.joined and diagnosis.is_running(member.pod) and member.round >= 0:
            return Cause(Reason.OPERATOR_UNREACHABLE, f"pod {name} ran, but never called in")
        return Cause(Reason.NODE_LOST, f"pod {name} on node {node} does not answer")

    def _lose(self, member: Member, cause: Cause) -> None:
        disrupted = cause.reason in (Reason.WORKER_LOST, Reason.NODE_LOST)
        self._dismiss(member, cause._replace(reason=Reason.WORKER_LOST) if disrupted else cause)
        if self._coordinator.verdict:
            self._next_try = time.monotonic() + RETRY_SECONDS
            return
        if cause.reason == Reason.TASK_CRASHED and not member.joined:
            cause = Cause(Reason.WORKER_CRASHED, f"before its first task, {cause.message}")
        metrics.LOST.labels(cause.reason).inc()
        # No supervisor was left to store this log, and it goes with the pod.
        log = "" if disrupted else diagnosis.end_of_log(member.pod)
        self._warn(
            cause._replace(message=f"{cause.message}. Its log ends:\n{log}") if log else cause
        )
        self._last_loss = cause
        # Pods that fail together count once, and those of an earlier operator process not at all.
        if member.joined or member.round != self._false_starts:
            return
        if disrupted:
            if diagnosis.has_stopped(member.pod):  # as when a kubelet turns it away
                self._next_try = time.monotonic() + RETRY_SECONDS
            return
        self._false_starts += 1
        self._next_try = time.monotonic() + min(2**self._false_starts / 2, LONGEST_RETRY_SECONDS)
        if cause.reason == Reason.OPERATOR_UNREACHABLE:
            self._cluster.suspect(member.pod["spec"]["nodeName"])
            return  # a network may come back, so it has until startTimeoutSeconds
        never_worked = not self._coordinator.is_planned
        hopeless = never_worked and (
            cause.reason == Reason.BAD_IMAGE or self._false_starts >= MAX_FALSE_STARTS
        )
        if hopeless and not self._coordinator.workers:
            self._coordinator.abort(cause.reason, cause.message)

    def _dismiss(self, member: Member, cause: Cause) -> None:
        member.ended = True
        self._coordinator.worker_ended(member.name, *cause)

    async def why_none_starts(self, shape: Shape, waited: float) -> Cause | None:
        waiting = [member.pod for member in self._live() if member.shape == shape]
        if not waiting:
            return self._refusals.get(shape) or self._last_loss
        scheduled = any("nodeName" in pod["spec"] for pod in waiting)
        if not scheduled and (cause := await self._claim_trouble(waiting[0])):
            return cause
        if held := next(filter(diagnosis.obstacle, waiting), None):
            fits = await self._cluster.has_node_for(held) if diagnosis.lacks_room(held) else None
            return diagnosis.obstacle(held, fits)
        if waited < SLOW_START_SECONDS:
            return None
        if self._last_loss and (self._false_starts or diagnosis.is_ignored_by_node(waiting[0])):
            return self._last_loss
        name = waiting[0]["metadata"]["name"]
        if time.monotonic() - self._members[name].running_since > JOIN_SECONDS:
            message = f"pod {name} runs, but has not reached {self._cluster.config.address} yet"
            return Cause(Reason.OPERATOR_UNREACHABLE, message)
        if diagnosis.is_running(waiting[0]):
            return Cause(Reason.POD_NOT_STARTED, f"pod {name} has only just started")
        event = await self._cluster.last_event(waiting[0])
        return Cause(Reason.POD_NOT_STARTED, f"pod {name} has not started: {event}")

    async def _claim_trouble(self, pod: Manifest) -> Cause | None:
        try:
            claim = await self._calls.claim()  # anew, if it was being deleted when the pod was made
        except ApiError as error:
            return refusal("claim", error)
        if not claim or claim.get("status", {}).get("phase") == "Bound":
            return None
        # A claim may be waiting for the pod's node to be chosen, and then the pod has the cause.
        cause = diagnosis.obstacle(pod)
        if cause and not any(word in cause.message.lower() for word in ("claim", "volume")):
            return None
        wanted = claim["spec"]
        asked = f"{'+'.join(wanted['accessModes'])}, class {wanted.get('storageClassName', 'none')}"
        event = await self._cluster.last_event(claim)
        message = f"the claim {claim['metadata']['name']} ({asked}) is not bound: {event}"
        return Cause(Reason.CLAIM_NOT_BOUND, message)

    # Acting

    def resize(self) -> None:
        staffing = self._coordinator.staffing
        self._dismiss_spare(staffing)
        if not staffing.wanted.keys() <= self._refusals.keys():
            self._next_try = 0.0  # the trouble of one shape says nothing of the next
        self._refusals = {shape: self._refusals.get(shape) for shape in staffing.wanted}
        if not self._calls.is_free():
            return
        doomed = [
            (member.pod, member.unreachable)
            for member in self._members.values()
            if member.ended and "deletionTimestamp" not in member.pod["metadata"]
        ]
        missing = self._missing(staffing) if time.monotonic() >= self._next_try else {}
        if doomed or missing:
            self._calls.begin(self._replace(doomed, missing))

    def _dismiss_spare(self, staffing: Staffing) -> None:
        """A worker that is merely not needed may finish its task. One beyond the most may not."""
        busy, staying = self._coordinator.busy_workers, Counter[Shape]()
        for member in sorted(self._live(), key=lambda m: (m.name not in busy, not m.joined)):
            is_kept = staying[member.shape] < staffing.kept.get(member.shape, 0)
            if (is_kept or member.name in busy) and staying.total() < staffing.most:
                staying[member.shape] += 1
            else:
                self._dismiss(member, Cause(Reason.WORKER_LOST, "the job has fewer workers now"))

    def _missing(self, staffing: Staffing) -> dict[Shape, int]:
        live, missing = Counter(member.shape for member in self._live()), Counter[Shape]()
        room = min(staffing.most, self._calls.most_pods) - live.total()
        for shape, wanted in staffing.wanted.items():
            missing[shape] = max(0, min(wanted - live[shape], room - missing.total()))
        return +missing

    def close(self) -> None:
        self._calls.close()

    async def _replace(
        self, doomed: list[tuple[Manifest, bool]], missing: dict[Shape, int]
    ) -> None:
        false_starts, was_renewed = self._false_starts, self._image.is_renewed

        def note(pod: Manifest) -> None:  # a watch may have brought it first
            member = self._members.setdefault(pod["metadata"]["name"], Member(pod))
            member.round = false_starts
            if self._image.is_renewed != was_renewed:  # its refusal must not condemn the new image
                self._dismiss(member, _OTHER_RELEASE)

        await self._cluster.delete_pods(doomed)  # first, so that a quota has room again
        for shape, count in missing.items():
            if cause := await self._calls.make(shape, count, len(self._live()), note):
                if self._coordinator.workers and not self._refusals.get(shape):
                    self._warn(cause)  # the job goes on with those it has, so it is not stalled
                # Jobs with no worker try more often, and so tend to get the room that comes free.
                self._next_try = time.monotonic() + RETRY_SECONDS * (3 if self._live() else 1)
            self._refusals[shape] = cause
