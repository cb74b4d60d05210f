"""A seeded world for the real scheduler: workers, a network, storage and a status, all unreliable.

Job code is random here: each attempt's file is unlike any other, and remembers what it read.
"""

import heapq
import itertools
import random
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from kreduce.ranges import ungroup_ranges
from kreduce.reasons import Reason
from kreduce.spec import Input, Output, Spec
from kreduce_operator.messages import stage_template
from kreduce_operator.scheduler.attempt import AttemptId, Failure, Success
from kreduce_operator.scheduler.checkpoint import Checkpoint
from kreduce_operator.scheduler.route import Route, Step
from kreduce_operator.scheduler.scheduler import Scheduler
from tests.scheduler.invariants import Invariants

LONGEST_JOB_SECONDS = 5000
BEAT_SECONDS = 3


@dataclass(eq=False)
class Worker:
    name: str
    slots: list
    slowness: float
    alive: bool = True
    cut_until: float = 0.0
    broken_until: float = 0.0


@dataclass(eq=False)
class Slot:
    id: AttemptId | None = None
    outcome: Success | Failure | None = None
    progress: int = 0
    hung: bool = False
    call: int = 0  # replies to earlier calls are ignored, as gRPC does


@dataclass(eq=False)
class Operator:
    scheduler: Scheduler
    last_seen: Checkpoint | None
    waiting: list = field(default_factory=list)
    saving: bool = False
    saved_version: int = 0
    inputs: tuple = (0, None)


