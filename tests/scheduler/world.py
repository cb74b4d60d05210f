"""A seeded world for the real scheduler, dispatcher and fence: workers, a network, storage and a
status, all unreliable.

Job code is random here: each attempt's file is unlike any other, and remembers what it read.
"""

import heapq
import itertools
import random
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from kreduce.model.ranges import group_ranges, to_ranges, ungroup_ranges
from kreduce.model.reasons import Reason
from kreduce.model.spec import InputSpec, OutputSpec, Spec
from kreduce.model.stages import FOUND_BY, split_run_name
from kreduce.protocol import coordinator_pb2 as pb
from kreduce.protocol import pack_counters
from kreduce_operator.controller import checkpoint_text
from kreduce_operator.controller.fence import Fence, Stamp
from kreduce_operator.coordinator.dispatch import Dispatcher, Poll
from kreduce_operator.coordinator.messages import read_id, write_id
from kreduce_operator.scheduler.attempt import AttemptId, Failure
from kreduce_operator.scheduler.checkpoint import Checkpoint
from kreduce_operator.scheduler.scheduler import Scheduler
from tests.scheduler.graphs import random_graph
from tests.scheduler.invariants import Invariants
from tests.scheduler.shapes import Shapes
from tests.scheduler.slow_steps import SlowSteps

LONGEST_JOB_SECONDS = 20_000
BEAT_SECONDS = 3


@dataclass(eq=False)
class Worker:
    name: str
    slots: list
    slowness: float
    shape: pb.Shape | None
    alive: bool = True
    cut_until: float = 0.0
    broken_until: float = 0.0
    last_beat: float = 0.0


@dataclass(eq=False)
class Slot:
    id: AttemptId | None = None
    report: pb.Report | None = None
    progress: int = 0
    hung: bool = False
    call: int = 0  # replies to earlier calls are ignored, as gRPC does


class Status(NamedTuple):
    stamp: Stamp
    checkpoint: Checkpoint | None


@dataclass(eq=False)
class Operator:
    dispatcher: Dispatcher
    fence: Fence
    seen: Status  # a write succeeds only if this is still the status
    polls: dict = field(default_factory=dict)
    saving: bool = False
    saved_version: int = 0

    @property
    def scheduler(self):
        return self.dispatcher.scheduler


