"""One MapReduceJob, from creation to deletion.

Events only wake it. Each pass looks at the present state and writes the status at most once, so a
missed event delays the job and never breaks it.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec

from kreduce.quantity import show_size
from kreduce.reasons import Reason
from kreduce.spec import Spec
from kreduce_operator.coordinator import Coordinator
from kreduce_operator.kube import diagnosis, metrics, names, pods, status
from kreduce_operator.kube.api import ApiError, path
from kreduce_operator.kube.cluster import Cluster
from kreduce_operator.kube.crew import Crew
from kreduce_operator.kube.diagnosis import Cause
from kreduce_operator.kube.image import JobImage
from kreduce_operator.kube.mirror import job_key
from kreduce_operator.kube.names import Manifest
from kreduce_operator.kube.outputs import Writer, output_holder
from kreduce_operator.kube.places import Places
from kreduce_operator.kube.templates import worker_container
from kreduce_operator.messages import one_line
from kreduce_operator.timeline import Outcome

WRITE_SECONDS = 0.5
IDLE_PASS_SECONDS = 1.0
STALL_SECONDS = 3  # a normal start meets obstacles that last a moment
FIRST_CALL_SECONDS = 5
FENCED_SECONDS = 20
CLEAN_UP_START_SECONDS = 30
CLEAN_UP_SECONDS = 300
EVENTS_A_REASON = 20
FAILURES_TO_TELL = 5
MAX_SPEC_BYTES = 700 << 10  # etcd takes 1.5 MB, and the status needs the rest

log = logging.getLogger(__name__)


class Job:
    def __init__(
        self, cluster: Cluster, body: Manifest, writers: Callable[[str], Iterable[Writer]]
    ) -> None:
        self.body = body
        self.coordinator: Coordinator | None = None  # stays after the end, for its timeline
        self.crew: Crew | None = None  # only while this process runs the job
        self._cluster = cluster
        self._writers = writers
        self._key = job_key(body)
        self._namespace, self._name = self._key[0], body["metadata"]["name"]
        self._log = logging.LoggerAdapter(log, {"job": f"{self._namespace}/{self._name}"})
        self._woken = asyncio.Event()
        self._holds_output = status.read_standing(body).holds_output
        self._epoch = 0  # the highest that the status may have while the job is this process's
        self._claimed = False
        self._resumed_from: str | None = None
        self._fenced_pause = FENCED_SECONDS
        self._written: Manifest = {}
        self._next_write = 0.0
        self._workerless_since = self._blocked_since = time.monotonic()
        self._unposted: list[status.Event] = []
        self._posted: Counter[str] = Counter()
        self._counted: Counter[Outcome] = Counter()
        self._places: Places | None = None
        with suppress(ValueError):  # the first pass reports it
            self._places = self._read_spec()[1]

    def wake(self) -> None:
        self._woken.set()
        if self.coordinator:
            self.coordinator.changed.set()

    def writer(self) -> Writer | None:
        meta = self.body["metadata"]
        if not self._places or "completionTime" in self.body.get("status", {}):
            return None
        identity = meta["creationTimestamp"], self._name, meta["uid"]
        return Writer(not self._holds_output, *identity, self._places.output)

    async def run(self) -> None:
        """Until it is cancelled, which the job's deletion does."""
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
                await self._post_events()
                await self._rest(pause)
        finally:
            self._let_go()

    def _note_failure(self, error: Exception, count: int) -> None:
        self._log.warning("will retry: %s", error, exc_info=not isinstance(error, ApiError))
        if isinstance(error, ApiError) and error.status in (0, 429):
            self._blocked_since = time.monotonic()  # an outage is not the job's time
        elif count % 60 == FAILURES_TO_TELL:  # the status may be what cannot be written
            self._warn(Cause(Reason.OPERATOR_ERROR, one_line(f"the operator is stuck: {error}")))

    async def _post_events(self) -> None:
        while self._unposted:
            await self._cluster.post(self.body, self._unposted.pop(0))

    async def _rest(self, seconds: float | None) -> None:
        """Tasks may end a thousand times a second: they wait for the next write that is due."""
        await asyncio.sleep(0)  # a pass need not have waited for anything
        coordinator = self.coordinator if self.crew else None
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds) as timeout:
                if not coordinator:
                    await self._woken.wait()
                    return
                wanted = coordinator.wanted_workers
                while not (self._woken.is_set() or coordinator.must_save or coordinator.silent):
                    await coordinator.changed.wait()
                    coordinator.changed.clear()
                    if coordinator.wanted_workers != wanted:
                        return
                    left = self._next_write - time.monotonic()
                    timeout.reschedule(asyncio.get_running_loop().time() + left)

    async def _sync(self) -> float | None:
        """One pass. Returns the seconds until the next is due, if any is."""
        self.body = self._cluster.jobs.by_uid.get(self._key[1], self.body)
        standing = status.read_standing(self.body)
        # Until this process has written, the last one may still save winners, and act on them.
        stale = not self._claimed and self._checkpoint != self._resumed_from
        if self.crew and (stale or standing.epoch > self._epoch):
            self._let_go()
            if self._claimed:
                self._warn(Cause(Reason.OPERATOR_ERROR, "a second operator has taken the job"))
                await self._post_events()
                await asyncio.sleep(self._fenced_pause)  # and take it back: that one may be gone
                self._fenced_pause *= 2
            return 0
        if self._is_over(standing):
            return await self._retire(standing)
        if not self.crew:
            return await self._take_over(standing)
        assert self.coordinator
        return await self._drive(self.coordinator, self.crew, standing)

    @property
    def _checkpoint(self) -> str | None:
        checkpoint: str | None = self.body.get("status", {}).get("checkpoint")
        return checkpoint

    def _read_spec(self) -> tuple[Spec, Places]:
        """Raises ValueError for a job that could never run."""
        if (size := len(msgspec.json.encode(self.body["spec"]))) > MAX_SPEC_BYTES:
            raise ValueError(
                f"the spec has {show_size(size)}, and may have {show_size(MAX_SPEC_BYTES)}:"
                " name folders or globs in place of files, and put data on the claim"
            )
        spec = msgspec.convert(self.body["spec"], Spec)
        return spec, pods.check(self.body, spec, self._cluster.config)

    async def _take_over(self, standing: status.Standing) -> float | None:
        try:
            saved = status.read_progress(self.body)
            spec, places = self._read_spec()
        except ValueError as error:
            if standing.epoch:
                cause = Cause(Reason.OPERATOR_TOO_OLD, f"upgrade kreduce to go on: {error}")
                await self._write(status.compose_refusal(self.body, "Stalled", cause))
            else:
                cause = Cause(Reason.INVALID_JOB, str(error))
                await self._write(status.compose_refusal(self.body, "Failed", cause))
            return None
        namespace = await self._cluster.api.call("GET", path("namespaces", name=self._namespace))
        uids = self._key[1], namespace["metadata"]["uid"]
        settings = pods.job_settings(*uids, spec, self._cluster.config)
        if saved and self._cluster.pods.of_job(self._key):
            # Workers have a few seconds to claim their attempts: start that clock when they can.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._cluster.called.wait(), FIRST_CALL_SECONDS)
        self.coordinator = Coordinator(settings, saved)
        claim, image = pods.claim_of(self.body, places), self._image(spec, standing)
        self.crew = Crew(self._cluster, self.body, self.coordinator, claim, image, self._warn)
        self._epoch, self._claimed, self._counted = standing.epoch, False, Counter()
        self._resumed_from = self._checkpoint
        self._holds_output |= standing.holds_output
        self._workerless_since = self._blocked_since = time.monotonic()
        return 0

    def _image(self, spec: Spec, standing: status.Standing) -> JobImage:
        config = self._cluster.config
        own = worker_container(spec.template or {}).get("image") or spec.image
        charts = worker_container(config.template).get("image") or config.image
        running = [worker_container(pod)["image"] for pod in self._cluster.pods.of_job(self._key)]
        name = standing.image or own or next(iter(running), charts)
        return JobImage(name, standing.image_id, is_the_jobs_own=bool(own))

    def _let_go(self) -> None:
        if self.coordinator:
            self.coordinator.close()
        self.crew = None

    async def _drive(
        self, coordinator: Coordinator, crew: Crew, standing: status.Standing
    ) -> float:
        given = msgspec.convert(self.body["spec"], Spec)
        spec = msgspec.structs.replace(given, processes=coordinator.settings.spec.processes)
        coordinator.configure(spec)
        crew.observe()
        deadline, started = spec.active_deadline_seconds, standing.start_time
        if deadline and started and not spec.suspend and status.seconds_since(started) >= deadline:
            message = f"the job did not finish in {deadline} s (activeDeadlineSeconds)"
            coordinator.abort(Reason.DEADLINE_EXCEEDED, message)
        stall = await self._find_stall(coordinator, crew)

        due = coordinator.must_save or time.monotonic() >= self._next_write
        if due:
            snapshot = coordinator.progress()
            fields = status.compose(
                self.body,
                snapshot.progress,
                stall=stall,
                workers=len(coordinator.workers),
                holds_output=self._holds_output,
                kept=crew.kept,
            )
            if not await self._write(fields):
                return 0
            self._epoch, self._claimed = snapshot.progress.checkpoint.epoch, True
            coordinator.saved(snapshot)
            for outcome, count in (coordinator.timeline.outcomes - self._counted).items():
                metrics.ATTEMPTS.labels(outcome).inc(count)
            self._counted = coordinator.timeline.outcomes.copy()
        if self.body.get("status", {}).get("holdsOutput") or coordinator.verdict:
            await crew.resize()
        if coordinator.finished:
            return 0
        return IDLE_PASS_SECONDS if due else self._next_write - time.monotonic()

    async def _find_stall(self, coordinator: Coordinator, crew: Crew) -> Cause | None:
        now, cause = time.monotonic(), None
        if not self._holds_output and not coordinator.verdict and (own := self.writer()):
            neighbours = self._cluster.pods.in_namespace(self._namespace)
            cause = output_holder(own, self._writers(self._namespace), neighbours)
            self._holds_output = not cause
        if cause or coordinator.workers or coordinator.verdict or not coordinator.wanted_workers:
            self._workerless_since = self._blocked_since = now
            return cause or (Cause(*coordinator.stall) if coordinator.stall else None)
        limit = coordinator.settings.spec.start_timeout_seconds
        if (waited := now - self._workerless_since) < min(STALL_SECONDS, limit):
            return None
        cause = await crew.why_none_starts(waited)
        if cause and cause.reason in diagnosis.TURNS:
            self._blocked_since = now
        elif now - self._blocked_since >= limit:
            why = f"{cause.message}; " if cause else ""
            message = f"{why}no worker started in {limit} s (startTimeoutSeconds)"
            coordinator.abort(Reason.START_TIMEOUT, message)
        return cause

    async def _write(self, fields: Manifest) -> bool:
        """False if the job has changed since it was read. The next pass checks who changed it."""
        old = self.body.get("status", {})
        if fields == old or fields == self._written:
            return True
        api, url = self._cluster.api, path(names.JOBS, self._namespace, self._name)
        meta = {key: self.body["metadata"][key] for key in ("name", "uid", "resourceVersion")}
        body = {"apiVersion": names.API_VERSION, "kind": names.KIND, "metadata": meta}
        self._written = {}  # a write that gets no answer may still land
        try:
            with metrics.STATUS_WRITES.time():
                self.body = await api.call("PUT", f"{url}/status", body | {"status": fields})
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            current = await api.find(url)
            if current and current["metadata"]["uid"] == meta["uid"]:
                self._cluster.jobs.put(current)
            else:
                self._cluster.jobs.remove(self.body)
            return False
        self._written, self._next_write = fields, time.monotonic() + WRITE_SECONDS
        self._cluster.jobs.put(self.body)
        for event in status.events(old, fields):
            self._announce(event)
        standing = status.read_standing(self.body)
        end = standing.holding("Complete") or standing.holding("Failed")
        if end and "completionTime" not in old:
            metrics.FINISHED.labels(end.reason).inc()
        return True

    def _warn(self, cause: Cause) -> None:
        self._announce(status.Event("Warning", str(cause.reason), cause.message))

    def _announce(self, event: status.Event) -> None:
        self._log.info("%s: %s", event.reason, event.message)
        self._posted[event.reason] += 1
        if self._posted[event.reason] <= EVENTS_A_REASON:
            self._unposted.append(event)

    def _is_over(self, standing: status.Standing) -> bool:
        """Whether the job has ended, and its clean-up is done or has had its time."""
        if not standing.completion_time:
            return False
        waited = status.seconds_since(standing.completion_time)
        running = any(map(diagnosis.is_running, self._cluster.pods.of_job(self._key)))
        if waited > (CLEAN_UP_SECONDS if running else CLEAN_UP_START_SECONDS):
            return True
        saved = status.read_progress(self.body)
        return not saved or saved.checkpoint.cleaned

    async def _retire(self, standing: status.Standing) -> float | None:
        self._let_go()
        for pod in self._cluster.pods.of_job(self._key):
            if "deletionTimestamp" not in pod["metadata"]:
                await self._cluster.delete_pod(pod)
        ttl = self.body["spec"].get("ttlSecondsAfterFinished")
        if ttl is None or not standing.completion_time:
            return None
        if (left := ttl - status.seconds_since(standing.completion_time)) > 0:
            return float(left)
        await self._cluster.api.delete(names.JOBS, self.body)
        return None
