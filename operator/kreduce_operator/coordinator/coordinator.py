"""One job's scheduler, given a clock and waiting workers.

A platform (the cluster, or one machine) starts the workers, saves `progress()` whenever `changed`
is set, and then calls `saved()`.
"""

import asyncio
import logging
import time
from collections import deque
from typing import NamedTuple

import msgspec

from kreduce.model.reasons import Reason
from kreduce.model.settings import JobSettings
from kreduce.model.shapes import Shape
from kreduce.model.spec import Spec
from kreduce.model.stages import CLEAN, StageKind, split_run_name
from kreduce.protocol import coordinator_pb2 as pb
from kreduce_operator.coordinator import messages
from kreduce_operator.coordinator.dispatch import Dispatcher, Poll
from kreduce_operator.coordinator.outlook import outlook
from kreduce_operator.coordinator.pace import Pace
from kreduce_operator.coordinator.progress import CurrentStage, FailureStatus, Progress, summarise
from kreduce_operator.coordinator.spreads import Spreads
from kreduce_operator.coordinator.step_workers import StepWorkers
from kreduce_operator.coordinator.time_spent import Profiles, StepTimes
from kreduce_operator.coordinator.timeline import Timeline
from kreduce_operator.scheduler.attempt import Ending, Failure, Success
from kreduce_operator.scheduler.checkpoint import Verdict
from kreduce_operator.scheduler.demand import Demand, Staffing
from kreduce_operator.scheduler.problems import describe
from kreduce_operator.scheduler.scheduler import SUSPECT_AFTER_DISRUPTIONS, Scheduler
from kreduce_operator.scheduler.time_limits import Situation

TICK_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 1.0
SHORTEST_PAUSE_SECONDS = 0.2  # between a worker's heartbeats
POLL_SECONDS = 10.0
STUCK_SECONDS = 60
KEPT_FAILURES = 5
# Progress within tasks is news once a second at first, and then less often: each is a status write.
NEWS_SECONDS, NEWS_SHARE_OF_AGE, RAREST_NEWS_SECONDS = 0.9, 1 / 30, 5.0

log = logging.getLogger(__name__)


class Snapshot(NamedTuple):
    progress: Progress
    version: int


class _News(NamedTuple):
    """The figures that change with every moment, as the status is to show them for now."""

    version: int = 0  # the scheduler's
    current: CurrentStage | None = None
    step_seconds: float = 0.0  # of the running attempts


