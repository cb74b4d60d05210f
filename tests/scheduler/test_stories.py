"""The scheduler's rules, one short story each, in the order of the MapReduce paper's section 3."""

import random

import msgspec
import pytest

from kreduce.model.reasons import Reason
from kreduce.model.shapes import Shape, WorkerShape
from kreduce.model.spec import MAX_TASKS, InputSpec, OutputSpec, Spec
from kreduce.protocol import winning_files
from kreduce_operator.coordinator.messages import stage_template
from kreduce_operator.coordinator.progress import summarise
from kreduce_operator.scheduler.attempt import Failure, Success
from kreduce_operator.scheduler.demand import Demand
from kreduce_operator.scheduler.scheduler import Scheduler
from tests.scheduler.chains import Step, chain

BUG = Failure(Reason.JOB_ERROR, "ValueError: no", place="a.txt:3")
EVICTED = Failure(Reason.WORKER_LOST, "evicted")
OOM = Failure(Reason.OUT_OF_MEMORY, "out of memory")


class Story:
    def __init__(self, splits=3, steps=None, **spec):
        self.now = 0.0
        self.spec = Spec(
            app="x", input=InputSpec(paths=["in"]), output=OutputSpec(path="out"), **spec
        )
        self.scheduler = Scheduler(self.spec, None, self.now)
        self.finish(self.take(), graph=chain(splits, *steps or [Step(partitions=2)]))

    def take(self, worker="a"):
        for _ in range(2):  # that a commit begins is saved first
            self.scheduler.saved(self.scheduler.version)
            if attempt := self.scheduler.assign(worker, self.now):
                return attempt
        return None

    def finish(self, attempt, **success):
        self.scheduler.report(attempt.worker, attempt.id, Success(**success), self.now)

    def fail(self, attempt, failure=BUG):
        self.scheduler.report(attempt.worker, attempt.id, failure, self.now)

    def wait(self, seconds, *alive):
        """Time passes, with heartbeats for these attempts. Returns who went silent."""
        silent = []
        for _ in range(seconds):
            self.now += 1
            for attempt in alive:
                self.scheduler.heartbeat(attempt.worker, {attempt.id: (0, "")}, self.now)
            silent += self.scheduler.tick(self.now)
        return silent

    def run_until(self, name, **success):
        while self.scheduler.stage.name != name:
            self.finish(self.take(), **success)

    def restart(self):
        self.scheduler = Scheduler(self.spec, self.scheduler.checkpoint(), self.now)

    def lose(self, reader, stage, task):
        lost = {task: self.scheduler.history.named(stage).winners[task]}
        self.fail(reader, Failure(Reason.FILE_LOST, "gone", lost_stage=stage, lost=lost))

    @property
    def status(self):
        return summarise(self.scheduler, [], [], "")

    @property
    def stages(self):
        return {stage.name: stage.completed for stage in self.status.stages}


def test_reducers_start_only_when_every_map_is_complete_and_saved():
    story = Story(splits=2)
    first, second = story.take(), story.take()
    story.finish(first)
    assert story.take() is None
    assert (story.status.phase, story.stages) == ("Mapping", {"map-1": "0", "reduce-1": ""})
    story.finish(second)
    assert story.scheduler.assign("a", story.now) is None
    assert story.take().id.stage == "reduce-1"


def test_a_silent_worker_loses_its_task_after_ten_seconds_and_its_report_is_ignored():
    story = Story(splits=1, max_attempts=1)
    zombie = story.take("a")
    assert story.wait(10) == []
    assert story.wait(1) == ["a"]
    story.finish(zombie, counters={"n": 1})
    story.finish(story.take("b"), counters={"n": 10})
    assert story.status.counters == {"n": 10}


def test_a_slow_task_with_heartbeats_runs_on():
    story = Story(splits=1)
    slow = story.take()
    assert story.wait(600, slow) == []
    story.finish(slow)
    assert story.stages["map-1"] == "0"


def test_a_task_without_progress_times_out():
    story = Story(splits=1, task_timeout_seconds=5, max_attempts=1)
    story.wait(6, story.take())
    assert story.scheduler.verdict.reason == Reason.TASK_TIMEOUT


def test_own_failures_count_across_a_restart_and_evictions_do_not():
    story = Story(splits=1, max_attempts=2)
    for _ in range(5):
        story.scheduler.worker_ended(story.take().worker, EVICTED, story.now)
    story.fail(story.take())
    story.restart()
    assert not story.scheduler.verdict
    story.fail(story.take())
    expected = "ValueError: no at a.txt:3 (map-1 task 0, 2 failed attempts)"
    assert story.scheduler.verdict.message == expected


