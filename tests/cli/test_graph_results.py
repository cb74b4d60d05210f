"""status, logs, output and inspect, for a job with several steps and outputs."""

import json
import os

from kreduce.output.folder import list_results
from kreduce.output.receipt import RECEIPT, write_receipt
from tests.cli.files import files_in, make_files
from tests.cli.test_results import words
from tests.command import kreduce

STATUS = {
    "phase": "Succeeded",
    "steps": [
        {"name": "good", "state": "Done", "sources": ["input docs"], "outputs": ["rejected"]},
        {"name": "Best of", "state": "Done", "sources": ["good"], "outputs": ["kept"]},
    ],
    "stages": [
        {"name": "map-good", "total": 2, "completed": "0-1"},
        {"name": "reduce-best_of", "total": 1, "completed": "0"},
    ],
}
KEPT = {"_SUCCESS": b"", "year=1/part-00000": b"one\n", "year=2/part-00000": b"two\n"}
OUTPUT = {f"kept/{name}": data for name, data in KEPT.items()} | {
    "rejected/part-00000": b"bad\n",
    "rejected/_SUCCESS": b"",
    "_SUCCESS": b"kept\nrejected\n",
}
JOIN = b"""
from kreduce import Input, Output, Step, to

def sort(path, line):
    yield line, 1
    yield to("loud", line.upper(), 2)

split = Step(sort, source=Input())
both = Step(reducer=lambda key, a, b: [(key, sum(a) + sum(b))], source=[split, split["loud"]])
outputs = [Output(both)]
"""


def test_status_shows_what_each_step_reads_and_writes(call, fake):
    fake.job(status=STATUS)
    lines = words(call("status", "job").out)
    assert {"good Done input docs rejected", "Best of Done good kept"} <= set(lines)


def test_logs_take_every_stage_of_a_graph_and_come_in_the_order_of_its_run(call, fake):
    old = {"name": "rounds-best_of", "total": 4, "rounds": 2, "step": "Best of"}
    first = ["sample-good", "map-good@2", "map-good@10", "merge-good@2", "reduce-good"]
    a_round = ["lookup-map-best_of@1", "map-best_of@1", "merge-best_of@1", "reduce-best_of"]
    a_round += ["lookup-keep-best_of@tag0", "keep-best_of@tag0", "until-best_of"]
    rounds = [f"{stage}.{round}" for round in (1, 2, 10) for stage in a_round]
    last = ["commit-schemas", "commit-rewrite", "commit-begin", "commit-place", "commit", "clean"]
    order = ["plan", *(each for stage in first for each in (f"lookup-{stage}", stage))]
    order += ["map-best_of@2"]
    nodes = [{"name": name, "step": "Best of" * ("best_of" in name)} for name in order + a_round]
    loop = {"first": len(order), "last": len(nodes) - 1, "atMost": 10}
    graph = {"nodes": nodes + [{"name": name} for name in last[:-1]], "loops": [loop]}
    checkpoint = json.dumps({"format": 2, "epoch": 1, "graph": graph})
    status = STATUS | {"stages": [*STATUS["stages"], old], "checkpoint": checkpoint}
    uid = fake.job(status=status)["metadata"]["uid"]
    order += [*rounds, *last]
    files = {f"{stage}/00000-1-0-1.log": b"said" for stage in order}
    make_files(fake.volume / f".kreduce/space/{uid}.logs", files)

    def stages(*task):
        printed = map(json.loads, call("logs", "job", *task, "--json").out.splitlines())
        return [log["task"].removesuffix("/0") for log in printed]

    assert stages() == order
    assert stages("rounds-best_of") == rounds[: 2 * len(a_round)]
    assert stages("lookup-reduce-good") + stages("commit-place/0") == [order[9], "commit-place"]


def test_output_prints_all_outputs_under_their_names_or_just_one(call, fake):
    fake.job(status=STATUS)
    make_files(fake.volume / "out", OUTPUT)
    headings = b"==> kept/year=1 <==\none\n==> kept/year=2 <==\ntwo\n==> rejected <==\nbad\n"
    assert call("output", "job").out == headings
    assert call("output", "job", "rejected").out == b"bad\n"
    assert "its outputs are rejected, kept" in call("output", "job", "other", status=2).err


def test_output_is_refused_once_its_files_are_not_those_of_the_receipt(call, fake):
    uid = fake.job(status=STATUS)["metadata"]["uid"]
    make_files(fake.volume / "out", OUTPUT)
    parts = {p: e for p, e in list_results(f"{fake.volume}/out").items() if e.name != "_SUCCESS"}
    write_receipt(f"{fake.volume}/.kreduce/space/{uid}.logs/{RECEIPT}", parts, parents=True)
    call("output", "job")
    os.utime(fake.volume / "out/rejected/part-00000", ns=(0, 0))
    for name in ([], ["rejected"]):
        assert "replaced or changed" in call("output", "job", *name, status=1).err
    assert b"one" in call("output", "job", "kept").out


def test_saving_replaces_earlier_outputs_and_partitions(call, fake, here):
    fake.job(status=STATUS)
    make_files(fake.volume / "out", OUTPUT)
    earlier = {"_SUCCESS": b"kept\nold\n", "old/part-00000": b"", "kept/year=9/part-00000": b""}
    make_files(here / "all", earlier | {"mine/notes": b"mine"})
    call("output", "job", "-o", "all", "--overwrite")
    assert files_in(here / "all") == OUTPUT | {"mine/notes": b"mine"}
    call("output", "job", "kept", "-o", "one")
    assert files_in(here / "one") == KEPT


def test_saving_a_trial_does_not_replace_a_full_output(call, fake, here):
    fake.job(status=STATUS)
    make_files(fake.volume / "out", OUTPUT | {"_LIMITED": b"5\n"})
    make_files(here / "full", OUTPUT)
    assert "only a trial" in call("output", "job", "-o", "full", "--overwrite", status=2).err
    assert files_in(here / "full") == OUTPUT


def test_inspect_shows_each_of_the_files_that_a_task_wrote(call, fake, here):
    make_files(here, {"job.py": JOIN, "in": b"a\n"})
    keep = ["--set", "storage.keep=true", "--set", "storage.scratch=scratch"]
    kreduce("run", "job.py", "in", "--reducers", 1, "--workers", 1, *keep)
    uid = fake.job(code=JOIN.decode())["metadata"]["uid"]
    (kept,) = (folder.parent for folder in here.glob("scratch/*/map-split"))
    (fake.volume / ".kreduce/space").mkdir(parents=True)
    kept.rename(fake.volume / f".kreduce/space/{uid}")
    pairs = map(json.loads, call("inspect", "job", "map-split/0").out.splitlines())
    assert [(pair["key"], pair["value"]) for pair in pairs] == [("a", 1), ("A", 2)]
