"""Answers workers' calls from the scheduler's decisions. Like the scheduler, it has no clock."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from kreduce.model.rate import RATE_LEASE_SECONDS
from kreduce.protocol import coordinator_pb2 as pb
from kreduce_operator.coordinator import messages
from kreduce_operator.scheduler.attempt import Attempt, AttemptId, Failure
from kreduce_operator.scheduler.rate_leases import RateLeases
from kreduce_operator.scheduler.scheduler import Scheduler


@dataclass(eq=False)
class Poll:
    """A worker's call, which may have to wait for a task."""

    request: pb.PollRequest
    answer: Callable[[pb.PollReply], None]


class Dispatcher:
    """Holds the waiting polls. After telling the scheduler anything yourself, call `offer`."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.workers: set[str] = set()  # those that have joined, and are not known to be gone
        self.silent: set[str] = set()  # workers for the platform to replace, and then report ended
        self._waiting: dict[Poll, None] = {}  # in the order of their arrival
        self._offered = -1
        self._template = (0, pb.Task())
        self._capacity = 0  # as of the last task that was handed out
        self._leases = RateLeases(scheduler.began + RATE_LEASE_SECONDS * (scheduler.epoch > 1))

    def heartbeat(self, request: pb.HeartbeatRequest, now: float) -> pb.HeartbeatReply:
        running = {
            messages.read_id(each.id): (each.progress, messages.one_line(each.place))
            for each in request.running
        }
        self._hear(request, now)
        unwanted = self.scheduler.heartbeat(request.worker, running, now)
        for id, each in zip(running, request.running, strict=False):
            if attempt := self._own(request.worker, id):
                attempt.account = messages.read_account(each.account)
                attempt.printed = each.printed[-messages.MAX_PRINTED :]
                attempt.is_slow = each.backup != pb.IF_LATE
                attempt.gets_no_backup |= each.backup == pb.NEVER
        self.offer(now)
        cancel = map(messages.write_id, unwanted)
        reply = pb.HeartbeatReply(cancel=cancel, over=self.scheduler.finished, spare=self._spare)
        reply.wind_down = bool(self.scheduler.failing)
        if rate := self.scheduler.rate:
            stage, in_use = self.scheduler.stage, messages.read_rate_share(request)
            fair = rate * len(stage.attempts_of(request.worker)) / max(1, len(stage.running))
            reply.rate_share = self._leases.renew(request.worker, in_use, fair, rate, now)
            reply.rate = rate
        return reply

    @property
    def _spare(self) -> int:
        """The processes that have nothing to do, or could be started, for each running task."""
        stage = self.scheduler.stage
        running = max(1, len(stage.running))
        return 0 if stage.idle else max(0, math.ceil((self._capacity - running) / running))

    def poll(self, poll: Poll, now: float) -> None:
        self._hear(poll.request, now)
        self._waiting[poll] = None
        self._serve(poll, now)
        self.offer(now)

    def withdraw(self, poll: Poll) -> None:
        self._waiting.pop(poll, None)

    def tick(self, now: float) -> None:
        if silent := set(self.scheduler.tick(now)):
            self.silent |= silent
            self.workers -= silent
            self.dismiss(silent)
        self._offered = -1  # a pause may have run out
        self.offer(now)

    def worker_ended(self, worker: str, why: Failure, now: float) -> None:
        self.silent.discard(worker)
        self.workers.discard(worker)
        self.dismiss({worker})
        self.scheduler.worker_ended(worker, why, now)
        self.offer(now)

    def offer(self, now: float) -> None:
        """Gives tasks to those who wait, if there may be one that they have not been offered."""
        if self._offered == self.scheduler.openings:
            return
        self._offered = self.scheduler.openings
        for poll in list(self._waiting):
            if not (self.scheduler.has_work(now) or self.scheduler.finished):
                break
            self._serve(poll, now)

    def dismiss(self, workers: set[str] | None = None) -> None:
        """Answers the waiting polls of these workers, or of all, with no task."""
        for poll in list(self._waiting):
            if workers is None or poll.request.worker in workers:
                self._answer(poll, pb.PollReply(over=self.scheduler.finished))

    def _hear(self, request: pb.PollRequest | pb.HeartbeatRequest, now: float) -> None:
        worker = request.worker
        if request.HasField("shape") and not self.scheduler.roster.shape_of(worker):
            self.scheduler.roster.note_shape(worker, messages.read_shape(request.shape))
        if worker not in self.workers:
            self.workers.add(worker)
            self.scheduler.roster.hear(worker, now)
        for report in request.reports:
            id, outcome = messages.read_id(report.id), messages.read_outcome(report)
            if outcome and (attempt := self._own(worker, id)):
                attempt.account = messages.read_account(report.account)
            self.scheduler.report(worker, id, outcome, now)

    def _own(self, worker: str, id: AttemptId) -> Attempt | None:
        attempt = self.scheduler.stage.find(id)
        return attempt if attempt and attempt.worker == worker else None

    def _serve(self, poll: Poll, now: float) -> None:
        scheduler, request = self.scheduler, poll.request
        if scheduler.finished:
            self._answer(poll, pb.PollReply(over=True))
        elif attempt := scheduler.assign(request.worker, now):
            if self._template[0] != scheduler.gate:
                self._template = scheduler.gate, messages.stage_template(scheduler)
            reply = pb.PollReply(task=self._template[1])
            reply.task.id.CopyFrom(messages.write_id(attempt.id))
            reply.task.alone = attempt.alone
            messages.add_piece(reply.task, scheduler.stage)
            workers = scheduler.placement.workers
            self._capacity = reply.task.capacity = min(workers * max(request.processes, 1), 2**31)
            reply.task.spare, reply.task.rate = self._spare, scheduler.rate
            reply.task.most_pieces, reply.task.done = scheduler.most_pieces, scheduler.stage.done
            if attempt.id.task == 0 and not scheduler.verdict:
                reply.task.delete.extend(scheduler.history.deleting)
            # Give it several tasks at once only if it was fast in this same stage.
            if request.reports and request.reports[-1].id.stage == attempt.id.stage:
                more = scheduler.assign_more(request.worker, request.room - 1, now)
                for each in more:
                    each.queued = True
                    reply.more.append(messages.write_id(each.id))
            self._answer(poll, reply)

    def _answer(self, poll: Poll, reply: pb.PollReply) -> None:
        del self._waiting[poll]
        poll.answer(reply)