class World:
    def __init__(self, seed, trace=None):
        self.random = rng = random.Random(seed)
        self.trace = trace
        self.now, self.events, self.order = 0.0, [], itertools.count()
        self.spec = Spec(
            app="any",
            input=InputSpec(paths=["in"]),
            output=OutputSpec(path="out"),
            max_attempts=rng.choice([1, 2, 4]),
            task_timeout_seconds=40,
        )
        self.graph = random_graph(rng)
        self.shapes = Shapes(self, seed)
        self.slow = SlowSteps(self, seed)
        self.unreliable = rng.choice([0, 0.03, 0.15])  # the share of messages and writes that fail
        self.buggy = rng.choice([0, 0, 0.02, 0.1])  # the share of attempts that fail by themselves
        self.files = {}  # attempt -> (the attempts that it was told of, its counters, those it saw)
        self.lost = set()
        self.missed = False  # whether a reader came upon a lost file
        self.storage_away_until = 0.0
        self.own_failures = Counter()
        self.status = Status(Stamp(0, None), None)
        self.check = Invariants(self)
        self.operators, self.workers = [], []
        self.names = (f"w{n}" for n in itertools.count())
        self.start_operator()
        for _ in range(rng.randint(1, 3)):
            self.start_worker(self.shapes.first)
        faults = [self.crash_operator] * 3 + [self.lose_file] * 3 + [self.start_twin]
        faults += [self.evict_worker, self.kill_worker, self.cut_worker, self.break_worker]
        faults += [self.suspend, self.storm, self.lose_old_files, self.take_storage_away]
        for _ in range(rng.randint(0, 8)):
            self.later(rng.uniform(0, 6 * len(self.graph.nodes)), rng.choice(faults))
        self.later(1, self.tick)

    def run(self):
        while not (self.status.checkpoint and self.status.checkpoint.cleaned):
            self.now, _, action, arguments = heapq.heappop(self.events)
            assert self.now < LONGEST_JOB_SECONDS, "the job ends"
            if self.trace:
                self.trace(f"{self.now:8.2f} {action.__name__} {arguments}")
            action(*arguments)
            for operator in self.operators:
                self.settle(operator)
        self.check.verdict(self.status.checkpoint)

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
        stamp = self.status.stamp
        saved = stamp.checkpoint and checkpoint_text.decode(stamp.checkpoint)
        scheduler = Scheduler(self.spec, saved, self.now)
        self.operators.append(Operator(Dispatcher(scheduler), Fence(stamp), self.status))
        self.check.resumption(scheduler, self.status.checkpoint)

    def tick(self):
        for operator in self.operators:
            operator.dispatcher.tick(self.now)
            for name in sorted(operator.dispatcher.silent):
                worker = next((w for w in self.workers if w.name == name), None)
                if worker and self.chance(0.4):  # or it lives on, as a zombie that comes back
                    self.replace(worker, Reason.WORKER_LOST, delay=self.random.uniform(0, 20))
            operator.dispatcher.silent.clear()
        self.shapes.staff()
        self.later(1, self.tick)

    def settle(self, operator):
        scheduler = operator.scheduler
        operator.dispatcher.offer(self.now)
        scheduler.endings.clear()
        self.check.state(scheduler)
        if not operator.saving and operator.saved_version < scheduler.version:
            operator.saving = True
            slow = self.random.uniform(0, 30) if self.chance(self.unreliable) else 0.05
            self.later(slow if scheduler.must_save else slow + 2, self.save, operator)

    def save(self, operator):
        scheduler = operator.scheduler
        self.later(0.05, self.write, operator, scheduler.checkpoint(), scheduler.version)

    def write(self, operator, checkpoint, version):
        operator.saving = False
        if operator not in self.operators or self.chance(self.unreliable):
            return
        if self.status is not operator.seen:  # a conflict, after which it reads the status again
            operator.seen = self.status
            if not operator.fence.holds(self.status.stamp):
                self.operators.remove(operator)
                if not (operator.fence.claimed and self.operators):
                    self.start_operator()
            return
        self.status = Status(
            Stamp(checkpoint.epoch, checkpoint_text.encode(checkpoint)), checkpoint
        )
        self.check.write(operator.scheduler, checkpoint)
        if not self.chance(self.unreliable):  # or the write landed, and nobody knows
            operator.seen, operator.saved_version = self.status, version
            operator.fence.claim(checkpoint.epoch)
            operator.scheduler.saved(version)

    def hear_poll(self, worker, slot, call, request):
        if not self.operators:
            return
        operator = self.random.choice(self.operators)

        def answer(reply):
            if reply.HasField("task"):
                self.check.assignment(operator.scheduler, reply.task, operator.seen.checkpoint)
                self.shapes.check_assignment(operator.scheduler, worker, read_id(reply.task.id))
                self.send(worker, self.begin, slot, call, reply.task)

        operator.dispatcher.withdraw(operator.polls.get(slot))
        operator.polls[slot] = Poll(request, answer)
        operator.dispatcher.poll(operator.polls[slot], self.now)

    def hear_heartbeat(self, worker, request, sent):
        if self.operators and not self.slow.is_overtaken(worker, sent):
            reply = self.random.choice(self.operators).dispatcher.heartbeat(request, self.now)
            self.slow.note_twins()
            if self.slow.has_rate:
                self.send(worker, self.slow.lease, sent, reply.rate_share)
            if reply.cancel:
                self.send(worker, self.cancel, list(map(read_id, reply.cancel)))

    def hear_death(self, name, reason):
        for operator in self.operators:
            for attempt in operator.scheduler.stage.attempts():
                if attempt.worker == name and attempt.alone and reason != Reason.WORKER_LOST:
                    self.own_failures[attempt.id[:2]] += 1
            operator.dispatcher.worker_ended(name, Failure(reason, "gone"), self.now)

    # Workers

    def start_worker(self, shape):
        slots = [Slot() for _ in range(self.random.randint(1, 2))]
        worker = Worker(next(self.names), slots, self.random.choice([1, 1, 1, 10]), shape)
        self.workers.append(worker)
        self.later(BEAT_SECONDS, self.beat, worker)
        for slot in slots:
            self.poll(worker, slot, slot.call)

    def poll(self, worker, slot, call):
        if worker.alive and slot.call == call:
            slot.call += 1
            request = pb.PollRequest(
                worker=worker.name, reports=filter(None, [slot.report]), shape=worker.shape
            )
            self.send(worker, self.hear_poll, slot, slot.call, request)
            self.later(8, self.poll, worker, slot, slot.call)

    def begin(self, worker, slot, call, task):
        if not (worker.alive and slot.call == call):
            return
        if self.chance(0.02):
            handed_back = pb.HeartbeatRequest(worker=worker.name, reports=[pb.Report(id=task.id)])
            self.send_heartbeat(worker, handed_back)
            self.poll(worker, slot, call)
            return
        slot.call += 1
        slot.id, slot.report, slot.hung = read_id(task.id), None, self.chance(self.buggy / 4)
        if slot.hung:
            self.own_failures[slot.id[:2]] += 1
        else:
            seconds = self.random.uniform(0.1, 3) * worker.slowness
            self.later(seconds, self.finish, worker, slot, task)

    def finish(self, worker, slot, task):
        if worker.alive and slot.id == read_id(task.id):
            slot.report = pb.Report(id=task.id, **self.outcome(worker, slot.id, task))
            self.poll(worker, slot, slot.call)

    def outcome(self, worker, id, task):
        inputs = frozenset(
            AttemptId(winners.stage, index, name)
            for winners in task.reads
            for index, name in ungroup_ranges(winners.tasks).items()
        )
        if self.storage_away_until > self.now:
            return {"failure": pb.Failure(reason=Reason.STORAGE_AWAY)}
        if missing := sorted(inputs & self.lost):
            self.missed = True
            lost = {each.task: each.name for each in missing if each.stage == missing[0].stage}
            winners = pb.Winners(stage=missing[0].stage, tasks=group_ranges(lost))
            return {"failure": pb.Failure(reason=Reason.FILE_LOST, message="gone", lost=winners)}
        if self.chance(self.buggy) or worker.broken_until > self.now:
            self.own_failures[id[:2]] += 1
            return {"failure": pb.Failure(reason=Reason.JOB_ERROR, message="a bug")}
        if self.shapes.outgrows(id, worker):
            self.own_failures[id[:2]] += not worker.shape.can_grow
            return {"failure": pb.Failure(reason=Reason.OUT_OF_MEMORY, message="killed")}
        works = id.stage.startswith(("map", "reduce")) and self.chance(0.8)
        counters = {"n": self.random.getrandbits(32)} if works else {}
        self.files[id] = inputs, counters, {name: c.ints["n"] for name, c in task.counters.items()}
        result = pb.Result(counters=pack_counters(counters))
        if id.stage.startswith("lookup-"):
            result.reuse.CopyFrom(self.look_up(id))
        self.slow.work(id, task, result)
        result.ends_loop = id.stage.startswith("until") and self.chance(0.5)
        result.graph = msgspec.json.encode(self.graph) if id.stage == "plan" else b""
        return {"result": result}

    def look_up(self, id):
        """The cache has some results, each made from what the lookup was told of."""
        stage = id.stage.removeprefix("lookup-")
        name, round = split_run_name(stage)
        tasks = range(self.check.nodes[name].tasks_in(round))
        share = self.random.choice([0, 0.5, 1])
        found = {task: self.random.getrandbits(32) for task in tasks if self.chance(share)}
        inputs, _, given = self.files[id]
        for task, n in found.items():
            self.files[AttemptId(stage, task, FOUND_BY + id.name)] = inputs | {id}, {"n": n}, given
        counters = pack_counters({"n": sum(found.values())})
        return pb.Reuse(tasks=to_ranges(found), counters=counters, spared=len(found))

    def beat(self, worker):
        if worker.alive:
            request = pb.HeartbeatRequest(worker=worker.name, shape=worker.shape)
            for slot in worker.slots:
                slot.progress += not slot.hung
                if slot.id:
                    request.running.add(id=write_id(slot.id), progress=slot.progress)
            self.send_heartbeat(worker, request)
            self.later(1.2 if self.slow.has_rate else BEAT_SECONDS, self.beat, worker)

    def send_heartbeat(self, worker, request):
        worker.last_beat, request.rate_share = self.now, self.slow.share_of(worker)
        self.send(worker, self.hear_heartbeat, request, self.now)

    def cancel(self, worker, unwanted):
        for slot in worker.slots:
            if slot.id in unwanted:
                was_working = not slot.report
                slot.id, slot.report, slot.hung = None, None, False
                if was_working:
                    self.poll(worker, slot, slot.call)

    def replace(self, worker, reason, delay=0.0):
        self.workers.remove(worker)
        self.later(delay, self.die, worker, reason)
        self.later(2, self.start_worker, worker.shape)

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
        """Mostly one that is about to be read."""
        stages = self.operators[0].scheduler.history.reads() if self.operators else []
        read = [
            AttemptId(stage.name, *each) for stage in stages[1:] for each in stage.winners.items()
        ]
        if files := read if read and self.chance(0.7) else list(self.files)[-6:]:
            self.lost.add(self.random.choice(files))

    def lose_old_files(self):
        self.lost.update(id for id in self.files if id.stage != "plan" and self.chance(0.3))

    def take_storage_away(self):
        self.storage_away_until = self.now + self.random.uniform(1, 90)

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
