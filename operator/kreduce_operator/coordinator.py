"""One job's scheduler, given a clock and waiting workers.

A platform (the cluster, or one machine) starts the workers, saves `progress()` whenever `changed`
is set, and then calls `saved()`.
"""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from kreduce.protocol import coordinator_pb2 as pb
from kreduce.reasons import Reason
from kreduce.settings import JobSettings
from kreduce.spec import Spec
from kreduce_operator import messages
from kreduce_operator.progress import FailureStatus, Progress, summarise
from kreduce_operator.scheduler.attempt import Attempt, Ending, Failure
from kreduce_operator.scheduler.checkpoint import Verdict
from kreduce_operator.scheduler.scheduler import SUSPECT_AFTER_DISRUPTIONS, Scheduler, describe
from kreduce_operator.timeline import KEPT_STAGES, Timeline

TICK_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 1.0
POLL_SECONDS = 10.0
STUCK_SECONDS = 60
KEPT_FAILURES = 5


class Snapshot(NamedTuple):
    progress: Progress
    version: int


class Coordinator:
    def __init__(self, settings: JobSettings, saved: Progress | None = None) -> None:
        """Needs a running event loop, and `close()` at the end."""
        self.settings = settings
        self.changed = asyncio.Event()
        self.changed.set()
        self.urgent = asyncio.Event()  # set while `must_save` holds
        self.silent: set[str] = set()  # workers for the platform to replace, and then report ended
        self.workers: set[str] = set()  # those that have joined, and are not known to be gone
        self.timeline = Timeline()
        self._served = 0.0
        self._last_tick = time.monotonic()
        self.scheduler = Scheduler(settings.spec, saved.checkpoint if saved else None, self.now)
        self._failures = deque(saved.failures if saved else (), maxlen=KEPT_FAILURES)
        self._skew = saved.skew if saved else []
        self._last_failure: Ending | None = None
        self.stall: tuple[Reason, str] | None = None  # why the job, with workers, does not advance
        self._version = 0
        self._template = (0, pb.Task())
        self._waiting: dict[asyncio.Future[Attempt | None], str] = {}
        self._clock = asyncio.create_task(self._keep_time())

    def close(self) -> None:
        self._clock.cancel()
        self._dismiss(list(self._waiting))

    # For the platform

    @property
    def verdict(self) -> Verdict | None:
        return self.scheduler.verdict

    @property
    def must_save(self) -> bool:
        """Whether workers are waiting for the next save."""
        return self.scheduler.must_save

    @property
    def finished(self) -> bool:
        """Whether the verdict is saved and clean-up is over."""
        return self.scheduler.finished

    @property
    def wanted_workers(self) -> int:
        scheduler, route = self.scheduler, self.scheduler.pipeline.route
        if scheduler.suspended or scheduler.cleaned:
            return 0
        return min(scheduler.spec.workers, route.widest) if route and not self.verdict else 1

    def progress(self) -> Snapshot:
        self.changed.clear()
        skew = list({each.stage: each for each in self._skew + self.timeline.skew()}.values())
        progress = summarise(self.scheduler, self._failures, skew[-KEPT_STAGES:], self._message())
        return Snapshot(progress, self.scheduler.version)

    def saved(self, snapshot: Snapshot) -> None:
        self.scheduler.saved(snapshot.version)
        self._settle()

    def configure(self, spec: Spec) -> None:
        """Takes a changed spec: `workers`, `suspend` and the limits on attempts."""
        self.settings = msgspec.structs.replace(self.settings, spec=spec)
        self.scheduler.configure(spec, self.now)
        self._settle()

    def abort(self, reason: str, message: str) -> None:
        """Fails the job. A deadline or an interruption is ignored during commit."""
        self.scheduler.abort(reason, messages.one_line(message), self.now)
        self._settle()

    def worker_started(self, worker: str) -> None:
        if worker not in self.silent:
            self.scheduler.roster.expect(worker, self.now)

    def worker_ended(self, worker: str, reason: Reason, message: str, place: str = "") -> None:
        """WorkerLost is a disruption. Any other reason is a death that a task may have caused."""
        self.silent.discard(worker)
        self.workers.discard(worker)
        self._dismiss([future for future, name in self._waiting.items() if name == worker])
        why = Failure(reason, messages.one_line(message), messages.one_line(place))
        self.scheduler.worker_ended(worker, why, self.now)
        self._settle()

    # For workers

    def heartbeat(self, request: pb.HeartbeatRequest) -> pb.HeartbeatReply:
        running = {
            messages.read_id(each.id): (each.progress, messages.one_line(each.place))
            for each in request.running
        }
        self._hear(request.worker, request.reports)
        unwanted = self.scheduler.heartbeat(request.worker, running, self.now)
        self._settle()
        return pb.HeartbeatReply(cancel=map(messages.write_id, unwanted), over=self.finished)

    async def poll(self, request: pb.PollRequest) -> pb.PollReply:
        worker, scheduler = request.worker, self.scheduler
        self._hear(worker, request.reports)
        attempt = scheduler.assign(worker, self.now)
        self._settle()
        if not (attempt or self.finished or self._clock.cancelling()):
            future = asyncio.get_running_loop().create_future()
            self._waiting[future] = worker
            try:
                await asyncio.wait([future], timeout=POLL_SECONDS)
            finally:
                self._waiting.pop(future, None)
            attempt = future.result() if future.done() else None
        if attempt and scheduler.stage.find(attempt.id):
            reply = pb.PollReply(task=self._task(attempt, request.processes))
            # Its pace says nothing of another stage.
            if request.reports and request.reports[-1].id.stage == attempt.id.stage:
                more = scheduler.assign_more(worker, request.room - 1, self.now)
                reply.more.extend(messages.write_id(each.id) for each in more)
            return reply
        return pb.PollReply(over=self.finished)

    # Inside

    @property
    def now(self) -> float:
        """Seconds of serving: a pause of this process is not the workers' silence."""
        return self._served + min(time.monotonic() - self._last_tick, LONGEST_PAUSE_SECONDS)

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._served, self._last_tick = self.now, time.monotonic()
            if silent := self.scheduler.tick(self.now):
                self.silent.update(silent)
                self.workers.difference_update(silent)
                self._dismiss([future for future, name in self._waiting.items() if name in silent])
                self.changed.set()
            if (stall := self._find_stall()) != self.stall:
                self.stall = stall
                self.changed.set()
            self._settle()

    def _hear(self, worker: str, reports: Iterable[pb.Report]) -> None:
        if worker not in self.workers:
            self.workers.add(worker)
            self.scheduler.roster.hear(worker, self.now)
            self.changed.set()
        for report in reports:
            id, outcome = messages.read_id(report.id), messages.read_outcome(report)
            self.scheduler.report(worker, id, outcome, self.now)

    def _settle(self) -> None:
        """After any event: gives tasks to those who wait, and notes what has ended."""
        scheduler = self.scheduler
        if self.finished:
            self._dismiss(list(self._waiting))
        for future, worker in list(self._waiting.items()) if scheduler.may_assign else ():
            if attempt := scheduler.assign(worker, self.now):
                del self._waiting[future]
                future.set_result(attempt)
        for ending in scheduler.endings:
            self.timeline.add(ending)
            # A failed clean-up must not crowd out the cause of the verdict.
            if (
                isinstance(failure := ending.outcome, Failure)
                and ending.attempt.id.stage != "clean"
            ):
                self._note(ending, failure)
        scheduler.endings.clear()
        if scheduler.must_save:
            self.urgent.set()
        else:
            self.urgent.clear()
        if scheduler.version != self._version:
            self._version = scheduler.version
            self.changed.set()

    def _dismiss(self, futures: list[asyncio.Future[Attempt | None]]) -> None:
        for future in futures:
            del self._waiting[future]
            future.set_result(None)

    def _task(self, attempt: Attempt, processes: int) -> pb.Task:
        scheduler = self.scheduler
        if self._template[0] != scheduler.gate:
            self._template = scheduler.gate, messages.stage_template(scheduler)
        task = pb.Task(
            id=messages.write_id(attempt.id),
            alone=attempt.alone,
            capacity=min(scheduler.spec.workers * max(processes, 1), 2**31),
            free=scheduler.pipeline.past.last_stages if attempt.id.task == 0 else (),
        )
        task.MergeFrom(self._template[1])
        return task

    def _note(self, ending: Ending, failure: Failure) -> None:
        id = ending.attempt.id
        self._last_failure = ending
        self._failures.append(
            FailureStatus(
                task=f"{id.stage}/{id.task}",
                pod=ending.attempt.worker,
                reason=str(failure.reason),
                message=failure.message,
                input=failure.place,
                traceback=failure.traceback,
            )
        )

    def _find_stall(self) -> tuple[Reason, str] | None:
        if (outage := self.scheduler.outage) and outage.lasts(self.now):
            return Reason.STORAGE_AWAY, f"waiting for storage, which is away: {outage.message}"
        return (Reason.NO_PROGRESS, stuck) if (stuck := self._find_stuck()) else None

    def _find_stuck(self) -> str:
        stage = self.scheduler.stage
        for task, count in stage.disruptions.most_common(1):
            if count >= SUSPECT_AFTER_DISRUPTIONS and not self.scheduler.suspended:
                return (
                    f"{stage.name} task {task} has lost its worker {count} times; if it exhausts"
                    " its node's memory or disk, set resources"
                )
        attempts = stage.attempts()
        if not attempts or self.now - max(a.advanced for a in attempts) < STUCK_SECONDS:
            return ""
        first = min(attempts, key=lambda attempt: attempt.advanced)
        place = f" at {first.place}" if first.place else ""
        minutes = int(self.now - first.advanced) // 60
        return (
            f"{first.id.stage} task {first.id.task} has made no progress for {minutes} min{place};"
            " taskTimeoutSeconds sets a limit"
        )

    def _message(self) -> str:
        if self.verdict:
            return self.verdict.message
        if self.stall:
            return self.stall[1]
        stage, ending = self.scheduler.stage, self._last_failure
        if ending and isinstance(ending.outcome, Failure):
            id = ending.attempt.id
            if id.stage == stage.name and (count := stage.charged[id.task]):
                return f"retrying: {describe(id, ending.outcome, count)}"
        return ""
