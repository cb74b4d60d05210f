"""status, logs, output and inspect."""

import gzip
import json
import shutil

import pytest

from tests.cli.files import files_in, make_files
from tests.command import kreduce

OUTPUT = {"part-00000": b"a\t1\n", "part-00001": b"\xff\t2\n", "_skipped.jsonl": b"{}\n"}
OUTPUT["_SUCCESS"] = b""
FAILURE = {"task": "map-1/5", "pod": "w-1", "reason": "JobError", "message": "bad \x1b[2J"}
FAILURE |= {"input": "a.txt:7", "traceback": "Traceback\nValueError"}
SKEW = {"stage": "map-1", "slowestTask": 4, "slowestSeconds": 9.0, "medianSeconds": 1.5}
SKEW["heaviestKeys"] = [{"key": "'the'", "task": 2, "bytes": 2 << 20}]
SKEW |= {"largestTask": 2, "largestBytes": 3 << 20, "medianBytes": 1024}
MAPPING = {
    "phase": "Mapping",
    "maps": "6/8",
    "workers": 2,
    "stages": [
        {"name": "map-1", "total": 8, "completed": "0-4,6", "running": "5,7"},
        {"name": "reduce-1", "total": 10},
    ],
    "skew": [SKEW],
    "counters": {"words": 12},
    "failures": [FAILURE, FAILURE],
    "checkpoint": '{"format": 99}',
}
OWN_CLASS = b"""
import dataclasses
print("loading")

@dataclasses.dataclass
class Length:
    letters: int

def mapper(path, line):
    yield (line, 1), 7 if line == "a" else Length(len(line))

def reducer(key, values):
    yield key[0], 1
"""
PAIRS = [
    {"partition": 0, "key": ["a", 1], "value": 7},
    {"partition": 0, "key": ["bc", 1], "value": {"letters": 2}},
]


def words(printed):
    return [" ".join(line.split()) for line in printed.decode().splitlines()]


def test_status_shows_stages_running_tasks_skew_counters_and_failures(call, fake):
    fake.job(status=MAPPING)
    lines = words(call("status", "mrjob/job").out)
    assert {
        "Phase: Mapping",
        "map-1 6/8 tasks 5,7",
        "reduce-1 0/10",
        "map-1 4: 9.0 s (median 1.5 s) 2: 3MiB (median 1KiB)",
        "map-1 'the' 2MiB 2",
        "words 12",
        r"map-1/5 on w-1: JobError: bad \x1b[2J at a.txt:7",
    } <= set(lines)
    assert lines.count("ValueError") == 1


def test_status_lists_jobs_even_before_the_operator_has_seen_them(call, fake):
    fake.job("old", status=MAPPING)
    del fake.job("new")["status"]
    assert [line.split()[:2] for line in words(call("status").out)[1:]] == [
        ["old", "Mapping"],
        ["new", "Pending"],
    ]
    old, new = json.loads(call("status", "--json").out)
    assert (old["counters"], new["counters"], new["phase"]) == ({"words": 12}, {}, "Pending")
    assert "checkpoint" not in old
    assert "the newest are new, old" in call("status", "typo", status=1).err


def test_status_exits_with_the_verdict_only_when_it_waits(call, fake):
    fake.job(status={"phase": "Failed"})
    call("status", "job")
    call("status", "job", "--wait", status=1)


def test_logs_come_in_the_order_of_the_job_and_can_be_narrowed(call, fake):
    nodes = [{"name": name} for name in ("plan", "map-1", "reduce-1", "map-2", "commit")]
    graph = {"nodes": nodes, "loops": [{"first": 3, "last": 3, "atMost": 10}]}
    checkpoint = json.dumps({"format": 2, "epoch": 1, "graph": graph})
    uid = fake.job(status={"phase": "Succeeded", "checkpoint": checkpoint})["metadata"]["uid"]
    order = ["plan/0", "map-1/2", "map-1/10", "reduce-1/0", "map-2.9/0", "map-2.10/0", "commit/0"]
    files = {"{}/{:0>5}-1-0-1.log".format(*task.split("/")): b"\xff said" for task in order}
    make_files(fake.volume / f".kreduce/space/{uid}.logs", files)
    make_files(fake.volume / ".kreduce/space/other.logs", {"map-1/00007-1-0-1.log": b"not ours"})

    assert [json.loads(x)["task"] for x in call("logs", "job", "--json").out.splitlines()] == order
    assert call("logs", "job", "map-1/2").out == b"==> map-1/2, attempt 1-0-1 <==\n\xff said\n"
    assert call("logs", "job", "map-1").out.count(b"==>") == 2
    assert "map-1/3 has no logs" in call("logs", "job", "map-1/3").err


