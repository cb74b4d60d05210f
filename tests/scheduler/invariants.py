"""What must hold after every step of a simulated job, judged from what the workers really did."""

import re

from kreduce.ranges import ungroup_ranges
from kreduce.reasons import Reason
from kreduce_operator.scheduler.attempt import AttemptId


class Invariants:
    def __init__(self, world):
        self.world = world
        self.handed_out = set()
        self.known = {}  # scheduler -> (generation, its winners at the last step)

    def resumption(self, scheduler, saved):
        if saved:
            kept = {stage.name: stage.winners for stage in scheduler.pipeline.stages}
            wanted = {stage.position.name: ungroup_ranges(stage.winners) for stage in saved.stages}
            assert kept == wanted, "saved winners survive a restart"

    def assignment(self, scheduler, attempt, inputs, last_saved):
        id, stage = attempt.id, scheduler.stage
        assert id not in self.handed_out, "an attempt's name never repeats"
        self.handed_out.add(id)
        saved = {
            (saved_stage.position.name, *winner)
            for saved_stage in (last_saved.stages if last_saved else ())
            for winner in ungroup_ranges(saved_stage.winners).items()
        }
        assert inputs <= saved, "readers see only saved winners"
        needed = {name for name, _, _ in saved}
        assert needed.isdisjoint(scheduler.pipeline.past.last_stages), "only unneeded files go"
        assert id.task not in stage.winners, "a completed task does not run again"
        assert not (attempt.backup and id.stage == "commit"), "commit gets no backup"
        assert not scheduler.spec.suspend or id.stage in ("commit", "clean"), "suspend stops work"

    def state(self, scheduler):
        pipeline = scheduler.pipeline
        winners = {s.name: s.winners for s in pipeline.stages}
        now = pipeline.generation, winners, pipeline.stages[-1].counters
        before = self.known.get(scheduler)
        if before == now:
            return
        self.known[scheduler] = now[0], {name: dict(w) for name, w in winners.items()}, dict(now[2])
        if before and before[0] == pipeline.generation:
            for name, earlier in before[1].items():
                assert earlier.items() <= winners.get(name, earlier).items(), "one winner a task"
        self._winners_agree(pipeline, winners)

    def _winners_agree(self, pipeline, winners):
        """Whatever a winner was made from, however long ago, is a winner and is counted once."""
        files = self.world.files
        found = {
            (name, task): attempt for name in winners for task, attempt in winners[name].items()
        }
        queue = [AttemptId(*task, attempt) for task, attempt in found.items()]
        total = 0
        while queue:
            id = queue.pop()
            assert id in files, "a winner wrote its file"
            inputs, counters = files[id]
            total += counters.get("n", 0)
            for source in inputs:
                if source[:2] not in found:
                    assert source.stage not in winners, "results come from winners alone"
                    found[source[:2]] = source.name
                    queue.append(source)
                assert found[source[:2]] == source.name, "results come from winners alone"
        assert pipeline.counters().get("n", 0) == total, "counters are exact"

    def verdict(self, checkpoint):
        world, verdict = self.world, checkpoint.verdict
        if verdict.succeeded:
            assert checkpoint.stages[-1].position.name == "commit", "success follows a commit"
        elif verdict.reason == Reason.FILE_LOST:
            assert world.missed, "a job fails only for a cause"
        elif verdict.reason == Reason.NOT_CONVERGED:
            assert any(step.until for step in world.route.steps), "a job fails only for a cause"
        else:
            stage, task = re.search(r"\((\S+) task (\d+),", verdict.message).groups()
            own = world.own_failures[stage, int(task)]
            assert own >= world.spec.max_attempts, "only a task's own failures count"
