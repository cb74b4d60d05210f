"""For a third of the simulated jobs: steps with workers of their own, tasks that need more memory,
and a platform that starts and stops workers as the job demands."""

import random
from collections import defaultdict

from msgspec.structs import replace

from kreduce.model.reasons import Reason
from kreduce.model.shapes import Shape
from kreduce.model.spec import StepSpec
from kreduce.protocol import coordinator_pb2 as pb
from kreduce_operator.scheduler.demand import Demand

MOST_DOUBLINGS = 2


class Shapes:
    def __init__(self, world, seed):
        self.world, rng = world, random.Random(f"shapes {seed}")
        self.first = pb.Shape(can_grow=True) if seed % 3 == 0 else None
        self.demands = defaultdict(Demand)
        self.needs = defaultdict(lambda: rng.choices(range(4), [90, 6, 3, 0.3])[0])  # doublings
        self.killed = defaultdict(int)  # how often a task has outgrown a worker that can grow
        steps = {
            step.name: StepSpec(processes=rng.choice([None, 2]), workers=rng.choice([None, 1, 2]))
            for step in world.graph.steps
        }
        world.spec = replace(world.spec, steps=steps if self.first else {})

    def outgrows(self, id, worker):
        if not worker.shape or id.stage == "clean":
            return False
        outgrows = self.needs[id[:2]] > worker.shape.doublings
        self.killed[id[:2]] += outgrows and worker.shape.can_grow
        assert self.killed[id[:2]] < 50, "a task gets more memory"
        return outgrows

    def staff(self):
        world = self.world
        if not (self.first and world.operators):
            return
        scheduler = world.operators[-1].scheduler
        staffing = self.demands[scheduler].staffing(scheduler, world.now)
        assert sum(staffing.wanted.values()) <= staffing.most, "a job keeps to its workers"
        missing = dict(staffing.wanted)
        for worker in list(world.workers):
            shape = Shape(worker.shape.step, worker.shape.doublings)
            missing[shape] = missing.get(shape, 0) - 1
            if shape not in staffing.kept and worker.name not in scheduler.stage.busy_workers:
                world.workers.remove(worker)
                world.die(worker, Reason.WORKER_LOST)
        for shape in (shape for shape, count in missing.items() if count > 0):
            can_grow = shape.doublings < MOST_DOUBLINGS
            world.start_worker(pb.Shape(**shape._asdict(), can_grow=can_grow))

    def check_assignment(self, scheduler, worker, id):
        if not worker.shape:
            return
        stage = scheduler.stage
        settings = self.world.spec.steps.get(stage.node.step, StepSpec())
        own = stage.node.step if settings.processes else ""
        is_lookup = id.stage.startswith("lookup-")
        allowed = {own, ""} if is_lookup else {own}
        assert worker.shape.step in allowed, "a task runs on its step's shape"
        assert worker.shape.doublings == stage.doublings.get(id.task, 0), "a task gets more memory"
        if settings.workers and not is_lookup:
            attempts = stage.attempts()  # those of an earlier coordinator are not this one's doing
            busy = {each.worker for each in attempts if not each.adopted}
            is_within = len(busy) <= settings.workers or any(each.adopted for each in attempts)
            assert is_within, "a step keeps to its workers"
