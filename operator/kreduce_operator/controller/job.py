"""One MapReduceJob, from creation to deletion.

Events only wake it. Each pass looks at the present state and writes the status at most once, so a
missed event delays the job and never breaks it.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from kreduce.model.reasons import Reason
from kreduce.model.spec import Spec
from kreduce_operator.controller import diagnosis, metrics, pods, status
from kreduce_operator.controller.cluster import Cluster
from kreduce_operator.controller.crew import Crew
from kreduce_operator.controller.diagnosis import Cause
from kreduce_operator.controller.events import Events
from kreduce_operator.controller.fence import Fence, Stamp
from kreduce_operator.controller.image import image_of
from kreduce_operator.controller.mirror import job_key
from kreduce_operator.controller.outputs import OutputTurn, Writer
from kreduce_operator.controller.pod_calls import PodCalls
from kreduce_operator.controller.stalls import StallWatch
from kreduce_operator.controller.status_writer import StatusWriter
from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.coordinator.messages import one_line
from kreduce_operator.coordinator.timeline import Outcome
from kreduce_operator.k8s import names
from kreduce_operator.k8s.api import ApiError, path
from kreduce_operator.k8s.names import Manifest
from kreduce_operator.scheduler.time_limits import Situation

IDLE_PASS_SECONDS = 1.0
FIRST_CALL_SECONDS = 5
FENCED_SECONDS = 20
FAILURES_TO_TELL = 5
CLEAN_UP_START_SECONDS = 30
CLEAN_UP_SECONDS = 300


@dataclass
class Running:
    """What this process has of a job while it runs it."""

    coordinator: Coordinator
    crew: Crew
    fence: Fence
    stalls: StallWatch
    counted: Counter[Outcome] = field(default_factory=Counter)  # in the metrics


class Job:
    def __init__(
        self, cluster: Cluster, body: Manifest, writers: Callable[[str], Iterable[Writer]]
    ) -> None:
        self.body = body
        self.running: Running | None = None
        self.coordinator: Coordinator | None = None  # stays after the end, for its timeline
        self.turn = OutputTurn(cluster, body, writers)
        self._cluster = cluster
        self._key = job_key(body)
        self._events = Events(cluster, body)
        self._writer = StatusWriter(cluster, self._events)
        self._woken = asyncio.Event()
        self._fenced_pause = FENCED_SECONDS

    def wake(self) -> None:
        self._woken.set()
        if self.coordinator:
            self.coordinator.changed.set()

    async def run(self) -> None:
        """Reconciles the job until it is cancelled, which the job's deletion does."""
        failures = 0
        try:
            while True:
                self._woken.clear()
                try:
                    pause, failures = await self._sync(), 0
                except Exception as error:
                    failures += 1
                    self._note_failure(error, failures)
                    await asyncio.sleep(IDLE_PASS_SECONDS)
                    pause = 0
                await self._events.post()
                await self._rest(pause)
        finally:
            self._let_go()

    def _note_failure(self, error: Exception, count: int) -> None:
        self._events.log.warning("will retry: %s", error, exc_info=not isinstance(error, ApiError))
        if isinstance(error, ApiError) and error.status in (0, 429):
            if self.running:  # an outage of the API server does not use up the start timeout
                self.running.coordinator.check_time(Situation(0, is_held_up=False))
        elif count % 60 == FAILURES_TO_TELL:  # the status may be what cannot be written
            message = one_line(f"the operator is stuck: {error}")
            self._events.warn(Cause(Reason.OPERATOR_ERROR, message))

    async def _rest(self, seconds: float | None) -> None:
        """Tasks may end a thousand times a second: they wait for the next write that is due."""
        await asyncio.sleep(0)  # a pass need not have waited for anything
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds) as timeout:
                if not self.running:
                    await self._woken.wait()
                    return
                coordinator = self.running.coordinator
                staffing = coordinator.staffing
                while not (self._woken.is_set() or coordinator.must_save or coordinator.silent):
                    await coordinator.changed.wait()
                    coordinator.changed.clear()
                    if coordinator.staffing != staffing:
                        return
                    now = asyncio.get_running_loop().time()
                    timeout.reschedule(now + self._writer.seconds_until_due)

    async def _sync(self) -> float | None:
        """Makes one pass. Returns the seconds until the next is due, if any is."""
        self.body = self._cluster.jobs.by_uid.get(self._key[1], self.body)
        facts = status.read_facts(self.body)
        stamp = Stamp(facts.epoch, self.body.get("status", {}).get("checkpoint"))
        if self.running and not self.running.fence.holds(stamp):
            await self._stand_back(self.running.fence)
            return 0
        if (end := facts.completion_time) and self._is_cleaned_up(status.seconds_since(end)):
            self._let_go()
            return await self._retire(end)
        if not self.running:
            return await self._take_over(facts, stamp)
        return await self._drive(self.running, facts)

    def _is_cleaned_up(self, waited: float) -> bool:
        """Whether the clean-up after the verdict is done, or has had its time."""
        running = any(map(diagnosis.is_running, self._cluster.pods.of_job(self._key)))
        if waited > (CLEAN_UP_SECONDS if running else CLEAN_UP_START_SECONDS):
            return True
        saved = status.read_progress(self.body)
        return not saved or saved.checkpoint.cleaned

    async def _retire(self, end: datetime) -> float | None:
        """Deletes the pods, and at its TTL the job. Returns the seconds until then, if any."""
        cluster = self._cluster
        own = cluster.pods.of_job(self._key)
        left = [pod for pod in own if "deletionTimestamp" not in pod["metadata"]]
        await cluster.delete_pods([(pod, False) for pod in left])
        if (ttl := self.body["spec"].get("ttlSecondsAfterFinished")) is None:
            return None
        if (seconds := ttl - status.seconds_since(end)) > 0:
            return float(seconds)
        await cluster.api.delete(names.JOBS, self.body)
        return None

    async def _take_over(self, facts: status.ClusterFacts, stamp: Stamp) -> float | None:
        cluster = self._cluster
        try:
            saved = status.read_progress(self.body)
            spec, places = pods.read_spec(self.body, cluster.config)
        except ValueError as error:
            await self._writer.write(self.body, status.compose_refusal(self.body, error))
            return None
        namespace = await cluster.api.call("GET", path("namespaces", name=self._key[0]))
        uids = self._key[1], namespace["metadata"]["uid"]
        settings = pods.job_settings(*uids, spec, cluster.config)
        notes = self.body["metadata"].get("annotations", {})
        settings.code_name = one_line(notes.get(names.CODE_ANNOTATION, ""))
        if saved and cluster.pods.of_job(self._key):
            # Workers have a few seconds to claim their attempts: start that clock when they can.
            with suppress(TimeoutError):
                await asyncio.wait_for(cluster.called.wait(), FIRST_CALL_SECONDS)
        coordinator = self.coordinator = Coordinator(settings, saved)
        claim = pods.claim_of(self.body, places)
        image = image_of(spec, facts, cluster.config)
        config = pods.config_for(namespace, cluster.config)
        calls = PodCalls(cluster, config, self.body, coordinator, claim, image, self.wake)
        crew = Crew(cluster, self.body, coordinator, calls, image, self._events.warn)
        self.running = Running(coordinator, crew, Fence(stamp), StallWatch(coordinator, crew))
        return 0

    async def _stand_back(self, fence: Fence) -> None:
        self._let_go()
        if fence.claimed:
            self._events.warn(Cause(Reason.OPERATOR_ERROR, "a second operator has taken the job"))
            await self._events.post()
            await asyncio.sleep(self._fenced_pause)  # and take it back: that one may be gone
            self._fenced_pause *= 2

    def _let_go(self) -> None:
        if self.running:
            self.running.coordinator.close()
            self.running.crew.close()
        self.running = None

    async def _drive(self, running: Running, facts: status.ClusterFacts) -> float | None:
        coordinator, crew = running.coordinator, running.crew
        coordinator.configure(msgspec.convert(self.body["spec"], Spec))
        if self.body["metadata"].get("annotations", {}).get(names.CANCEL_ANNOTATION) == "true":
            coordinator.abort(Reason.INTERRUPTED, "the job was cancelled")
        crew.observe()
        holder = None if coordinator.verdict else self.turn.wait_for(self.body)
        stall, is_held_up, lacks_memory = await running.stalls.look(holder)
        age = status.seconds_since(facts.start_time) if facts.start_time else 0
        why = stall.message if stall else ""
        coordinator.check_time(Situation(age, is_held_up, why, lacks_memory))

        due = coordinator.must_save or not self._writer.seconds_until_due
        if due and not await self._save(running, stall):
            return 0
        if self.body.get("status", {}).get("holdsOutput") or coordinator.verdict:
            crew.resize()
        if coordinator.finished:
            return 0
        if due and coordinator.is_asleep and not (holder or self._cluster.pods.of_job(self._key)):
            return None  # until the job changes
        return IDLE_PASS_SECONDS if due else self._writer.seconds_until_due

    async def _save(self, running: Running, stall: Cause | None) -> bool:
        """Returns False if the job has changed since it was read. The next pass checks by whom."""
        coordinator = running.coordinator
        snapshot = coordinator.progress()
        fields = status.compose(
            self.body,
            snapshot.progress,
            stall=stall,
            workers=len(coordinator.workers),
            holds_output=self.turn.has_come,
            kept=running.crew.kept,
        )
        if not (written := await self._writer.write(self.body, fields)):
            return False
        self.body = written
        running.fence.claim(snapshot.progress.checkpoint.epoch)
        coordinator.saved(snapshot)
        for outcome, count in (coordinator.timeline.outcomes - running.counted).items():
            metrics.ATTEMPTS.labels(outcome).inc(count)
        running.counted = coordinator.timeline.outcomes.copy()
        return True
