"""A commit of many parts is shared among several tasks."""

import io
from collections import Counter

import pyarrow.parquet as pq
import pytest

from kreduce.output import commit, commit_chores
from kreduce.storage import storage_at
from tests.tasks.driver import Job, write_input

PARTS = 40
OWN_COLUMN = """
def mapper(path, line):
    yield None, {"n": int(line), f"c{int(line) % 3}": line}
"""


@pytest.fixture
def job_into(tmp_path, monkeypatch):
    monkeypatch.setattr(commit_chores, "MANY_PARTS", PARTS)
    write_input(tmp_path, *([f"{n:02}"] for n in range(PARTS)))

    def make(folder):
        output = {"path": f"{folder}/out", "format": "parquet", "overwrite": True}
        return Job(tmp_path, OWN_COLUMN, input={"splitSize": 3}, output=output)

    return make


def check_output(folder):
    storage = storage_at(folder)
    parts = sorted(storage.walk(f"{folder}/out"))
    tables = [pq.read_table(io.BytesIO(storage.read(part.path))) for part in parts]
    assert {tuple(table.column_names) for table in tables} == {("n", "c0", "c1", "c2")}
    rows = [row for table in tables for row in table.to_pylist()]
    assert [(row["n"], row[f"c{row['n'] % 3}"]) for row in rows] == [
        (n, f"{n:02}") for n in range(PARTS)
    ]
    assert len(list(storage.walk(f"{folder}/out", bool))) == PARTS + 1
    assert storage.is_file(f"{folder}/out/_SUCCESS")


def copies_of_parts(proxy):
    puts = (target for method, target in proxy.requests if method == "PUT")
    return Counter(target for target in puts if "/out/part-" in target)


def test_on_a_disk_several_tasks_give_the_parts_one_schema(job_into, tmp_path):
    job = job_into(tmp_path).run()
    check_output(str(tmp_path))
    assert len(job.results["commit-rewrite"]) == 2
    assert "commit-place" not in job.results


def test_in_s3_several_tasks_copy_each_part_once_over_an_old_output(job_into, bucket, proxy):
    storage_at(bucket).write(f"{bucket}/out/part-00999.parquet", b"old")
    job = job_into(bucket).run()
    check_output(bucket)
    assert len(job.results["commit-rewrite"]) == len(job.results["commit-place"]) == 2
    new = {target: n for target, n in copies_of_parts(proxy).items() if "00999" not in target}
    assert list(new.values()) == [1] * PARTS


@pytest.mark.parametrize("shared", [True, False])
def test_a_retry_does_not_copy_what_has_arrived(job_into, bucket, proxy, monkeypatch, shared):
    if not shared:
        monkeypatch.setattr(commit_chores, "MANY_PARTS", PARTS + 1)
        monkeypatch.setattr(commit, "_SLOW_TO_COPY", 1)
    job, refusals = job_into(bucket), []

    def refuse_one(method, target):
        if method == "PUT" and "/out/part-00038" in target and not refusals:
            refusals.append(target)
            return 403
        return None

    def run_twice_if_refused(task, run=job.runner.run):
        try:
            return run(task)
        except Exception:
            assert refusals
            return run(task)

    proxy.on_request, job.runner.run = refuse_one, run_twice_if_refused
    job.run()
    check_output(bucket)
    assert [target for target, n in copies_of_parts(proxy).items() if n > 1] == refusals != []
