"""What lies in the cache's folder, and what happens when that is damaged."""

import shutil
from contextlib import suppress

import pytest

from kreduce.model.reasons import Reason
from kreduce.storage import storage_at
from tests.cache.runs import KilledError, Run, cached_files, checked, damage, run, write
from tests.jobs.tasks import fails
from tests.storage.conftest import aws, bucket, proxy, server  # noqa: F401

COUNT = """
def mapper(path, line):
    for word in line.split():
        yield word, 1

def reducer(word, counts):
    yield word, sum(counts)
"""
EDITED = COUNT.replace("sum(counts)", "-sum(counts)")


@pytest.fixture(autouse=True)
def input(tmp_path):
    write(tmp_path, {f"in/{n}": f"a b c d e f g h {n}\n" for n in range(8)})


def results_of(folder, stage):
    return [path for path in cached_files(folder) if path.parent.match(f"results/{stage}")]


def test_after_a_success_it_holds_what_that_run_used_and_the_user_s_own_files(tmp_path):
    run(tmp_path, COUNT)
    size, folders = len(cached_files(tmp_path)), {path.parent for path in cached_files(tmp_path)}
    mine = [folder / "00000-mine" for folder in (*folders, tmp_path / "cache")]
    for path in mine:
        path.write_text("mine")
    run(tmp_path, "import kreduce\nsteps = [kreduce.Step(lambda k, v: [(k, v)], name='other')]")
    with pytest.raises(KilledError):
        run(tmp_path, COUNT.replace("word, 1", "word, 2"), kill_after=5)

    run(tmp_path, EDITED)

    assert len(cached_files(tmp_path)) == size + len(mine)
    assert all(path.read_text() == "mine" for path in mine)


def test_a_failed_run_takes_nothing_away(tmp_path):
    run(tmp_path, COUNT)
    with fails(Reason.JOB_ERROR):
        run(tmp_path, COUNT.replace("word, 1", "word, 2").replace("sum(counts)", "1 / 0"))
    assert checked(tmp_path, COUNT).ran == []


@pytest.mark.parametrize("how", ["remove", "cut", "flip"])
def test_only_the_damaged_maps_run_again_however_many_they_are(tmp_path, how):
    run(tmp_path, COUNT, reducers=6)
    for n, path in enumerate(results_of(tmp_path, "map-1")[:6]):
        damage(path, how, 17 + 15 * n)  # each in another partition
    job = checked(tmp_path, EDITED, reducers=6)
    assert sorted(task for stage, task in job.ran if stage == "map-1") == list(range(6))
    assert job.stages["map-1"].reused == 2


@pytest.mark.parametrize("how", ["remove", "cut", "flip"])
def test_a_damaged_part_is_made_again(tmp_path, how):
    run(tmp_path, COUNT, reducers=2)
    damage(results_of(tmp_path, "reduce-1")[1], how, 3)
    job = checked(tmp_path, COUNT, reducers=2)
    assert job.ran == [("reduce-1", 1)]
    assert job.stages["reduce-1"].why == "files in the cache are missing or damaged"


def test_an_edit_to_the_output_does_not_reach_the_cache(tmp_path):
    with (run(tmp_path, COUNT).output / "part-00000").open("r+") as part:
        part.write("z")
    assert checked(tmp_path, COUNT).ran == []


def test_entries_of_another_format_version_are_made_again(tmp_path):
    run(tmp_path, COUNT)
    for path in cached_files(tmp_path):
        path.write_bytes(path.read_bytes().replace(b"krcach\x00\x01", b"krcach\x00\x02"))
    assert len(checked(tmp_path, COUNT).ran) == 9


@pytest.mark.parametrize("stage", ["plan", "lookup-map-1", "map-1", "lookup-reduce-1", "reduce-1"])
def test_the_cache_may_be_removed_while_a_job_runs(tmp_path, stage):
    expected = run(tmp_path, COUNT).outcome()
    write(tmp_path, {"in/0": (tmp_path / "in/0").read_text()})
    job, once = Run(tmp_path, COUNT), [stage]
    job.after = lambda done: done in once and (once.clear(), shutil.rmtree(tmp_path / "cache"))
    assert job.run(remake_lost_files=True).outcome() == expected


def test_it_may_be_moved_and_may_lie_in_the_input(tmp_path):
    run(tmp_path, COUNT)
    (tmp_path / "cache").rename(tmp_path / "in/cache")
    assert checked(tmp_path, COUNT, cache="in/cache").ran == []


@pytest.mark.parametrize(
    ("cache", "problem"), [("o", "output folder"), ("o/c", "output folder"), ("in/0", "is a file")]
)
def test_a_place_that_cannot_hold_it_is_refused(tmp_path, cache, problem):
    with fails(Reason.INVALID_JOB, problem):
        run(tmp_path, COUNT, cache=cache, output={"path": "o"})


@pytest.mark.parametrize("is_output_there", [False, True])
def test_in_s3_a_damaged_part_is_made_again(tmp_path, bucket, is_output_there):  # noqa: F811
    storage, lines = storage_at(bucket), []
    for n in range(3):
        path = f"{bucket}/o{n}" if is_output_there else f"{tmp_path}/o{n}"
        job = run(tmp_path, COUNT, cache=f"{bucket}/cache", output={"path": path})
        lines.append((len(job.ran), storage_at(path).read(f"{path}/part-00000")))
        for part in storage.walk(f"{bucket}/cache/_kreduce_cache/results/reduce-1") if n else ():
            storage.write(part.path, b"x" * part.size)
    assert lines == [(count, lines[0][1]) for count in (9, 0, 1)]


@pytest.mark.parametrize("is_killed", [False, True])
def test_reused_tasks_cost_no_request_each(tmp_path, bucket, proxy, is_killed):  # noqa: F811
    write(tmp_path, {"in/big": "a\n" * 300})
    options = {"cache": f"{bucket}/cache", "input": {"splitSize": 2, "paths": ["in/big"]}}
    code = "import kreduce\n" + COUNT.replace(
        "yield word, 1", "yield word, kreduce.count('words') or 1"
    )
    with suppress(KilledError):  # after the plan, the lookup and the maps
        run(tmp_path, code, kill_after=302 if is_killed else None, **options)
    proxy.requests.clear()

    job = Run(tmp_path, code, kill_after=3 if is_killed else None, **options)
    with suppress(KilledError):  # before the reducer, which does read every file
        job.run()

    assert (job.stages["map-1"].reused, job.counters["words"]) == (300, 300)
    assert len(proxy.requests) < 60
