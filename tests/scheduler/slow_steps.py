"""For a third of the simulated jobs: map tasks that hand their rest over, and steps with a rate."""

import random
from collections import Counter
from itertools import pairwise

from msgspec.structs import replace

from kreduce.model.lineage import Lineage
from kreduce.model.ranges import ungroup_ranges
from kreduce.model.rate import RATE_LEASE_SECONDS
from kreduce.model.reasons import Reason
from kreduce.model.spec import StepSpec
from kreduce.protocol import coordinator_pb2 as pb
from kreduce_operator.scheduler.attempt import AttemptId

RECORDS, RATE = range(6), 10  # of each planned task; calls a second


class SlowSteps:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(f"slow {seed}")
        self.is_slow = self.random.random() < 1 / 3
        self.done, self.pieces = {}, {}  # of each attempt: its own records, and those of each piece
        self.failed_calls = Counter()  # of each stage
        self.shares, self.beats = {}, {}  # of each worker: its share and its end; its last beat
        self.twins_until = 0.0
        self.has_rate = self.is_slow and self.random.random() < 0.5
        if self.has_rate:
            own = {each.name: world.spec.steps.get(each.name) for each in world.graph.steps}
            steps = {name: replace(s or StepSpec(), rate=f"{RATE}/s") for name, s in own.items()}
            world.spec = replace(world.spec, steps=steps)
        if self.is_slow and self.random.random() < 0.5:
            world.spec = replace(world.spec, cache="cache")

    def work(self, id, task, result):
        """Does some of the task's records, and cuts the others as no other attempt would."""
        rng, records = self.random, RECORDS
        if task.piece:
            [(parent, name)] = ungroup_ranges(task.reads[-1].tasks).items()
            pieces = self.pieces[AttemptId(id.stage, parent, name)]
            assert task.piece <= len(pieces), "each record is done once"
            records = pieces[task.piece - 1]
        cuts = []
        if self.is_slow and task.most_pieces and len(records) > 1 and rng.random() < 0.4:
            count = min(len(records) - 1, task.most_pieces, rng.randint(1, 3))
            cuts = sorted(rng.sample(range(1, len(records)), count))
        self.done[id], *self.pieces[id] = (records[a:b] for a, b in pairwise([0, *cuts, None]))
        result.pieces = len(cuts)
        if cuts and self.world.chance(self.world.buggy):
            result.failure.CopyFrom(pb.Failure(reason=Reason.JOB_ERROR, message="a bad call"))
            self.failed_calls[id.stage] = 1

    def check_reads(self, task):
        for winners in task.reads[: -1 if task.piece else None]:
            names = ungroup_ranges(winners.tasks)
            lineage = Lineage(winners.total, [(h.task, h.pieces) for h in winners.handovers])
            assert len(names) == lineage.total, "readers see only whole stages"
            for planned in range(winners.total if self.is_slow else 0):
                ids = (AttemptId(winners.stage, n, names[n]) for n in lineage.in_order([planned]))
                records = [each for id in ids for each in self.done.get(id, RECORDS)]
                assert records == list(RECORDS), "each record is done once"

    def share_of(self, worker):
        return self.shares.get(worker, (0.0, 0.0))[0]

    def is_overtaken(self, worker, sent):
        """A worker's heartbeats share one connection, so none arrives after a later one."""
        is_overtaken = self.has_rate and sent <= self.beats.get(worker, -1)
        self.beats[worker] = max(sent, self.beats.get(worker, -1))
        return is_overtaken

    def note_twins(self):
        """Two operators know nothing of each other's leases."""
        if len(self.world.operators) > 1:
            self.twins_until = self.world.now + RATE_LEASE_SECONDS + 1

    def lease(self, worker, sent, share):
        now = self.world.now
        if sent == worker.last_beat:  # or its call has timed out
            self.shares[worker] = share, sent + RATE_LEASE_SECONDS
        total = sum(own for each, (own, ends) in self.shares.items() if each.alive and now < ends)
        assert total <= RATE + 1e-9 or now < self.twins_until, "the shares stay within the rate"
