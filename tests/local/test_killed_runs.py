"""A run is killed, so that it cannot clean up, and then another starts."""

import os
import shutil
from contextlib import suppress

import psutil
import pytest

from tests.command import kreduce, output_lines, wait_for, write_job
from tests.local.by_hand import started
from tests.local.conftest import leftovers, processes_of

WAITS = """
    import os, time

    def mapper(path, line):
        yield "key", 1

    def reducer(key, ones):
        print("waiting")
        while not os.path.exists("gate"):
            time.sleep(0.01)
        yield key, sum(ones)
"""
SCRATCH = "--set=storage.scratch=scratch"


def kill_a_run(home, *flags, with_workers=True):
    with started("run", write_job(home, WAITS), "in", "--workers=1", *flags) as run:
        assert run.stderr.readline() == "waiting\n"
        workers = psutil.Process(run.pid).children(recursive=True) if with_workers else []
        for process in workers:
            process.suspend()
        run.kill()
        for process in workers:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    wait_for(lambda: not processes_of(home))


def files_left(home):
    found = (path for path in home.parent.rglob("*") if path.is_file())
    return [path for path in found if path.name not in ("a.txt", "b.txt", "job.py")]


@pytest.mark.parametrize(
    ("flags", "with_workers"),
    [([], True), (["-o", "out"], False), (["-o", "out", SCRATCH], True), ([SCRATCH], False)],
)
def test_the_next_run_removes_what_a_killed_one_left(home, flags, with_workers):
    kill_a_run(home, *flags, with_workers=with_workers)
    assert files_left(home)
    kreduce("run", "wordcount", "in")
    assert os.listdir(home.parent / "tmp") == []
    assert files_left(home) == []


def test_a_scratch_folder_is_cleaned_though_a_restart_emptied_the_temporary_one(home):
    kill_a_run(home, SCRATCH)
    shutil.rmtree(home.parent / "tmp")
    os.mkdir(home.parent / "tmp")
    kreduce("run", "wordcount", "in", SCRATCH)
    assert files_left(home) == []


def test_kept_files_stay(home):
    kill_a_run(home, SCRATCH, "--set=storage.keep=true")
    kreduce("run", "wordcount", "in", SCRATCH)
    assert list(home.glob("scratch/*/map-1/*"))
    assert leftovers(home) == ["scratch"]


def test_the_files_of_a_living_run_stay(home):
    with started("run", write_job(home, WAITS), "in", "-o", "out", SCRATCH) as run:
        assert run.stderr.readline() == "waiting\n"
        before = files_left(home)
        kreduce("run", "wordcount", "in", SCRATCH)
        assert files_left(home) == before
        (home / "gate").touch()
        assert run.wait(60) == 0
    assert output_lines(home / "out") == ["key\t4"]