def test_tasks_that_died_with_their_worker_run_alone_and_only_then_are_charged():
    story = Story(splits=3, max_attempts=1)
    story.take("a"), story.take("a")
    story.scheduler.worker_ended("a", OOM, story.now)
    innocent = story.take("b")
    assert innocent.alone
    assert story.take("b") is None
    story.finish(innocent)
    assert story.take("b").alone
    story.scheduler.worker_ended("b", OOM, story.now)
    assert story.scheduler.verdict.reason == Reason.OUT_OF_MEMORY


def test_a_task_killed_for_memory_waits_uncharged_for_a_larger_worker_also_after_a_restart():
    story = Story(splits=9, max_attempts=1, workers=3)
    story.scheduler.roster.note_shape("a", WorkerShape(can_grow=True))
    story.scheduler.worker_ended(story.take("a").worker, OOM, story.now)
    story.restart()
    assert Demand().staffing(story.scheduler, 0).wanted == {Shape("", 0): 2, Shape("", 1): 1}
    story.scheduler.roster.note_shape("small", WorkerShape(can_grow=True))
    story.scheduler.roster.note_shape("large", WorkerShape(doublings=1))
    assert story.take("small").id.task == 1
    larger = story.take("large")
    assert (larger.id.task, story.take("large")) == (0, None)
    story.fail(larger, OOM)
    assert "maxMemory" in story.scheduler.verdict.message


@pytest.mark.parametrize(("median", "backup_at"), [(1, 10), (8, 16)])
def test_a_straggler_gets_one_backup_on_another_worker(median, backup_at):
    story = Story(splits=2)
    quick, slow = story.take("a"), story.take("b")
    story.wait(median, quick, slow)
    story.finish(quick)
    story.wait(backup_at - median - 1, slow)
    assert story.take("a") is None
    story.wait(1, slow)
    assert story.take("b") is None
    backup = story.take("a")
    story.wait(1, slow, backup)
    assert story.take("c") is None
    story.finish(backup)
    assert story.scheduler.heartbeat("b", {slow.id: (0, "")}, story.now) == [slow.id]


def test_a_failed_backup_costs_the_first_attempt_nothing_even_after_a_restart():
    story = Story(splits=2, max_attempts=1)
    story.finish(story.take("a"))
    slow = story.take("b")
    story.restart()
    story.wait(11, slow)
    story.fail(story.take("a"))
    story.wait(60, slow)
    assert story.take("c") is None
    story.finish(slow)
    assert story.stages["map-1"] == "0-1"


def test_a_broken_worker_leaves_its_retries_to_the_others():
    story = Story(splits=100, max_attempts=2)
    healthy = story.take("healthy")
    for _ in range(25):
        while attempt := story.take("broken"):
            story.fail(attempt)
        story.wait(1, healthy)
    assert not story.scheduler.verdict
    assert 3 < len(story.scheduler.stage.charged) < 15
    assert story.take("healthy").id.task == 1


def test_a_task_that_keeps_losing_its_worker_runs_alone_but_is_never_charged():
    story = Story(splits=2, max_attempts=1)
    for _ in range(10):
        attempt = story.take()
        story.scheduler.worker_ended("a", EVICTED, story.now)
    assert (attempt.id.task, attempt.alone, story.scheduler.verdict) == (0, True, None)


def test_scattered_tasks_without_output_keep_the_status_small_and_survive_a_restart():
    story = Story(splits=20_000)
    empty = set(random.Random(1).sample(range(20_000), 10_000))
    for task in range(20_000):
        story.finish(story.take(), empty=task in empty)
    assert len(msgspec.json.encode(story.status)) < 8000
    story.restart()
    assert (
        winning_files(stage_template(story.scheduler).reads[1]).keys() == set(range(20_000)) - empty
    )


def test_a_new_coordinator_keeps_winners_and_adopts_what_still_runs():
    story = Story(splits=3)
    done, running = story.take(), story.take()
    story.finish(done)
    story.restart()
    assert story.take("b").id.task == 2
    assert story.take("b") is None
    story.finish(running)
    assert story.stages["map-1"] == "0-1"


def test_a_twin_adopts_no_reader_of_winners_that_it_did_not_choose():
    story = Story(splits=1)
    given_up = story.take("a")
    twin = Scheduler(story.spec, story.scheduler.checkpoint(), story.now)
    story.wait(11)
    story.finish(story.take("b"))
    twin.report("a", given_up.id, Success(), story.now)
    reader = story.take("b")
    assert twin.stage.name == reader.id.stage == "reduce-1"
    assert twin.heartbeat("b", {reader.id: (0, "")}, story.now) == [reader.id]


def test_a_lost_file_is_made_again_and_what_read_it_is_dropped():
    story = Story(splits=3)
    story.run_until("reduce-1", counters={"maps": 1})
    story.finish(story.take(), counters={"reduces": 1})
    story.lose(story.take(), "map-1", 1)
    assert story.stages == {"map-1": "0,2", "reduce-1": ""}
    assert story.status.counters == {"maps": 2}