@pytest.mark.parametrize("command", ["logs", "inspect"])
@pytest.mark.parametrize("task", ["map-1/8", "map-2/0", "reduce/0", "mapper/0"])
def test_a_task_that_the_job_does_not_have_is_refused_with_those_it_has(call, fake, command, task):
    fake.job(status=MAPPING)
    said = call(command, "job", task, status=2).err
    assert f"no {task}: its stages are map-1 (tasks 0 to 7), reduce-1 (tasks 0 to 9)" in said


@pytest.mark.parametrize("task", ["map-1/7", "reduce-1", "plan", "sample-1/0", "map-2.3/0"])
def test_a_task_that_the_job_may_have_is_looked_for(call, fake, task):
    fake.job(status=MAPPING)
    assert f"{task} has no logs" in call("logs", "job", task).err


def test_the_helper_for_a_job_on_s3_has_its_credentials_and_no_claim_or_sidecar(call, fake):
    secret = [{"secretRef": {"name": "keys"}}]
    containers = [{"name": "worker", "envFrom": secret}, {"name": "sidecar", "image": "x"}]
    template = {"spec": {"serviceAccountName": "reader", "containers": containers}}
    paths = {"input": {"paths": ["s3://b/in"]}, "output": {"path": "s3://b/out"}}
    fake.job(template=template, image="huge:1", **paths)
    fake.forbidden.add(("GET", "pods/exec"))  # so that nothing asks for the bucket

    assert "cannot get and create pods/exec in team" in call("output", "job", status=1).err

    (pod,) = fake.created
    (container,) = pod["spec"]["containers"]
    assert (container["envFrom"], container["image"]) == (secret, "kreduce:test")
    assert pod["spec"]["serviceAccountName"] == "reader"
    assert not any("persistentVolumeClaim" in volume for volume in pod["spec"]["volumes"])
    assert not fake.all("pods")


def test_the_helper_joins_no_queue_and_keeps_the_other_labels_of_the_job(call, fake):
    labels = {"kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/pod-group-name": "g", "team": "a"}
    annotations = {"kueue.x-k8s.io/pod-group-total-count": "4", "note": "b"}
    fake.job(template={"metadata": {"labels": labels, "annotations": annotations}})
    call("logs", "job")
    (pod,) = fake.created
    assert "kueue" not in json.dumps(pod)
    assert (pod["metadata"]["labels"]["team"], pod["metadata"]["annotations"]["note"]) == ("a", "b")


def test_output_prints_the_parts_in_order_and_nothing_else(call, fake):
    fake.job()
    make_files(fake.volume / "out", OUTPUT | {"notes": b"mine"})
    assert call("output", "job").out == b"a\t1\n\xff\t2\n"


def test_output_is_decompressed_on_a_terminal_or_if_asked(call, fake, monkeypatch):
    fake.job()
    packed = gzip.compress(b"a\t1\n")
    make_files(fake.volume / "out", {"part-00000.gz": packed, "_SUCCESS": b""})
    assert call("output", "job").out == packed
    assert call("output", "job", "--decompress").out == b"a\t1\n"
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert call("output", "job").out == b"a\t1\n"


def test_output_prints_parquet_as_json_lines(call, fake):
    import pyarrow.parquet

    fake.job()
    folder = make_files(fake.volume / "out", {"_SUCCESS": b""})
    pyarrow.parquet.write_table(pyarrow.table({"a": [1, 2]}), folder / "part-00000.parquet")
    assert call("output", "job").out == b'{"a": 1}\n{"a": 2}\n'


