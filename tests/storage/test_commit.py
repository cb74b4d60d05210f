"""A commit is stopped, failed and frozen at each call to storage in turn, on disk and on S3.

Before every call, `_SUCCESS` must be absent, or stand over exactly one job's files.
"""

import errno
import itertools
import json
import random
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import Reason, TaskError
from kreduce.output.earlier_commits import finish_commits
from kreduce.output.staging import clean
from kreduce.storage import disk
from tests.jobs.tasks import fails, list_files
from tests.outputs.jobs import job_of
from tests.storage.commit_scene import NEW, NEXT, NEXT_PARTS, OLD, PARTS, at_call


def test_a_commit_that_fails_at_any_call_is_finished_by_a_retry(scene):
    for step in itertools.count():
        job = scene.ready(overwrite=step % 2 == 0)
        stopped = scene.stop(job, at_call(step), OSError(errno.EIO, "away"))
        scene.check()
        job.commit()
        scene.assert_complete(NEW)
        if not stopped and step % 2 == 0:
            break
    assert step > 30


def test_a_commit_that_is_killed_at_any_call_leaves_the_old_output_or_can_be_finished(scene):
    finished = 0
    for step in itertools.count():
        job = scene.ready()
        if not scene.stop(job, at_call(step)):
            break
        clean(job.settings.scratch)
        if finish_commits(scene.out):
            finished += 1
            scene.assert_complete(NEW)
        else:
            assert scene.content() in (OLD | {"_SUCCESS": ""}, NEW | {"_SUCCESS": ""})
    assert finished > 10


@pytest.mark.parametrize("retried", [False, True])
@pytest.mark.parametrize("next_job", ["finished", "half done"])
@pytest.mark.timeout(900)  # two commits for each storage call: minutes on S3, on a slow machine
def test_a_commit_that_is_frozen_at_any_call_leaves_the_next_job_alone(scene, retried, next_job):
    for step in itertools.count():
        job, is_due, later = scene.ready(), at_call(step), []

        def has_placed_a_part(changes):
            return changes and scene.content().get("part-00000") == NEXT["part-00000"]

        def freeze(changes, job=job, is_due=is_due, later=later):
            if is_due(changes):
                if retried:
                    job.commit("living")
                later.append(scene.job().stage(*NEXT_PARTS))
                if next_job == "finished":
                    later[0].commit()
                else:
                    assert scene.stop(later[0], has_placed_a_part)

        with scene.hooked(freeze), suppress(TaskError, OSError):
            job.commit("zombie")
        if not later:
            break
        if next_job == "half done":
            assert "_SUCCESS" not in scene.content()
            later[0].commit()
        scene.assert_complete(NEXT)
    assert step > 30


def test_a_commit_that_is_frozen_at_any_change_leaves_its_half_done_retry_alone(scene):
    def is_half_done(changes):
        return changes and scene.content().get("part-00000") == NEW["part-00000"]

    for step in itertools.count():
        job, is_due, retries = scene.ready(), at_call(step), []

        def freeze(changes, job=job, is_due=is_due, retries=retries):
            if changes and is_due(changes):
                retries.append(scene.stop(job, is_half_done))

        with scene.hooked(freeze), suppress(TaskError, OSError):
            job.commit("zombie")
        job.commit()
        scene.assert_complete(NEW)
        if not retries:
            break
    assert step > 10


def test_a_job_that_is_killed_as_it_takes_over_half_a_commit_leaves_one_to_finish(on_disk):
    seen = []
    for step in itertools.count():
        first = on_disk.ready()
        on_disk.stop(first, lambda _: on_disk.content().get("part-00000") == NEW["part-00000"])
        second = on_disk.job().stage(*NEXT_PARTS)
        if not on_disk.stop(second, at_call(step)):
            break
        for job in (first, second):
            clean(job.settings.scratch)
        finish_commits(on_disk.out)
        seen.append(on_disk.content())
    assert [each for each, _ in itertools.groupby(seen)] == [
        files | {"_SUCCESS": ""} for files in (NEW, NEXT)
    ]


def test_a_copy_of_a_half_committed_folder_can_be_finished(on_disk):
    assert on_disk.stop(on_disk.ready(), lambda _: "_SUCCESS" not in on_disk.content())
    on_disk.out = shutil.copytree(on_disk.out, f"{on_disk.out}-copy", copy_function=shutil.copy)
    assert finish_commits(on_disk.out)
    on_disk.assert_complete(NEW)


