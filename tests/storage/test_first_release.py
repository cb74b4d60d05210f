"""After an upgrade, a worker takes over a commit that a worker of the first release had begun.

That release had no fence and no record. It kept two notes beside the plan: `checked` before it
moved any part, and `placed` once only `_SUCCESS` was left to write.
"""

import json
import shutil
from pathlib import Path

import pytest

from kreduce.model.reasons import Reason
from kreduce.plan.file import open_plan
from kreduce.protocol.coordinator_pb2 import Task
from tests.jobs.tasks import PLAN, Job, fails

NEW = {"part-00000": "a\t1\n", "part-00001": "b\t1\n", "_SUCCESS": ""}
STAGED = {"00000-a": "part-00000", "00001-a": "part-00001"}


@pytest.fixture
def job(tmp_path):
    """Its parts are staged, beside old parts of the same names and sizes."""
    Path("out").mkdir()
    for index in range(3):
        Path(f"out/part-0000{index}").write_text("x\t0\n")
    job = Job(tmp_path, output={"overwrite": True})
    # With this header, a task that is sent a graph takes the plan for one of version 1.
    job.old_graph = b"{}"
    job.plan = open_plan(job.settings, Task(reads=[PLAN], graph=job.old_graph))
    job.plan.header.staged_name = "{file}"
    job.stage([("a", 1)], [("b", 1)])
    Path(job.plan.staging.fence).unlink()
    return job


def write_note(job, kind, paths):
    files = {path.name: (path.stat().st_size, str(path.stat().st_mtime_ns)) for path in paths}
    Path(f"{job.plan.path}.{kind}").write_text(json.dumps({"version": 1, "files": files}))


def begin_as_released(job, moves):
    staging = Path(job.plan.staging.path)
    write_note(job, "checked", [staging / name for name in STAGED])
    Path("out/part-00002").unlink()
    for name in list(STAGED)[:moves]:
        (staging / name).replace(Path("out", STAGED[name]))


def output():
    return {path.name: path.read_text() for path in Path("out").iterdir()}


def test_parts_that_it_only_staged_are_committed(job):
    job.commit()
    assert output() == NEW


@pytest.mark.parametrize("moves", [0, 1, 2])
def test_its_commit_is_finished_after_any_number_of_moves(job, moves):
    begin_as_released(job, moves)
    job.commit()
    assert output() == NEW


@pytest.mark.parametrize("staging_is_gone", [False, True])
def test_its_commit_is_finished_when_only_the_marker_is_left(job, staging_is_gone):
    begin_as_released(job, moves=2)
    write_note(job, "placed", Path("out").glob("part-*"))
    if staging_is_gone:
        shutil.rmtree(job.plan.staging.path)
    job.commit()
    assert output() == NEW


def test_a_part_that_it_lost_is_not_taken_for_the_old_one(job):
    begin_as_released(job, moves=1)
    Path(job.plan.staging.path, "00001-a").unlink()
    with fails(Reason.FILE_LOST, "part-00001"):
        job.commit()
    assert not Path("out/_SUCCESS").exists()