class World:
    def __init__(self, seed, trace=None):
        self.random = rng = random.Random(seed)
        self.trace = trace
        self.now, self.events, self.order = 0.0, [], itertools.count()
        self.spec = Spec(
            app="any",
            input=Input(paths=["in"]),
            output=Output(path="out"),
            max_attempts=rng.choice([1, 2, 4]),
            task_timeout_seconds=40,
        )
        self.route = self.random_route()
        self.unreliable = rng.choice([0, 0.03, 0.15])  # the share of messages and writes that fail
        self.buggy = rng.choice([0, 0, 0.03, 0.2])  # the share of attempts that fail by themselves
        self.files = {}  # attempt -> (the attempts whose files it read, its counters)
        self.lost = set()
        self.missed = False  # whether a reader came upon a lost file
        self.own_failures = Counter()
        self.status = None
        self.check = Invariants(self)
        self.operators, self.workers = [], []
        self.names = (f"w{n}" for n in itertools.count())
        self.start_operator()
        for _ in range(rng.randint(1, 3)):
            self.start_worker()
        faults = [self.crash_operator] * 3 + [self.lose_file] * 3 + [self.start_twin]
        faults += [self.evict_worker, self.kill_worker, self.cut_worker, self.break_worker]
        faults += [self.suspend, self.storm]
        for _ in range(rng.randint(0, 8)):
            self.later(rng.uniform(0, 40), rng.choice(faults))
        self.later(1, self.tick)

    def random_route(self):
        rng, steps = self.random, []
        for last in [False] * rng.choice([0, 0, 0, 1, 2]) + [True]:
            partitions, rounds = rng.choice([0, 1, 2, 3]), 0 if last else rng.choice([0, 0, 3])
            samples, until = partitions > 1 and rng.random() < 0.2, rounds and rng.random() < 0.5
            steps.append(Step(partitions, samples, rounds, bool(until)))
        return Route(rng.randint(1, 5), tuple(steps))

    def run(self):
        while not (self.status and self.status.cleaned):
            self.now, _, action, arguments = heapq.heappop(self.events)
            assert self.now < LONGEST_JOB_SECONDS, "the job ends"
            if self.trace:
                self.trace(f"{self.now:8.2f} {action.__name__} {arguments}")
            action(*arguments)
            for operator in self.operators:
                self.settle(operator)
        self.check.verdict(self.status)

    def later(self, delay, action, *arguments):
        heapq.heappush(self.events, (self.now + delay, next(self.order), action, arguments))

    def chance(self, probability):
        return self.random.random() < probability

    def send(self, worker, action, *arguments):
        """Over a network that loses, repeats, delays and so reorders."""
        if worker.cut_until > self.now:
            return
        for _ in range(self.random.choice([0, 2]) if self.chance(self.unreliable) else 1):
            delay = self.random.uniform(0, 15) if self.chance(self.unreliable) else 0.01
            self.later(delay, action, worker, *arguments)

    # The operator

    def start_operator(self):
        saved = self.status and msgspec.json.decode(
            msgspec.json.encode(self.status), type=Checkpoint
        )
        self.operators.append(Operator(Scheduler(self.spec, saved, self.now), self.status))
        self.check.resumption(self.operators[-1].scheduler, self.status)

    def tick(self):
        for operator in self.operators:
            for name in operator.scheduler.tick(self.now):
                worker = next((w for w in self.workers if w.name == name), None)
                if worker and self.chance(0.4):  # or it lives on, as a zombie that comes back
                    self.replace(worker, Reason.WORKER_LOST, delay=self.random.uniform(0, 20))
        self.later(1, self.tick)

    def settle(self, operator):
        scheduler = operator.scheduler
        for waiter in list(operator.waiting) if scheduler.may_assign else ():
            worker, slot, call = waiter
            if attempt := scheduler.assign(worker.name, self.now):
                operator.waiting.remove(waiter)
                if operator.inputs[0] != scheduler.gate:
                    operator.inputs = scheduler.gate, self.inputs(scheduler)
                self.check.assignment(scheduler, attempt, operator.inputs[1], operator.last_seen)
                self.send(worker, self.begin, slot, call, attempt.id, operator.inputs[1])
        self.check.state(scheduler)
        if not operator.saving and operator.saved_version < scheduler.version:
            operator.saving = True
            slow = self.random.uniform(0, 30) if self.chance(self.unreliable) else 0.05
            self.later(slow if scheduler.must_save else slow + 2, self.save, operator)

    def inputs(self, scheduler):
        task = stage_template(scheduler)
        return frozenset(
            AttemptId(winners.stage, index, name)
            for winners in (task.plan, task.source, task.sample)
            for index, name in ungroup_ranges(winners.tasks).items()
        )

    def save(self, operator):
        scheduler = operator.scheduler
        self.later(0.05, self.write, operator, scheduler.checkpoint(), scheduler.version)

    def write(self, operator, checkpoint, version):
        operator.saving = False
        if operator not in self.operators or self.chance(self.unreliable):
            return
        if self.status is not operator.last_seen:
            self.operators.remove(operator)  # the fence: another has written since
            if not self.operators:
                self.start_operator()
            return
        self.status = operator.last_seen = checkpoint
        if not self.chance(self.unreliable):  # or the write landed, and nobody knows
            operator.saved_version = version
            operator.scheduler.saved(version)

    def hear_poll(self, worker, slot, call, id, outcome):
        if self.operators:
            operator = self.random.choice(self.operators)
            if outcome:
                operator.scheduler.report(worker.name, id, outcome, self.now)
            operator.waiting = [waiter for waiter in operator.waiting if waiter[1] is not slot]
            operator.waiting.append((worker, slot, call))

    def hear_hand_back(self, worker, id):
        if self.operators:
            self.random.choice(self.operators).scheduler.report(worker.name, id, None, self.now)

    def hear_heartbeat(self, worker, running):
        if self.operators:
            scheduler = self.random.choice(self.operators).scheduler
            if unwanted := scheduler.heartbeat(worker.name, running, self.now):
                self.send(worker, self.cancel, unwanted)

    def hear_death(self, name, reason):
        for operator in self.operators:
            for attempt in operator.scheduler.stage.attempts():
                if attempt.worker == name and attempt.alone and reason != Reason.WORKER_LOST:
                    self.own_failures[attempt.id[:2]] += 1
            operator.waiting = [waiter for waiter in operator.waiting if waiter[0].name != name]
            operator.scheduler.worker_ended(name, Failure(reason, "gone"), self.now)

    # Workers

    def start_worker(self):
        slots = [Slot() for _ in range(self.random.randint(1, 2))]
        worker = Worker(next(self.names), slots, self.random.choice([1, 1, 1, 10]))
        self.workers.append(worker)
        self.later(BEAT_SECONDS, self.beat, worker)
        for slot in slots:
            self.poll(worker, slot, slot.call)

    def poll(self, worker, slot, call):
        if worker.alive and slot.call == call:
            slot.call += 1
            self.send(worker, self.hear_poll, slot, slot.call, slot.id, slot.outcome)
            self.later(8, self.poll, worker, slot, slot.call)

    def begin(self, worker, slot, call, id, inputs):
        if worker.alive and slot.call == call and self.chance(0.02):
            self.send(worker, self.hear_hand_back, id)
            self.poll(worker, slot, call)
        elif worker.alive and slot.call == call:
            slot.call += 1
            slot.id, slot.outcome, slot.hung = id, None, self.chance(self.buggy / 4)
            if slot.hung:
                self.own_failures[id[:2]] += 1
            else:
                seconds = self.random.uniform(0.1, 3) * worker.slowness
                self.later(seconds, self.finish, worker, slot, id, inputs)

    def finish(self, worker, slot, id, inputs):
        if not worker.alive or slot.id != id:
            return
        if missing := sorted(inputs & self.lost):
            self.missed = True
            lost = {each.task: each.name for each in missing if each.stage == missing[0].stage}
            slot.outcome = Failure(Reason.FILE_LOST, "gone", lost_stage=missing[0].stage, lost=lost)
        elif self.chance(self.buggy) or worker.broken_until > self.now:
            self.own_failures[id[:2]] += 1
            slot.outcome = Failure(Reason.JOB_ERROR, "a bug")
        else:
            works = id.stage.startswith(("map", "reduce")) and self.chance(0.8)
            counters = {"n": self.random.getrandbits(32)} if works else {}
            self.files[id] = inputs, counters
            slot.outcome = Success(counters, route=self.route, converged=self.chance(0.6))
        self.poll(worker, slot, slot.call)

    def beat(self, worker):
        if worker.alive:
            for slot in worker.slots:
                slot.progress += not slot.hung
            running = {slot.id: (slot.progress, "") for slot in worker.slots if slot.id}
            self.send(worker, self.hear_heartbeat, running)
            self.later(BEAT_SECONDS, self.beat, worker)

    def cancel(self, worker, unwanted):
        for slot in worker.slots:
            if slot.id in unwanted:
                was_working = not slot.outcome
                slot.id, slot.outcome, slot.hung = None, None, False
                if was_working:
                    self.poll(worker, slot, slot.call)

    def replace(self, worker, reason, delay=0.0):
        self.workers.remove(worker)
        self.later(delay, self.die, worker, reason)
        self.later(2, self.start_worker)

    def die(self, worker, reason):
        worker.alive = False
        if self.chance(0.7):  # or its node is gone, and only silence tells
            self.later(0.5, self.hear_death, worker.name, reason)

    # Faults

    def crash_operator(self):
        if self.operators:
            self.operators.clear()
            self.later(self.random.uniform(0, 15), self.start_operator)

    def start_twin(self):
        if len(self.operators) == 1:
            self.start_operator()

    def evict_worker(self):
        if self.workers:
            self.replace(self.random.choice(self.workers), Reason.WORKER_LOST)

    def kill_worker(self):
        if self.workers:
            self.replace(self.random.choice(self.workers), Reason.OUT_OF_MEMORY)

    def cut_worker(self):
        if self.workers:
            self.random.choice(self.workers).cut_until = self.now + self.random.uniform(1, 30)

    def break_worker(self):
        if self.workers:
            self.random.choice(self.workers).broken_until = self.now + self.random.uniform(1, 30)

    def lose_file(self):
        if self.files:
            self.lost.add(self.random.choice(list(self.files)[-6:]))

    def storm(self):
        """A worker is cut off for so long that it misses a rollback and a restart."""
        if self.workers:
            seconds = self.random.uniform(15, 40)
            self.random.choice(self.workers).cut_until = self.now + seconds
            self.lose_file()
            self.later(seconds - self.random.uniform(0, 10), self.crash_operator)

    def suspend(self, wanted=True):
        self.spec = msgspec.structs.replace(self.spec, suspend=wanted)
        for operator in self.operators:
            operator.scheduler.configure(self.spec, self.now)
        if wanted:
            self.later(self.random.uniform(0, 15), self.suspend, False)
