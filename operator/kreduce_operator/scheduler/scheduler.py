"""Who runs which task, and what follows when an attempt ends or a worker goes silent."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from kreduce.model.given_tables import given_paths
from kreduce.model.rate import parse_rate
from kreduce.model.reasons import FATAL, Reason
from kreduce.model.shape_counters import OTHER_COLUMNS, columns_differ
from kreduce.model.spec import MAX_TASKS, Spec
from kreduce.model.stages import CLEAN, PLAN, Node, StageKind
from kreduce.model.warnings import MOST_WARNINGS
from kreduce_operator.scheduler.adoption import ADOPTION_SECONDS, Adoption
from kreduce_operator.scheduler.attempt import (
    Account,
    Attempt,
    AttemptId,
    Ending,
    Failure,
    Outcome,
    Reuse,
    Success,
)
from kreduce_operator.scheduler.checkpoint import FORMAT, Checkpoint, SavedStage, Verdict
from kreduce_operator.scheduler.history import History
from kreduce_operator.scheduler.outage import Outage
from kreduce_operator.scheduler.placement import Placement, placement_of
from kreduce_operator.scheduler.problems import counter_problem, describe
from kreduce_operator.scheduler.roster import LEASE_SECONDS, Roster, back_off
from kreduce_operator.scheduler.stage import Stage
from kreduce_operator.scheduler.time_limits import Situation, TimeLimits

SHUN_SECONDS = 30.0  # how long a failed task waits for a worker that has not failed it
SUSPECT_AFTER_DISRUPTIONS = 3
WIND_DOWN_SECONDS = 30.0  # for the calls under way, when a job with a cache is about to fail
MAX_BATCH = 32
PLENTY = 100  # idle tasks
MAX_LOSSES = 4  # of one task's file

_BEFORE_THE_COMMIT_BEGINS = {*FATAL, Reason.JOB_ERROR, Reason.FILE_LOST}
_NO_LARGER_POD = "; maxMemory (--max-memory) allows no larger pod"
_HOW_TO_FINISH = "; if the commit had begun, its parts are kept, and `kreduce commit` finishes it"


class Failing(NamedTuple):
    """A job's failure that waits for slow tasks to stop, so that the cache has their calls."""

    reason: str
    message: str
    deadline: float


