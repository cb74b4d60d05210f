"""The cache and scheduled jobs on a real cluster, as a user who has only the Role of the docs."""

import json
import re
import shlex

import pytest

from tests.cache.runs import write
from tests.cluster.harness import ROOT, Job, api, until
from tests.cluster.test_cli import user  # noqa: F401
from tests.command import output_lines

GUIDE = (ROOT / "docs/cache.md").read_text()
COUNT = re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1]
NIGHTLY = shlex.split(re.search(r"^kreduce (submit .*)", GUIDE, re.MULTILINE)[1])
LOGGED = """
import os, time

def mapper(path, line):
    while os.path.exists(f"/data/hold-{line}"):
        time.sleep(0.05)
    with open("/data/mapped", "a") as log:
        log.write(line)
    yield line, 1

def reducer(word, counts):
    yield word, RESULT
"""


@pytest.fixture
def folder(space):
    write(folder := space.volume(), {f"days/{name}": f"{name}\n" for name in "abc"})
    return folder


def submit(space, name, result, **more):
    code = LOGGED.replace("RESULT", result)
    return space.submit(name, code=code, input={"paths": ["days"]}, cache="cache", **more)


def reuse_in(status):
    return {each["name"]: (each.get("reused", 0), each.get("why")) for each in status["stages"]}


def test_a_job_whose_reducer_was_mended_runs_no_map_again(space, folder):
    submit(space, "broken", "len(counts)", maxAttempts=1).fail("JobError")

    status = submit(space, "mended", "sum(counts)", workers=2).complete()

    assert reuse_in(status) == {"map-1": (3, None), "reduce-1": (0, "the job's code changed")}
    assert sorted((folder / "mapped").read_text()) == list("abc")
    assert output_lines(folder / "mended") == ["a\t1", "b\t1", "c\t1"]


PANDAS = """
import pandas

NAMES = pandas.read_csv("/data/names.csv", index_col="id")["name"]

def mapper(path, line):
    yield NAMES[line] + open("suffix").read(), 1

def reducer(name, counts):
    yield name, sum(counts)
"""


def test_new_pods_run_no_task_of_a_job_with_pandas_until_its_lookup_file_changes(space, folder):
    space.create("configmaps", "files", data={"suffix": "!"})
    fields = {"code": PANDAS, "input": {"paths": ["days"]}, "cache": "cache", "workers": 2}

    def run(name, first):
        write(folder, {"names.csv": f"id,name\na,{first}\nb,x\nc,x\n"})
        job = space.submit(name, image="kreduce:pandas", filesFrom="files", **fields)
        status = job.complete()
        assert not status.get("warnings")
        assert sorted(output_lines(folder / name)) == [f"{first}!\t1", "x!\t2"]
        return reuse_in(status)

    run("first", "ann")
    assert run("again", "ann") == {"map-1": (3, None), "reduce-1": (1, None)}
    assert run("changed", "bo")["map-1"] == (0, "./names.csv changed")


def test_a_job_waits_for_the_cache_and_goes_on_where_a_deleted_one_was(space, folder):
    (folder / "hold-c").touch()
    first = submit(space, "first", "sum(counts)", workers=1)
    until(lambda: any(each.get("completed") == "0-1" for each in first.status.get("stages", ())))
    second = submit(space, "second", "sum(counts)")
    assert "job first, which uses the cache kreduce-data:/cache" in second.stall("OutputBusy")

    first.delete()
    until(lambda: not first.pods())
    (folder / "hold-c").unlink()

    assert reuse_in(second.complete())["map-1"] == (2, "left unfinished")
    assert (folder / "mapped").read_text() == "abc"