def test_a_lost_file_whose_input_was_deleted_is_made_again_from_the_start():
    story = Story(steps=(Step(1), Step(1), Step(1)))
    story.run_until("map-3")
    story.lose(story.take(), "reduce-2", 0)
    story.lose(story.take(), "map-2", 0)
    assert story.take().id.stage == "map-1"
    assert set(story.stages.values()) == {""}


def test_suspend_keeps_finished_tasks_and_waits_for_a_commit():
    story = Story(splits=2)
    story.finish(story.take())
    story.take()
    suspended = msgspec.structs.replace(story.spec, suspend=True)
    story.scheduler.configure(suspended, story.now)
    assert (story.take(), story.status.phase, story.stages["map-1"]) == (None, "Suspended", "0")
    story.scheduler.configure(story.spec, story.now)
    story.run_until("commit")
    story.scheduler.worker_ended(story.take().worker, EVICTED, story.now)
    story.restart()
    story.scheduler.configure(suspended, story.now)
    story.scheduler.abort(Reason.DEADLINE_EXCEEDED, "late", story.now)
    story.finish(story.take())
    assert story.status.phase == "Succeeded"


def test_suspend_and_the_deadline_do_not_wait_for_a_commit_that_no_worker_has_taken():
    story = Story()
    story.run_until("commit")
    story.scheduler.configure(msgspec.structs.replace(story.spec, suspend=True), story.now)
    assert story.status.phase == "Suspended"
    story.scheduler.abort(Reason.DEADLINE_EXCEEDED, "late", story.now)
    assert story.scheduler.verdict.message == "late"


@pytest.mark.parametrize("stage", ["map-1", "commit"])
def test_storage_that_is_away_is_waited_for_uncharged_and_not_for_ever(stage):
    story = Story(splits=1, max_attempts=1, start_timeout_seconds=300)
    story.run_until(stage)
    tries = 0
    while not story.scheduler.verdict:
        if attempt := story.take():
            story.fail(attempt, Failure(Reason.STORAGE_AWAY, "503"))
            tries += 1
        story.wait(1)
    assert 300 <= story.now < 315
    assert 30 < tries < 50
    assert story.scheduler.verdict.reason == Reason.STORAGE_AWAY
    assert ("kreduce commit" in story.scheduler.verdict.message) == (stage == "commit")


def test_work_between_two_outages_does_not_count_as_waiting():
    story = Story(splits=1, start_timeout_seconds=100)
    for _ in range(3):
        attempt = story.take()
        story.wait(200, attempt)
        story.fail(attempt, Failure(Reason.STORAGE_AWAY, "503"))
        story.wait(10)
    assert not story.scheduler.verdict


def test_each_round_sees_the_counters_of_the_one_before_and_old_rounds_collapse():
    story = Story(splits=1, steps=(Step(2, rounds=50), Step()))
    story.run_until("map-1.40", counters={"n": 1})
    story.restart()
    counters = stage_template(story.scheduler).counters
    assert [counters[stage].ints for stage in ("map-1.39", "reduce-1.39")] == [{"n": 2}] * 2
    assert list(story.stages) == [
        "rounds-1", "map-1.39", "reduce-1.39", "map-1.40", "reduce-1.40", "map-2",
    ]  # fmt: skip
    assert story.status.counters == {"n": 39 * 4 - 1}


def test_a_repeat_whose_until_never_holds_fails():
    story = Story(steps=(Step(1, rounds=3, until=True), Step()))
    story.run_until("clean", ends_loop=False)
    assert story.scheduler.verdict.reason == Reason.NOT_CONVERGED


def test_counters_of_many_tasks_cannot_outgrow_the_limit():
    story = Story(splits=1000)
    while not story.scheduler.verdict:
        attempt = story.take()
        story.finish(attempt, counters={f"c{attempt.id.task}": 1})
    assert story.scheduler.verdict.reason == Reason.LIMIT_EXCEEDED
    assert len(story.status.counters) == 256


def test_the_status_of_the_widest_and_most_scattered_job_fits_in_etcd():
    story = Story(splits=MAX_TASKS, steps=(Step(), Step(), Step()))
    for stage in ("map-1", "map-2", "map-3"):
        attempts = [story.take() for _ in range(MAX_TASKS)]
        for attempt in attempts[::2]:
            story.finish(attempt)
        for attempt in attempts[1::2]:
            story.fail(attempt)
        if stage != "map-3":
            story.now += 10
            for _ in attempts[1::2]:
                story.finish(story.take())
    assert len(msgspec.json.encode(story.status)) < 1_200_000


def test_a_new_coordinator_holds_running_tasks_back_while_workers_keep_returning():
    story = Story(splits=9)
    attempts = [story.take(f"w{n}") for n in range(9)]
    story.restart()
    for returned in range(1, 9):
        story.wait(1, *attempts[:returned])
        assert story.take("idle") is None
    story.wait(2, *attempts[:8])
    assert story.take("idle").id.task == 8