class Scheduler:
    def __init__(self, spec: Spec, checkpoint: Checkpoint | None, now: float) -> None:
        checkpoint = checkpoint or Checkpoint(format=FORMAT, epoch=0)
        self.spec = spec
        self.epoch, self.began = checkpoint.epoch + 1, now
        self.history = History(checkpoint, hold_until=now + ADOPTION_SECONDS)
        self.verdict = checkpoint.verdict
        self.cleaned = checkpoint.cleaned
        self.warnings = dict(checkpoint.warnings)
        self.committing = checkpoint.committing  # whether a worker has been given the commit
        self.outage: Outage | None = None  # until a task succeeds
        self.failing: Failing | None = None
        self.roster = Roster()
        self.endings: list[Ending] = []  # for the caller to take
        self.version = 1  # counts changes that are worth saving
        self.gate = 1  # no task is handed out until this version has been saved
        self.openings = 0  # counts the events after which a waiting worker may get a task
        self._saved_version = 0
        self._clean = Stage(Node(CLEAN), SavedStage())
        self._limits = TimeLimits(now)
        self._losses: Counter[tuple[str, int]] = Counter()  # of each task's file
        self._wrote_files = self.is_planned or any(saved.running for saved in checkpoint.stages)
        self._adoption = Adoption(self.stage, self.epoch)
        self._stragglers: list[Attempt] = []
        self._placement = placement_of(self.stage, self.history.graph, spec)

    @property
    def stage(self) -> Stage:
        """The only stage that has attempts."""
        return self._clean if self.verdict else self.history.current

    @property
    def placement(self) -> Placement:
        if self._placement.stage is not self.stage:
            self._placement = placement_of(self.stage, self.history.graph, self.spec)
        return self._placement

    @property
    def is_planned(self) -> bool:
        return len(self.history.graph.nodes) > 1

    @property
    def suspended(self) -> bool:
        return self.spec.suspend and not self.verdict and not self.committing

    @property
    def rate(self) -> float:
        """The calls a second that the present stage may make, or 0 for any number."""
        return parse_rate(rate) if (rate := self.placement.rate) else 0.0

    @property
    def most_pieces(self) -> int:
        """For one task's rest. It leaves room for those of the others."""
        stage = self.stage
        maps = (stage.node.kind is StageKind.MAP or stage.node.fused) and not stage.round
        # A task may add one piece for each fused step.
        room = max(0, MAX_TASKS - stage.total - len(stage.node.fused)) if maps else 0
        return max(min(room, 2), room // (2 * (min(stage.idle, stage.lineage.planned) + 1)))

    @property
    def must_save(self) -> bool:
        return self._saved_version < self.gate

    @property
    def finished(self) -> bool:
        return self.cleaned and not self.must_save

    def has_work(self, now: float) -> bool:
        """Whether `assign` may have a task for some worker."""
        held = self.must_save or self.suspended or self.cleaned or self.failing
        return not held and (self.stage.has_due_task(now) or bool(self._stragglers))

    # Saving

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(
            format=FORMAT,
            epoch=self.epoch,
            generation=self.history.generation,
            graph=self.history.graph,
            stages=[stage.save() for stage in self.history.stages.values()],
            loops=dict(self.history.loops),
            deleting=list(self.history.deleting),
            verdict=self.verdict,
            cleaned=self.cleaned,
            committing=self.committing,
            warnings=dict(self.warnings),
        )

    def saved(self, version: int) -> None:
        self.openings += self.must_save
        self._saved_version = max(self._saved_version, version)

    def _save_first(self) -> None:
        self.version += 1
        self.gate = self.version

    # What the owner of the job does

    def configure(self, spec: Spec, now: float) -> None:
        if spec != self.spec:
            self.spec = spec
            self._placement = placement_of(self.stage, self.history.graph, spec)
            self.version += 1
            self.openings += 1
        if self.suspended:
            self._cancel_all(now)

    def check_time(self, situation: Situation, now: float) -> None:
        if passed := self._limits.check(self.spec, situation, now):
            self.abort(*passed, now)

    def abort(self, reason: str, message: str, now: float) -> None:
        """Fails the job. Impatience does not stop a commit, which would leave half an output."""
        impatient = reason in (Reason.DEADLINE_EXCEEDED, Reason.INTERRUPTED)
        if not self.verdict and not (self.committing and impatient):
            if self.committing and reason not in _BEFORE_THE_COMMIT_BEGINS:
                message += _HOW_TO_FINISH
            self._conclude(Verdict(False, reason, message), now)

    # What workers do

    def assign(self, worker: str, now: float) -> Attempt | None:
        if not (self.has_work(now) and self.placement.admits(worker, self.roster)):
            return None
        stage, shape = self.stage, self.roster.shape_of(worker)
        if stage.node.commits and not self.committing:
            self.committing = True
            self._save_first()  # so that the next coordinator, too, lets it finish
            return None
        busy = stage.attempts_of(worker) if stage.suspects else []
        if any(attempt.alone for attempt in busy):
            return None

        def suits(task: int, waited: float) -> bool:
            if shape and shape.doublings != stage.doublings.get(task, 0):
                return False
            failed_on = stage.failed_on.get(task, set())
            shuns = worker in failed_on and self.roster.has_other_than(failed_on, shape)
            return not (busy and task in stage.suspects) and not (shuns and waited < SHUN_SECONDS)

        idle = stage.take_retry(now, suits)
        if idle is None and shape and shape.doublings:
            return None  # it is only for the tasks that need it
        if idle is None and not self.roster.rests(worker, now):
            idle = stage.take_fresh()
        task = self._take_straggler(worker) if idle is None else idle
        if task is None:
            return None
        attempt = Attempt(stage.new_id(task, self.epoch), worker, now, now, now)
        attempt.backup, attempt.alone = idle is None, task in stage.suspects
        for rival in stage.running.get(task, {}).values():
            attempt.stuck_at = rival.account.records
        self._start(attempt)
        self.roster.hear(worker, now)
        return attempt

    def assign_more(self, worker: str, count: int, now: float) -> list[Attempt]:
        """For a worker whose tasks are very short, while there are plenty left for the others."""
        if self.stage.idle < PLENTY or self.stage.suspects or self.stage.lineage.pieces:
            return []
        attempts = (self.assign(worker, now) for _ in range(min(count, MAX_BATCH - 1)))
        return [attempt for attempt in attempts if attempt]

    def heartbeat(
        self, worker: str, running: Mapping[AttemptId, tuple[int, str]], now: float
    ) -> list[AttemptId]:
        """Takes each attempt's progress and place. Returns those that the worker should stop."""
        self.roster.hear(worker, now)
        unwanted = []
        for id, (progress, place) in running.items():
            if attempt := self._recognise(worker, id, now):
                if progress != attempt.progress:
                    attempt.progress, attempt.advanced = progress, now
                attempt.heard, attempt.place = now, place
            else:
                unwanted.append(id)
        return unwanted

    def report(self, worker: str, id: AttemptId, outcome: Outcome, now: float) -> None:
        """None hands the task back. Repeats, and reports of attempts given up, change nothing."""
        if attempt := self._recognise(worker, id, now):
            if isinstance(outcome, Success):
                self._succeed(attempt, outcome, now)
            elif outcome:
                self._fail(attempt, outcome, now)
            else:
                self._end(attempt, None, now)
            self._fail_once_wound_down(now)

    # What happens to workers

    def worker_ended(self, worker: str, why: Failure, now: float) -> None:
        """With any reason but WorkerLost it died by itself, and a task may be to blame."""
        stage = self.stage
        attempts = stage.attempts_of(worker)
        for attempt in attempts:
            if not self.stage.find(attempt.id):
                continue  # an earlier one ended the job
            task, failure = attempt.id.task, replace(why, place=why.place or attempt.place)
            died = why.reason != Reason.WORKER_LOST
            if died and (attempt.alone or (len(attempts) == 1 and self._may_grow(attempt, why))):
                self._fail(attempt, failure, now)
                continue
            stage.disruptions[task] += 1
            if died or stage.disruptions[task] >= SUSPECT_AFTER_DISRUPTIONS:
                stage.suspects.add(task)
            self._end(attempt, failure, now)
        self.roster.remove(worker)

    def tick(self, now: float) -> list[str]:
        """Lets leases and timeouts run out. Returns the workers that have just gone silent."""
        self._adoption.tick(now)
        silence = Failure(Reason.WORKER_LOST, f"no heartbeat for {LEASE_SECONDS:.0f} s")
        silent = self.roster.silent(now)
        for worker in silent:
            self.worker_ended(worker, silence, now)
        timeout = self.spec.task_timeout_seconds
        for attempt in self.stage.attempts():
            if not self.stage.find(attempt.id):
                continue  # an earlier one ended the job
            if now - attempt.heard > LEASE_SECONDS:
                self._end(attempt, silence, now)
            elif timeout and attempt.heard - attempt.advanced > timeout:
                message = f"no progress for {timeout} s (taskTimeoutSeconds)"
                self._fail(attempt, Failure(Reason.TASK_TIMEOUT, message, attempt.place), now)
        for attempt in self.stage.overtaken():
            self._end(attempt, None, now)
        self._fail_once_wound_down(now)
        backups = self.spec.backup_tasks and self.stage.node.moves_data and not self.rate
        self._stragglers = self.stage.stragglers(now) if backups else []
        return silent

    # The life of an attempt

    def _take_straggler(self, worker: str) -> int | None:
        for attempt in self._stragglers:
            if attempt.worker != worker and self.stage.find(attempt.id):
                self._stragglers.remove(attempt)
                return attempt.id.task
        return None

    def _start(self, attempt: Attempt) -> None:
        self.stage.start(attempt)
        self._wrote_files = True
        self.version += 1

    def _recognise(self, worker: str, id: AttemptId, now: float) -> Attempt | None:
        """Finds the attempt, or adopts it if an earlier coordinator gave it the same input."""
        stage = self.stage
        if attempt := stage.find(id):
            return attempt if attempt.worker == worker else None
        if self.suspended or self.cleaned or not self._adoption.adopt(id, stage):
            return None
        attempt = Attempt(id, worker, now, now, now, adopted=True)
        self._start(attempt)
        return attempt

    def _end(self, attempt: Attempt, outcome: Outcome, now: float, delay: float = 0.0) -> None:
        self.stage.stop(attempt, not_before=now + delay)
        self.endings.append(Ending(attempt, now, outcome, self.stage.node))
        self.openings += not isinstance(outcome, Success)
        self.version += 1

    def _cancel_all(self, now: float) -> None:
        for attempt in self.stage.attempts():
            self._end(attempt, None, now)

    def _succeed(self, attempt: Attempt, success: Success, now: float) -> None:
        stage = self.stage
        if success.pieces and (stage.total + success.pieces > MAX_TASKS or not self.most_pieces):
            self._end(attempt, None, now)  # others were quicker: the next attempt is told so
            return
        if self.history.graph.fallback and (
            success.why_unfuse or columns_differ(chain(stage.counters, success.counters))
        ):
            self._unfuse(success.why_unfuse or OTHER_COLUMNS, now)
            return
        stage.win(attempt, success, now)
        self.roster.succeeded(attempt.worker)
        self.outage = None
        for kind, line in success.warnings.items():
            if len(self.warnings) < MOST_WARNINGS:
                self.warnings.setdefault(kind, line)
        for rival in list(stage.running[attempt.id.task].values()):
            self._end(rival, success if rival is attempt else None, now)
        if success.counters and (problem := counter_problem(self.history.counters())):
            stage.forget([attempt.id.task])
            self.abort(Reason.LIMIT_EXCEEDED, problem, now)
        elif stage.complete:
            self._leave(stage, success, now)
        elif success.pieces:
            self._save_first()  # or the next coordinator could give their numbers to other pieces
            if success.failure:
                piece = stage.lineage.pieces[attempt.id.task][success.failed_piece]
                self._retry_call(piece, attempt, success.failure, now)

    def _unfuse(self, why: str, now: float) -> None:
        step = self.stage.node.step
        self.warnings["unfused"] = (
            f"step {step} and those after it began again, each in a stage of its own, since {why}:"
            f" to start them so, give step {step} `workers`"
        )
        self._cancel_all(now)
        self.history.fall_back()
        self._save_first()

    def _retry_call(self, piece: int, attempt: Attempt, failure: Failure, now: float) -> None:
        """A task has kept what it did before a call failed. That call is a task of its own now."""
        self.stage.retry_later(piece, 1, now + back_off(1))
        failed = replace(
            attempt, id=attempt.id._replace(task=piece), started=now, account=Account()
        )
        self.endings.append(Ending(failed, now, failure, self.stage.node))
        if self.spec.max_attempts == 1:
            self._give_up(failure.reason, describe(failed.id, failure, 1), now)

    def _leave(self, stage: Stage, last: Success, now: float) -> None:
        history, lookup = self.history, stage.winners.get(0, "")
        if stage.name == PLAN and last.graph:
            history.begin(last.graph)
        if stage is self._clean:
            self.cleaned = True
        elif history.is_last_chance and not last.ends_loop:
            message = f"step {stage.node.step}: until is still false after {stage.round} rounds"
            self.abort(Reason.NOT_CONVERGED, f"{message} (at_most)", now)
        elif not history.advance(last.ends_loop):
            self._conclude(Verdict(True, "Completed"), now)
        elif stage.node.looks_up:
            self._reuse(last.reuse, lookup, now)
        self._save_first()

    def _reuse(self, reuse: Reuse, lookup: str, now: float) -> None:
        self.stage.take_from_cache(reuse, lookup)
        if problem := counter_problem(self.history.counters()):
            self.stage.take_from_cache(Reuse(), lookup)
            self.abort(Reason.LIMIT_EXCEEDED, problem, now)
        elif self.stage.complete:
            self._leave(self.stage, Success(), now)

    def _fail(self, attempt: Attempt, failure: Failure, now: float) -> None:
        stage, task = self.stage, attempt.id.task
        owner = self.history.named(failure.lost_stage)
        lost = [t for t, name in failure.lost.items() if owner and owner.winners.get(t) == name]
        if owner and lost and not self.verdict:
            self._end(attempt, failure, now)
            self._remake(owner, lost, failure, now)
            return
        shape = self.roster.shape_of(attempt.worker)
        if shape and self._may_grow(attempt, failure):
            stage.enlarge(task, shape.doublings + 1)
            self._end(attempt, failure, now)
            return
        stage.failed_on.setdefault(task, set()).add(attempt.worker)
        if failure.reason == Reason.STORAGE_AWAY and not self.verdict:
            self._wait_for_storage(attempt, failure, now)
            return
        self.roster.failed(attempt.worker, now)
        spare = attempt.backup and len(stage.running[task]) > 1
        for rival in stage.running[task].values() if spare else ():
            rival.gets_no_backup = True
        if not (spare or attempt.adopted):  # the last coordinator may have charged an adopted one
            stage.charged[task] += 1
        if failure.reason == Reason.OUT_OF_MEMORY:
            stage.suspects.add(task)
            if shape and shape.doublings:
                failure = replace(failure, message=failure.message + _NO_LARGER_POD)
        count = stage.charged[task]
        self._end(attempt, failure, now, delay=back_off(count))
        if failure.reason not in FATAL and count < self.spec.max_attempts:
            return
        if self.verdict:  # clean-up is given up; the next job sweeps what is left
            self._cancel_all(now)
            self.cleaned = True
            self._save_first()
        else:
            self._give_up(failure.reason, describe(attempt.id, failure, count), now)

    def _give_up(self, reason: str, message: str, now: float) -> None:
        self.failing = self.failing or Failing(reason, message, now + WIND_DOWN_SECONDS)
        self._fail_once_wound_down(now)

    def _fail_once_wound_down(self, now: float) -> None:
        if not self.failing:
            return
        (reason, message, deadline), stage = self.failing, self.stage
        slow = (each for each in stage.attempts() if each.is_slow or stage.lineage.pieces)
        if not (self.spec.cache and now < deadline and any(slow)):
            self.abort(reason, message, now)

    def _may_grow(self, attempt: Attempt, failure: Failure) -> bool:
        """Whether the task can be given more memory, in place of being charged."""
        shape = self.roster.shape_of(attempt.worker)
        can_grow = shape is not None and shape.can_grow and not self.verdict
        return can_grow and failure.reason == Reason.OUT_OF_MEMORY

    def _wait_for_storage(self, attempt: Attempt, failure: Failure, now: float) -> None:
        outage = self.outage = self.outage or Outage(now)
        outage.note(failure.message, now)
        self.roster.rest(attempt.worker, until=now + outage.pause)
        self._end(attempt, failure, now, delay=outage.pause)
        if outage.seconds >= (limit := self.spec.start_timeout_seconds):
            message = f"storage was away for {limit} s (startTimeoutSeconds): {failure.message}"
            self.abort(Reason.STORAGE_AWAY, message, now)

    def _remake(self, owner: Stage, tasks: list[int], failure: Failure, now: float) -> None:
        losses = [(owner.name, task) for task in tasks]
        self._losses.update(losses)
        if max(map(self._losses.__getitem__, losses)) >= MAX_LOSSES:
            why = f"it was lost {MAX_LOSSES} times: do all workers share the same storage?"
            self.abort(Reason.FILE_LOST, f"{failure.message}; {why}", now)
            return
        self._cancel_all(now)
        self.history.roll_back(owner, tasks)
        self.committing = False
        self._save_first()

    def _conclude(self, verdict: Verdict, now: float) -> None:
        self._cancel_all(now)
        self.verdict, self.failing = verdict, None
        self.cleaned = not (self._wrote_files or given_paths(self.spec))
        self._save_first()
