"""What must hold after every step of a simulated job, judged from what the workers really did."""

import re

from kreduce.model.ranges import ungroup_ranges
from kreduce.model.reasons import Reason
from kreduce.model.stages import Need, Round, run_name, split_run_name
from kreduce_operator.coordinator.messages import read_id
from kreduce_operator.scheduler.attempt import AttemptId


def saved_winners(checkpoint):
    return {
        run_name(checkpoint.graph.nodes[saved.node].name, saved.round): ungroup_ranges(
            saved.winners
        )
        for saved in (checkpoint.stages if checkpoint else ())
    }


class Invariants:
    def __init__(self, world):
        self.world = world
        self.nodes = {node.name: node for node in world.graph.nodes}
        self.handed_out = set()
        self.known = {}  # scheduler -> (version, generation, its winners at the last step)
        self.deleted = set()  # the winners whose files some task was told to delete
        self.saved_ever = {}  # stage -> its latest saved winners, also once the status forgets them
        self.writer = None, 0

    def resumption(self, scheduler, saved):
        kept = {stage.name: stage.winners for stage in scheduler.history.stages.values()}
        assert saved_winners(saved).items() <= kept.items(), "saved winners survive a restart"

    def write(self, scheduler, checkpoint):
        is_newer = checkpoint.epoch > self.writer[1]
        assert scheduler is self.writer[0] or is_newer, "an epoch has one writer"
        self.writer = scheduler, checkpoint.epoch
        self.saved_ever |= {name: w for name, w in saved_winners(checkpoint).items() if w}

    def assignment(self, scheduler, task, last_saved):
        id, stage = read_id(task.id), scheduler.stage
        assert id not in self.handed_out, "an attempt's name never repeats"
        self.handed_out.add(id)
        assert id.task not in stage.winners, "a completed task does not run again"
        assert not (stage.find(id).backup and id.stage == "commit"), "commit gets no backup"
        assert not scheduler.spec.suspend or id.stage in ("commit", "clean"), "suspend stops work"
        saved, reads = saved_winners(last_saved), {w.stage: w for w in task.reads}
        if task.piece:
            parent = ungroup_ranges(reads.pop(id.stage).tasks)
            assert parent.items() <= saved.get(id.stage, {}).items(), "a piece's parent is saved"
        for name, winners in reads.items():
            assert ungroup_ranges(winners.tasks) == saved.get(name), (
                "readers see only saved winners"
            )
        self.world.slow.check_reads(task)
        if scheduler is not self.writer[0] or id.stage in ("plan", "clean"):
            return
        for name in task.delete:
            self.deleted |= {
                AttemptId(name, *each) for each in self.saved_ever.get(name, {}).items()
            }
        for name in self._files_needed(id.stage, reads):
            files = {AttemptId(name, *each) for each in saved[name].items()}
            assert self.deleted.isdisjoint(files), "only unneeded files go"

    def _files_needed(self, stage, reads):
        base, round = split_run_name(stage)
        for edge in self.nodes[base].reads:
            absent = (
                round > 1
                if edge.round is Round.ENTRY
                else edge.round is Round.PREVIOUS and round == 1
            )
            if edge.need is Need.FILES and not absent:
                source = self.world.graph.nodes[edge.stage].name
                names = [name for name in reads if split_run_name(name)[0] == source]
                assert len(names) == 1, "a task is told of all that it reads"
                yield from names

    def state(self, scheduler):
        history, before = scheduler.history, self.known.get(scheduler)
        if before and before[0] == scheduler.version:
            return
        winners = {s.name: s.winners for s in history.stages.values() if not s.retired}
        if before and before[1:] == (history.generation, winners):
            return
        copies = {name: dict(each) for name, each in winners.items()}
        self.known[scheduler] = scheduler.version, history.generation, copies
        if before and before[1] == history.generation:
            for name, earlier in before[2].items():
                assert earlier.items() <= winners.get(name, earlier).items(), "one winner a task"
        self._winners_agree(history, winners)

    def _winners_agree(self, history, winners):
        """Whatever a winner was made from, however long ago, is a winner and is counted once."""
        files = self.world.files
        found = {(name, task): each for name in winners for task, each in winners[name].items()}
        queue = [AttemptId(*task, attempt) for task, attempt in found.items()]
        counted, seen = {}, []
        while queue:
            id = queue.pop()
            assert id in files, "a winner wrote its file"
            inputs, counters, given = files[id]
            counted[id.stage] = counted.get(id.stage, 0) + counters.get("n", 0)
            seen.append((id.stage, given))
            for source in inputs:
                if source[:2] not in found:
                    assert source.stage not in winners, "results come from winners alone"
                    found[source[:2]] = source.name
                    queue.append(source)
                assert found[source[:2]] == source.name, "results come from winners alone"
        for stage in history.stages.values():
            # A stage whose files nobody reads, in a loop or behind a tag, leaves no trail here.
            assert stage.counters.get("n", 0) == counted.get(stage.name, 0) or (
                stage.retired and stage.name not in counted
            ), "counters are exact"
        if history.current.name == "commit":
            assert history.counters().get("n", 0) == sum(counted.values()), "counters are exact"
        for stage, given in seen:
            earlier = {
                self.world.graph.nodes[e.stage].name
                for e in self.nodes[split_run_name(stage)[0]].reads
            }
            for name in (name for name in given if split_run_name(name)[0] in earlier):
                assert given[name] == counted.get(name, given[name]), "tasks saw the final counters"

    def verdict(self, checkpoint):
        world, verdict = self.world, checkpoint.verdict
        if verdict.succeeded:
            assert saved_winners(checkpoint).get("commit"), "success follows a commit"
        elif verdict.reason == Reason.FILE_LOST:
            assert world.missed, "a job fails only for a cause"
        elif verdict.reason == Reason.NOT_CONVERGED:
            assert any(loop.until for loop in world.graph.loops), "a job fails only for a cause"
        else:
            stage, task = re.search(r"\((\S+) task (\d+),", verdict.message).groups()
            own = world.own_failures[stage, int(task)] + world.slow.failed_calls[stage]
            assert own >= world.spec.max_attempts, "only a task's own failures count"