def test_a_parquet_commit_killed_at_any_call_still_gives_one_schema(on_disk):
    on_disk.check = lambda: None
    for step in itertools.count():
        job = on_disk.ready(format="parquet").stage([("a", 1)], [], [("b", 2.5)])
        stopped = on_disk.stop(job, at_call(step))
        job.commit()
        assert len({pq.read_schema(part) for part in Path(on_disk.out).glob("part-*")}) == 1
        assert pq.read_table(on_disk.out)["value"].to_pylist() == [1.0, 2.5]
        if not stopped:
            break


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_commits_in_any_order_of_calls_both_succeed(on_disk, overwrite):
    for seed in range(60):
        assert take_turns(on_disk, on_disk.ready(overwrite), random.Random(seed)) == []
        on_disk.assert_complete(NEW)


def take_turns(scene, job, chance):
    """Runs two commits, one call at a time, and returns what went wrong."""
    turns = [threading.Semaphore(1), threading.Semaphore(0)]
    done, wrong = set(), []
    switching = chance.choice([0.02, 0.1, 0.5])

    def hook(_):
        me = int(threading.current_thread().name)
        if not done and chance.random() < switching:
            scene._busy = False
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

    attempts = [threading.Thread(target=run, args=[me], name=str(me)) for me in (0, 1)]
    with scene.hooked(hook):
        for thread in attempts:
            thread.start()
        for thread in attempts:
            thread.join()
    return wrong


def test_a_lost_part_is_not_taken_for_the_old_one_of_its_name_and_size(on_disk):
    blamed = set()
    for step in itertools.count():
        job = on_disk.ready()
        on_disk.stop(job, at_call(step))
        if not (part := Path(job.staged_path("reduce-1"))).exists():
            break
        part.unlink()
        with fails(Reason.FILE_LOST, "part-00000") as lost:
            job.commit()
        blamed.add((lost.value.stage, *lost.value.indexes))
        on_disk.check()
        if lost.value.stage == "reduce-1":
            job.stage(*PARTS).commit()
            on_disk.assert_complete(NEW)
    assert blamed == {("reduce-1", 0), ("plan", 0)}


def test_of_two_jobs_with_one_output_the_second_never_mixes_with_the_first(scene):
    first = scene.ready(overwrite=False)
    second = scene.job(overwrite=False).stage([("other", 1)])
    first.commit()
    with fails(Reason.OUTPUT_EXISTS):
        second.commit()
    scene.assert_complete(NEW)


def test_half_a_commit_is_refused_as_input(scene):
    job = scene.ready(overwrite=False)
    scene.stop(job, lambda _: "part-00000" in scene.content())
    for pattern in (str(scene.out), f"{scene.out}/part-*"):
        with fails(Reason.BAD_INPUT, "half of a job's commit", "kreduce commit"):
            list_files(pattern)
    job.commit()
    assert list_files(str(scene.out))


def test_half_a_commit_is_named_to_the_next_job(scene):
    scene.stop(scene.ready(overwrite=False), lambda _: "part-00000" in scene.content())
    with fails(Reason.OUTPUT_EXISTS, "kreduce commit", "--overwrite"):
        scene.job(overwrite=False)


def test_a_full_disk_during_the_commit_leaves_the_old_output(on_disk, monkeypatch):
    job = on_disk.ready()
    with monkeypatch.context() as patch:
        patch.setattr(disk, "open", lambda p, m: open("/dev/full" if "w" in m else p, m), False)  # noqa: SIM115
        with pytest.raises(OSError, match="No space"):
            job.commit()
    on_disk.assert_complete(OLD)


def test_a_record_of_the_release_before_is_finished_before_an_append(on_disk):
    job = on_disk.ready()
    on_disk.stop(job, lambda _: "_SUCCESS" not in on_disk.content())
    [record] = map(Path, job.plan.staging.record_files())
    fields = json.loads(record.read_text())
    del fields["kept"]
    record.write_text(json.dumps(fields | {"version": 2}))
    job_of([("k", 1)], path=on_disk.out, append=True).run()
    content = on_disk.content()
    assert content.items() >= NEW.items()
    assert [content[name] for name in sorted(content.keys() - NEW.keys())] == ["", "k\t1\n"]
