"""The scheduler survives the simulator, and a scheduler with a bug does not."""

import pytest
from msgspec.structs import replace

from kreduce.model.reasons import Reason
from kreduce.model.stages import Need
from kreduce_operator.controller.fence import Fence
from kreduce_operator.coordinator import messages
from kreduce_operator.scheduler.attempt import Failure
from kreduce_operator.scheduler.history import History
from kreduce_operator.scheduler.placement import Placement
from kreduce_operator.scheduler.rate_leases import RateLeases
from kreduce_operator.scheduler.scheduler import Scheduler
from kreduce_operator.scheduler.stage import Stage
from tests.scheduler.simulate import simulate


def test_no_mix_of_faults_breaks_an_invariant():
    verdicts = [simulate(seed).verdict for seed in range(1000)]
    assert sum(verdict.succeeded for verdict in verdicts) > 700


def test_a_seed_replays_step_for_step():
    first, second = [], []
    simulate(7, first.append)
    simulate(7, second.append)
    assert len(first) > 20
    assert [line.split()[:2] for line in first] == [line.split()[:2] for line in second]


BUGS = []


def bug(owner, method, caught_by, first_seed=0):
    """The function stands in for the method, and gets the right one as its first argument.

    For a bug that few seeds show, the search begins at one that has.
    """
    return lambda wrong: BUGS.append(
        pytest.param(owner, method, wrong, caught_by, first_seed, id=wrong.__name__)
    )


@bug(Scheduler, "assign", "readers see only saved winners")
def readers_start_before_the_save(right, self, worker, now):
    if self.is_planned:
        self.saved(self.version)
    return right(self, worker, now)


@bug(Stage, "new_id", "name never repeats")
def a_restart_keeps_the_epoch(right, self, task, epoch):
    return right(self, task, 1)


@bug(Fence, "holds", "an epoch has one writer")
def an_operator_writes_over_its_successor(right, self, seen):
    return True


@bug(Scheduler, "_recognise", "from winners alone|tasks saw the final counters", first_seed=1880)
def an_attempt_from_before_a_rollback_is_adopted(right, self, worker, id, now):
    stage, generation = self.stage, self.stage.generation
    stage.generation = int(id.name.split("-")[1])
    attempt = right(self, worker, id, now)
    stage.generation = generation
    return attempt


@bug(Scheduler, "report", "one winner a task|counters are exact")
def a_late_report_wins_too(right, self, worker, id, outcome, now):
    stage = self.stage
    if id.stage == stage.name and id.task in stage.winners and hasattr(outcome, "counters"):
        stage.winners[id.task] = id.name
        self.version += 1
    right(self, worker, id, outcome, now)


@bug(Stage, "forget", "counters are exact")
def a_lost_winner_keeps_its_counters(right, self, tasks):
    counters = self.counters
    has_forgotten = right(self, tasks)
    self.counters = counters
    return has_forgotten


@bug(History, "_drop_readers", "from winners alone|only whole stages|does not run again")
def a_rollback_keeps_the_readers(right, self, changed):
    if changed not in self.stages or changed.node == 0:
        right(self, changed)


@bug(History, "_first_unavailable", "only unneeded files go|only whole stages")
def a_rollback_counts_on_deleted_files(right, self):
    return None


@bug(History, "_let_go", "only unneeded files go")
def files_go_that_another_branch_needs(right, self):
    right(self)
    read = self.reads()
    self.deleting = [stage.name for stage in self.stages.values() if stage not in read]


@bug(History, "_drop_readers", "tasks saw the final counters")
def a_rollback_keeps_what_only_saw_the_counters(right, self, changed):
    graph = self.graph
    nodes = [replace(n, reads=[e for e in n.reads if e.need > Need.COUNTERS]) for n in graph.nodes]
    self.graph = replace(graph, nodes=nodes)
    right(self, changed)
    self.graph = graph


@bug(Scheduler, "tick", "the job ends")
def a_lost_assignment_is_never_noticed(right, self, now):
    for attempt in self.stage.attempts():
        attempt.heard = attempt.advanced = now
    return right(self, now)


@bug(Scheduler, "worker_ended", "only a task's own failures count")
def an_eviction_is_charged(right, self, worker, why, now):
    for attempt in self.stage.attempts_of(worker):
        self.report(worker, attempt.id, why, now)
    right(self, worker, why, now)


@bug(Scheduler, "report", "only a task's own failures count")
def storage_that_is_away_is_charged(right, self, worker, id, outcome, now):
    away = isinstance(outcome, Failure) and outcome.reason == Reason.STORAGE_AWAY
    right(self, worker, id, Failure(Reason.STORAGE_ERROR, "") if away else outcome, now)


@bug(Placement, "admits", "a task runs on its step's shape|a step keeps to its workers")
def any_worker_is_admitted(right, self, worker, roster):
    return True


@bug(Stage, "enlarge", "a task gets more memory")
def a_task_that_was_killed_for_memory_gets_no_more(right, self, task, doublings):
    pass


@bug(messages, "add_piece", "each record is done once")
def all_pieces_get_the_same_records(right, task, stage):
    right(task, stage)
    task.piece = min(task.piece, 1)


@bug(RateLeases, "__init__", "the shares stay within the rate")
def a_restart_forgets_the_leases(right, self, not_before):
    right(self, 0)


@bug(RateLeases, "renew", "the shares stay within the rate")
def a_worker_gets_its_fair_share_at_once(right, self, worker, in_use, fair, rate, now):
    return fair


@pytest.mark.parametrize(("owner", "method", "wrong", "caught_by", "first_seed"), BUGS)
def test_the_simulator_catches_a_deliberate_bug(
    monkeypatch, owner, method, wrong, caught_by, first_seed
):
    right = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: wrong(right, *arguments))
    with pytest.raises(AssertionError, match=caught_by):
        all(map(simulate, range(first_seed, 20_000)))
