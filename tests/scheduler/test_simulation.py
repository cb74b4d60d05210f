"""The scheduler survives the simulator, and a scheduler with a bug does not."""

import inspect
import textwrap

import pytest

from kreduce_operator.scheduler.pipeline import Pipeline
from kreduce_operator.scheduler.scheduler import Scheduler
from kreduce_operator.scheduler.stage import Stage
from tests.scheduler.simulate import simulate


def test_no_mix_of_faults_breaks_an_invariant():
    verdicts = [simulate(seed).status.verdict for seed in range(1000)]
    assert sum(verdict.succeeded for verdict in verdicts) > 700


def test_a_seed_replays_step_for_step():
    first, second = [], []
    simulate(7, first.append)
    simulate(7, second.append)
    assert len(first) > 20
    assert [line.split()[:2] for line in first] == [line.split()[:2] for line in second]


BUGS = {
    "readers start before the save": (
        (
            Scheduler,
            "_save_first",
            "self.version += 1",
            "self._saved_version = self.version = self.version + 1",
        ),
        "readers see only saved winners",
    ),
    "a restart keeps the epoch": (
        (Scheduler, "__init__", "checkpoint.epoch + 1", "1"),
        "name never repeats",
    ),
    "an attempt from before a rollback is adopted": (
        (Scheduler, "_recognise", " and generation == stage.generation", ""),
        "results come from winners alone",
    ),
    "a completed task can be won again": (
        (Scheduler, "_recognise", " and id.task not in stage.winners", ""),
        "one winner a task|counters are exact",
    ),
    "a lost winner keeps its counters": (
        (Stage, "forget", "self._own.pop(task, None)", "pass"),
        "counters are exact",
    ),
    "a rollback keeps the later results": (
        (Pipeline, "roll_back", "del self.stages[self.stages.index(stage) + 1 :]", "pass"),
        "results come from winners alone|counters are exact",
    ),
    "a lost assignment is never noticed": (
        (Scheduler, "tick", "now - attempt.heard > LEASE_SECONDS", "False"),
        "the job ends",
    ),
    "an eviction is charged": (
        (Scheduler, "worker_ended", "died and attempt.alone", "True"),
        "only a task's own failures count",
    ),
}


@pytest.mark.parametrize(("edit", "invariant"), BUGS.values(), ids=BUGS)
def test_the_simulator_catches_a_deliberate_bug(monkeypatch, edit, invariant):
    owner, name, right, wrong = edit
    method = getattr(owner, name)
    source = textwrap.dedent(inspect.getsource(method))
    assert right in source
    scope = dict(method.__globals__)
    exec(source.replace(right, wrong), scope)
    monkeypatch.setattr(owner, name, scope[name])
    with pytest.raises(AssertionError, match=invariant):
        all(map(simulate, range(20_000)))