class Coordinator:
    def __init__(self, settings: JobSettings, saved: Progress | None = None) -> None:
        """A coordinator needs a running event loop, and `close()` at the end."""
        self.settings = settings
        self.changed = asyncio.Event()
        self.changed.set()
        self.urgent = asyncio.Event()  # set while `must_save` holds
        self.timeline = Timeline()
        self._served = 0.0
        self._longest_pause = LONGEST_PAUSE_SECONDS
        self._last_tick = time.monotonic()
        self.scheduler = Scheduler(settings.spec, saved.checkpoint if saved else None, self.now)
        self._dispatcher = Dispatcher(self.scheduler)
        self.workers, self.silent = self._dispatcher.workers, self._dispatcher.silent
        self.of_other_protocol: set[str] = set()  # workers for the platform to replace
        self._failures = deque(saved.failures if saved else (), maxlen=KEPT_FAILURES)
        self.spreads = Spreads(saved.skew if saved else [])
        self.step_times = StepTimes(saved)
        self._step_workers = StepWorkers(saved)
        self._profiles = Profiles(saved)
        stage, before = self.scheduler.stage, saved.current if saved else None
        is_same = before and before.stage == stage.name
        self._pace = Pace(stage, before.completed_records if before and is_same else 0)
        self._news = _News()
        self._next_news = 0.0
        self._last_failure: Ending | None = None
        self.stall: tuple[Reason, str] | None = None  # why the job, with workers, does not advance
        self.workers_unreachable = False  # set by the platform while no worker gets through
        self.heartbeat_pause = 0.0  # raised by the platform while it has thousands of workers
        self._demand = Demand()
        self._seen = (0, 0, 0)
        self._awake = asyncio.Event()  # the clock stands still while the job is asleep
        self._awake.set()
        self._clock = asyncio.create_task(self._keep_time())

    def close(self) -> None:
        self._clock.cancel()
        self._dispatcher.dismiss()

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
    def staffing(self) -> Staffing:
        return self._demand.staffing(self.scheduler, self.now)

    def has_worker_of(self, shape: Shape) -> bool:
        shapes = map(self.scheduler.roster.shape_of, self.workers)
        return any(each is None or each.name == shape for each in shapes)

    @property
    def is_asleep(self) -> bool:
        """Whether nothing can happen until the job is resumed."""
        return self.scheduler.suspended and not (self.workers or self.silent or self.stall)

    @property
    def is_planned(self) -> bool:
        return self.scheduler.is_planned

    @property
    def busy_workers(self) -> set[str]:
        return set(self.scheduler.stage.busy_workers)

    def outlook(self) -> CurrentStage | None:
        """How the present stage stands at this moment. `progress` has it a few seconds late."""
        return outlook(self.scheduler, self._pace, self.step_times, self.now)

    def progress(self) -> Snapshot:
        self.changed.clear()
        progress = summarise(self.scheduler, self._failures, self.spreads.skew(), self._message())
        stage = self.scheduler.stage
        if self._news.version != self.scheduler.version:
            uncounted = self.step_times.uncounted(stage.attempts(), self.now)
            self._news = _News(self.scheduler.version, self.outlook(), uncounted)
        progress.current = self._news.current
        progress.profile = self._profiles.longest()
        for step in progress.steps:
            self.step_times.fill_in(step)
            self._step_workers.fill_in(step, stage)
            if step.name == stage.node.step:
                step.seconds = round(step.seconds + self._news.step_seconds, 2)
        return Snapshot(progress, self.scheduler.version)

    def saved(self, snapshot: Snapshot) -> None:
        self.scheduler.saved(snapshot.version)
        self._settle()

    def configure(self, spec: Spec) -> None:
        """Takes a changed spec: `workers`, `suspend` and the limits on attempts."""
        self.settings = msgspec.structs.replace(self.settings, spec=spec)
        self.scheduler.configure(spec, self.now)
        self._settle()

    def check_time(self, situation: Situation) -> None:
        """Fails the job if it is past its deadline, or has been held up for too long."""
        self.scheduler.check_time(
            situation._replace(why=messages.one_line(situation.why)), self.now
        )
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
        why = Failure(reason, messages.one_line(message), messages.one_line(place))
        self._dispatcher.worker_ended(worker, why, self.now)
        self._settle()

    # For workers

    def note_other_protocol(self, worker: str) -> None:
        self.of_other_protocol.add(worker)
        self.changed.set()

    def heartbeat(self, request: pb.HeartbeatRequest) -> pb.HeartbeatReply:
        reply = self._dispatcher.heartbeat(request, self.now)
        reply.pause = self.heartbeat_pause
        if reply.rate:  # shares change hands with heartbeats, and end without them
            reply.pause = min(max(SHORTEST_PAUSE_SECONDS, len(self.workers) / 200), 1.0)
        self._settle()
        now = self.now
        for attempt in self.scheduler.stage.attempts_of(request.worker):
            self._pace.note_heartbeat(attempt, now)
        if request.running and now >= self._next_news:
            pause = min(max(NEWS_SECONDS, now * NEWS_SHARE_OF_AGE), RAREST_NEWS_SECONDS)
            self._news, self._next_news = _News(), now + pause
            self.changed.set()
        return reply

    async def poll(self, request: pb.PollRequest) -> pb.PollReply:
        reply: asyncio.Future[pb.PollReply] = asyncio.get_running_loop().create_future()
        poll = Poll(request, reply.set_result)
        try:
            self._dispatcher.poll(poll, self.now)
            self._settle()
            if not (reply.done() or self._clock.cancelling()):
                await asyncio.wait([reply], timeout=POLL_SECONDS)
        finally:
            self._dispatcher.withdraw(poll)
        return reply.result() if reply.done() else pb.PollReply()

    # Inside

    @property
    def now(self) -> float:
        """Seconds of serving: a pause of this process is not the workers' silence."""
        return self._served + min(time.monotonic() - self._last_tick, self._longest_pause)

    async def _keep_time(self) -> None:
        while True:
            await self._awake.wait()
            await asyncio.sleep(TICK_SECONDS)
            self._served, self._last_tick = self.now, time.monotonic()
            self._longest_pause = 0.0 if self.workers_unreachable else LONGEST_PAUSE_SECONDS
            try:
                self._dispatcher.tick(self.now)
                stall = self._find_stall()
                self._settle()
            except Exception as error:  # if this loop ended, no lease would ever run out
                stall = Reason.OPERATOR_ERROR, messages.one_line(f"the clock is stuck: {error!r}")
                if stall != self.stall:
                    log.exception("job %s", self.settings.uid)
            if stall != self.stall:
                self.stall = stall
                self.changed.set()

    def _settle(self) -> None:
        """Gives tasks to those who wait, and notes what has ended. It follows every event."""
        scheduler = self.scheduler
        self._dispatcher.offer(self.now)
        self.timeline.note_suspension(scheduler.suspended, self.now)
        for ending in scheduler.endings:
            self._measure(ending)
            # A failed clean-up must not crowd out the cause of the verdict.
            if isinstance(failure := ending.outcome, Failure) and ending.attempt.id.stage != CLEAN:
                self._note(ending, failure)
        scheduler.endings.clear()
        if self._pace.stage is not scheduler.stage:
            self._pace = Pace(scheduler.stage)
            if not scheduler.stage.done:  # it may have begun once before
                self.spreads.of_stage.pop(scheduler.stage.name, None)
        if scheduler.suspended:
            self._pace.resume()
        if self.is_asleep:
            self._awake.clear()
        else:
            self._awake.set()
        if scheduler.must_save:
            self.urgent.set()
        else:
            self.urgent.clear()
        if (seen := (scheduler.version, len(self.workers), len(self.silent))) != self._seen:
            self._seen = seen
            self._step_workers.note(scheduler.stage)
            self.timeline.most_workers = max(self.timeline.most_workers, len(self.workers))
            self.changed.set()

    def _measure(self, ending: Ending) -> None:
        span, success = self.timeline.add(ending), ending.outcome
        self._pace.note_ending(ending)
        stage, round = split_run_name(span.stage)
        self.step_times.add(ending.node.step, round, ending.attempt.started, ending.at)
        if isinstance(success, Success):
            if ending.node.kind in (StageKind.MAP, StageKind.REDUCE):
                self.spreads.add(span, success.heavy_keys)
            if success.profile:
                self._profiles.add(stage, success.profile)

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
                traceback=self.settings.with_code_name(failure.traceback),
                printed=failure.printed or ("" if failure.traceback else ending.attempt.printed),
            )
        )

    def _find_stall(self) -> tuple[Reason, str] | None:
        if self.workers_unreachable:
            why = "no worker on any node reaches the operator, so none is replaced yet"
            return Reason.OPERATOR_UNREACHABLE, f"{why}: look at its Service and NetworkPolicies"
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
        if stage.doublings:
            return f"retrying with more memory: {stage.name} task {min(stage.doublings)}"
        return ""