def test_printed_parquet_has_the_values_that_jsonl_output_would(call, fake):
    import pyarrow.parquet

    fake.job()
    folder = make_files(fake.volume / "out", {"_SUCCESS": b""})
    table = pyarrow.table({"b": [b"\xff"], "t": pyarrow.array([1], pyarrow.time64("ns"))})
    pyarrow.parquet.write_table(table, folder / "part-00000.parquet")
    assert call("output", "job").out == b'{"b": "/w==", "t": "00:00:00.000000001"}\n'


def test_a_saved_output_replaces_an_earlier_one_only_if_asked_and_whole(call, fake, here):
    fake.job()
    make_files(fake.volume / "out", OUTPUT)
    earlier = {"part-00007": b"stale", "_SUCCESS": b"", "notes": b"mine"}
    make_files(here / "saved", earlier)
    assert "--overwrite" in call("output", "job", "-o", "saved", status=2).err

    def replace(passed, data):
        if b"Get" in data:
            fake.downward = lambda passed, data: None
        return data

    fake.upward = replace
    call("output", "job", "-o", "saved", "--overwrite", status=1)
    assert files_in(here / "saved") == earlier

    fake.upward = fake.downward = lambda passed, data: data
    call("output", "job", "-o", "saved", "--overwrite")
    assert files_in(here / "saved") == OUTPUT | {"notes": b"mine"}


def test_an_output_that_is_replaced_while_it_is_read_is_not_saved(call, fake, here):
    fake.job()
    folder = make_files(fake.volume / "out", OUTPUT | {"part-00001": bytes(4 << 20)})

    def replace(passed, data):
        if passed > 1000:
            (folder / "part-00000").write_bytes(b"of a later job")
        return data

    fake.downward = replace
    assert "replaced while it was read" in call("output", "job", "-o", "saved", status=1).err
    assert not files_in(here)


@pytest.mark.parametrize(
    ("phase", "marker", "message"),
    [
        ("Succeeded", False, "has no _SUCCESS"),
        ("Failed", True, "failed, so it has no output"),
        ("Reducing", True, "is Reducing, not done"),
    ],
)
def test_output_refuses_what_is_not_the_jobs_complete_result(call, fake, phase, marker, message):
    fake.job(status={"phase": phase})
    make_files(fake.volume / "out", OUTPUT if marker else {"part-00000": b"half"})
    said = call("output", "job", status=1)
    assert (message in said.err, said.out) == (True, b"")


def test_inspect_shows_kept_pairs_here_and_on_the_cluster(call, fake, here):
    make_files(here, {"job.py": OWN_CLASS, "in": b"bc\na\n"})
    keep = ["--set", "storage.keep=true", "--set", "storage.scratch=scratch"]
    kreduce("run", "job.py", "in", "--reducers", 1, "--workers", 1, *keep)
    (file,) = here.glob("scratch/*/map-1/00000-*")

    assert "name the job with --job" in kreduce("inspect", file, status=2).stderr
    assert "one at a time" in kreduce("inspect", file, file, status=2).stderr
    printed = kreduce("inspect", file, "--job", "job.py").stdout
    assert list(map(json.loads, printed.splitlines())) == PAIRS

    uid = fake.job(code=OWN_CLASS.decode())["metadata"]["uid"]
    assert "storage.keep=true" in call("inspect", "job", "map-1/0", status=1).err
    kept = shutil.copytree(file.parents[1], fake.volume / f".kreduce/space/{uid}")
    assert call("inspect", "job", "map-1/0").out.decode() == printed
    shutil.copy(file, kept / "map-1/00000-1-0-9")
    assert "--attempt, one of" in call("inspect", "job", "map-1/0", status=1).err
    assert call("inspect", "job", "map-1/0", "--attempt", "1-0-9").out.decode() == printed


def test_inspect_refuses_a_file_of_another_kind(call, here):
    make_files(here, {"notes": b"text" * 100})
    assert "is not a file of pairs" in call("inspect", "notes", status=1).err
    assert "is a folder: name one file" in call("inspect", ".", status=2).err