def test_a_scheduled_job_maps_only_the_new_file_and_goes_with_its_cronjob(space, folder, user):  # noqa: F811
    (user.folder / "count.py").write_text(f"import helper  # $(HOME)\n{COUNT}")
    (user.folder / "helper.py").touch()

    def start(name):
        space.kubectl("create", "job", name, "--from=cronjob/nightly")
        url = f"/apis/batch/v1/namespaces/{space.name}/jobs/{name}"
        until(lambda: api("GET", url)["status"].keys() & {"succeeded", "failed"})
        assert api("GET", url)["status"].get("succeeded"), space.kubectl(
            "logs", f"job/{name}"
        ).stdout
        return reuse_in(Job(space, name).status)["map-1"]

    def left():
        kinds = "cronjobs,jobs,mrjobs,pods,configmaps,serviceaccounts,roles,rolebindings"
        items = json.loads(space.kubectl("get", kinds, "-o", "json").stdout)["items"]
        return {(each["kind"], each["metadata"]["name"]) for each in items}

    before = left()
    assert user(*NIGHTLY).stdout == "nightly\n"
    assert "kubectl delete cronjob nightly" in user(*NIGHTLY, status=1).stderr
    assert user(*NIGHTLY, "--replace").stdout == "nightly\n"
    assert start("one") == (0, None)
    write(folder, {"days/d": "a d\n"})
    assert start("two") == (3, "1 new file")
    assert output_lines(folder / "counts") == ["a\t2", "b\t1", "c\t1", "d\t1"]
    assert "1 new file; reused 3 of 4 tasks" in user("status", "two").stdout

    space.kubectl("delete", "cronjob", "nightly")
    until(lambda: left() == before)


def test_a_scheduled_run_ends_when_its_job_is_deleted(space, folder, user):  # noqa: F811
    (folder / "hold-a").touch()
    (user.folder / "count.py").write_text(LOGGED)
    user(*NIGHTLY)
    space.kubectl("create", "job", "now", "--from=cronjob/nightly")
    until(lambda: space.kubectl("get", "mrjob", "now", check=False).returncode == 0)
    Job(space, "now").delete()
    space.kubectl("wait", "--for=condition=Failed", "job/now", "--timeout=90s")
    assert not space.kubectl("get", "mrjobs", "-o", "name").stdout


def test_a_wrong_schedule_is_refused_and_leaves_nothing(space, user):  # noqa: F811
    said = user(
        "submit", "wordcount", "in", "-o", "out", "--schedule", "0 25 * * *", status=1
    ).stderr
    assert "spec.schedule" in said
    assert not space.kubectl("get", "cronjobs,mrjobs", "-o", "name").stdout


DAILY = """
import duckdb, polars  # the image has them
from kreduce import Input, Output, Step, params

def mapper(path, line):
    yield None, {"day": params["day"], "line": line}

outputs = [Output(Step(mapper, source=Input()), format="jsonl", partition_by=["day"])]
"""


def test_a_scheduled_job_replaces_its_day_s_partition_and_no_other(space, folder, user):  # noqa: F811
    (user.folder / "daily.py").write_text(DAILY)
    write(folder, {"days/2026-01-04": "new\n"})
    job = "submit", "daily.py", "-o", "lake", "--overwrite-partitions", "--workers=1"
    old = {f"lake/day=2026-01-0{n}/part-00000.jsonl": '{"line":"old"}\n' for n in (3, 4)}
    write(folder, old | {"lake/_SUCCESS": '{"partitionTypes":{"day":"string"}}\n'})
    for each in (folder / "lake", *folder.glob("lake/day=*")):
        each.chmod(0o777)  # pods are another user
    other = folder / "lake/day=2026-01-03/part-00000.jsonl"
    before = other.stat()
    timing = "--name=daily", "--schedule=59 23 5 1 *", "--time-zone=America/New_York"
    user(*job, "days/{{date-1}}", "--param=day={{date-1}}", *timing)

    # The run that the CronJob would make for 5 January in New York, which starts much later.
    made = space.kubectl(
        "create", "job", "late", "--from=cronjob/daily", "--dry-run=client", "-ojson"
    )
    run = json.loads(made.stdout)
    scheduled = {"batch.kubernetes.io/cronjob-scheduled-timestamp": "2026-01-06T04:59:00Z"}
    run["metadata"]["annotations"] = scheduled
    url = f"/apis/batch/v1/namespaces/{space.name}/jobs"
    api("POST", url, run)
    until(lambda: api("GET", f"{url}/late").get("status", {}).keys() & {"succeeded", "failed"})

    assert Job(space, "late").complete()["phase"] == "Succeeded"
    rows = {(p.parent.name, p.read_text()) for p in folder.glob("lake/*/part-*")}
    assert rows == {("day=2026-01-03", '{"line":"old"}\n'), ("day=2026-01-04", '{"line":"new"}\n')}
    assert (other.stat().st_ino, other.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
