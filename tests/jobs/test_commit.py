"""A commit is stopped before each thing that it asks of the disk."""

import itertools
import os
import random
import threading
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from kreduce.protocol.coordinator_pb2 import AttemptId
from kreduce.reasons import Reason, TaskError
from kreduce.storage import disk
from tests.jobs.tasks import Job, fails

OLD = {f"part-0000{n}": f"k{n}\t0\n" for n in range(4)} | {"_SUCCESS": "", "_skipped.jsonl": "x"}
NEW = {"part-00000": "k0\t1\n", "part-00001": "", "part-00002": "k2\t1\n", "_SUCCESS": ""}
PARTS = [[("k0", 1)], [], [("k2", 1)]]
SKIPPED = {"_skipped.jsonl": "0\n2\n"}


class Killed(BaseException):
    pass


@pytest.fixture
def steps(monkeypatch):
    """Calls `steps.before()` before each request to the disk."""

    def hooked(function):
        def call(*arguments, **options):
            hooked.before()
            return function(*arguments, **options)

        return call

    hooked.before = lambda: None
    for name in ("rename", "replace", "unlink", "rmdir", "listdir"):
        monkeypatch.setattr(os, name, hooked(getattr(os, name)))
    monkeypatch.setattr(os, "fsync", hooked(lambda _: None))
    monkeypatch.setattr(disk, "open", hooked(open), raising=False)
    yield hooked
    hooked.before = lambda: None


def content(out):
    return {entry.name: Path(entry).read_text() for entry in os.scandir(out) if entry.is_file()}


def ready(root, overwrite=True, **output):
    """A job with its parts staged, beside an old output, a loser's parts and a dead job's."""
    (root / "out/_kreduce-dead-1").mkdir(parents=True)
    (root / "out/_kreduce-dead-1/00000-a").touch()
    for name, text in OLD.items() if overwrite else ():
        (root / "out" / name).write_text(text)
    job = Job(root, output={"overwrite": overwrite, **output})
    for index, attempt in [(0, "a"), (1, "loser"), (2, "a")]:
        Path(job.plan.skipped_path(AttemptId(index=index, attempt=attempt))).write_text(
            f"{index}\n"
        )
    return job.stage(*[[("loser", 0)]] * 3, attempt="loser").stage(*PARTS)


def killed_at(step, steps, job):
    """Whether the commit was still going at that step. After it, nothing reaches the disk."""
    counter = itertools.count()

    def before():
        if next(counter) >= step:
            raise Killed

    steps.before = before
    try:
        job.commit("killed")
    except Killed:
        return True
    finally:
        steps.before = lambda: None
    return False


def assert_complete(root, expected=NEW | SKIPPED):
    assert content(root / "out") == expected
    assert len(os.listdir(root / "out")) == len(expected)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_commit_killed_at_any_step_is_finished_by_the_next(tmp_path, steps, overwrite):
    for step in itertools.count():
        job = ready(root := tmp_path / str(step), overwrite)
        was_killed = killed_at(step, steps, job)
        if (root / "out/_SUCCESS").exists():
            assert content(root / "out") in (OLD, NEW | SKIPPED)
        job.commit()
        assert_complete(root)
        if not was_killed:
            break
    assert step > 30


def test_a_parquet_commit_killed_at_any_step_still_gives_one_schema(tmp_path, steps):
    for step in itertools.count():
        job = ready(root := tmp_path / str(step), format="parquet")
        job.stage([("a", 1)], [], [("b", 2.5)])
        was_killed = killed_at(step, steps, job)
        job.commit()
        assert len({pq.read_schema(part) for part in root.glob("out/part-*")}) == 1
        assert pq.read_table(root / "out")["value"].to_pylist() == [1.0, 2.5]
        if not was_killed:
            break


def test_a_zombie_that_wakes_at_any_step_leaves_the_next_job_alone(tmp_path, steps):
    for step in itertools.count():
        job = ready(root := tmp_path / str(step))
        counter, later = itertools.count(), []

        def sleep_through_two_jobs(job=job, step=step, root=root, counter=counter, later=later):
            if next(counter) == step:
                job.commit("living")
                Job(root, output={"overwrite": True}).stage(*[[("next", 1)]] * 4).commit()
                later.append(Job(root, output={"overwrite": True}).stage([("last", 1)]))

        steps.before = sleep_through_two_jobs
        with suppress(TaskError, OSError):
            job.commit("zombie")
        steps.before = lambda: None
        if not later:
            break
        assert content(root / "out") == {f"part-0000{n}": "next\t1\n" for n in range(4)} | {
            "_SUCCESS": ""
        }
        later[0].commit()
        assert_complete(root, {"part-00000": "last\t1\n", "_SUCCESS": ""})
    assert step > 30


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_commits_in_any_order_of_steps_both_succeed(tmp_path, steps, overwrite):
    for seed in range(40):
        job = ready(root := tmp_path / str(seed), overwrite)
        assert take_turns(job, steps, random.Random(seed), root / "out") == []
        assert_complete(root)


def take_turns(job, steps, chance, out):
    """Runs two commits, one step at a time, and returns what went wrong."""
    turns = [threading.Semaphore(1), threading.Semaphore(0)]
    done, wrong = set(), []
    switching = chance.choice([0.05, 0.2, 0.5])

    def before():
        me = int(threading.current_thread().name)
        if (out / "_SUCCESS").exists() and content(out) not in (OLD, NEW | SKIPPED):
            wrong.append(content(out))
        if not done and chance.random() < switching:
            turns[1 - me].release()
            turns[me].acquire()

    def run(me):
        turns[me].acquire()
        try:
            job.commit(str(me))
        except Exception as error:
            wrong.append(error)
        done.add(me)
        turns[1 - me].release()

    steps.before = before
    threads = [threading.Thread(target=run, args=[me], name=str(me)) for me in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    steps.before = lambda: None
    return wrong


def test_a_lost_part_is_not_taken_for_the_old_one_of_its_name_and_size(tmp_path, steps):
    for step in itertools.count():
        job = ready(root := tmp_path / str(step))
        killed_at(step, steps, job)
        if not (part := Path(job.plan.staging, "00002-a")).exists():
            break
        part.unlink()
        with fails(Reason.FILE_LOST, "part-00002") as lost:
            job.commit()
        assert (lost.value.stage, lost.value.indexes) == ("map-1", [2])
        assert step or content(root / "out") == OLD
        job.stage(*PARTS).commit()
        assert_complete(root)
    assert step > 10


def test_of_two_jobs_with_one_output_the_second_never_mixes_with_the_first(tmp_path):
    first, second = Job(tmp_path).stage(*PARTS), Job(tmp_path).stage([("other", 1)])
    first.commit()
    with fails(Reason.OUTPUT_EXISTS):
        second.commit()
    assert_complete(tmp_path, NEW)


def test_a_full_disk_during_the_commit_leaves_the_old_output(tmp_path, monkeypatch):
    job = ready(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(disk, "open", lambda p, m: open("/dev/full" if "w" in m else p, m), False)  # noqa: SIM115
        with pytest.raises(OSError, match="No space"):
            job.commit()
    assert content(tmp_path / "out") == OLD
