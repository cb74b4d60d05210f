"""Jobs as people write them."""

import json
import os
import re
import subprocess
import time

import pytest

from tests.books import checksum
from tests.cluster import faults
from tests.cluster.gated import GatedJob
from tests.cluster.harness import IMAGE, ROOT, Job, api, environment, operator_metrics, until
from tests.cluster.texts import CHECKSUM
from tests.command import output_lines

LOCKED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def test_the_example_runs_and_runs_again_after_delete_and_apply(space):
    example = ROOT / "wordcount-job.yaml"
    for _ in range(2):
        space.kubectl("apply", "-f", example)
        space.kubectl("wait", "--for=condition=Complete", "mrjob/wordcount", "--timeout=120s")
        header, row = space.kubectl("get", "mrjobs").stdout.splitlines()
        assert header.split() == ["NAME", "PHASE", "MAPS", "REDUCES", "WORKERS", "AGE", "MESSAGE"]
        assert re.match(r"wordcount +Succeeded +(\d+)/\1 +2/2 +0 ", row)
        assert "unchanged" in space.kubectl("apply", "-f", example).stdout
        job = Job(space, "wordcount")
        until(lambda job=job: {"Started", "Completed"} <= set(job.events()))
        space.kubectl("delete", "-f", example)
    counted = output_lines(space.volume() / "licence-words")
    assert any(line.startswith("License\t") for line in counted)


@pytest.mark.parametrize(("storage", "nodes"), [("standard", 1), ("shared", 2)])
def test_the_texts_are_counted_though_a_pod_is_deleted_in_each_phase(space, clean, storage, nodes):
    if storage == "standard":
        space.submit("binds-the-claim").complete()
    job = GatedJob(space, "map", "reduce", maxAttempts=1)
    victim, _ = job.held("map", 2)
    assert len(set(job.nodes().values())) == nodes
    faults.delete_pod(job, victim.pod)
    job.rerun(victim)
    job.open("map")
    (victim,) = job.held("reduce")
    faults.delete_pod(job, victim.pod)
    job.rerun(victim)
    job.open("reduce")
    failures = job.complete_like(clean)["failures"]
    # The deletion itself freed the tasks, and not the end of their leases.
    assert [f["message"].endswith("was deleted") for f in failures] == [True, True]


def test_all_jobs_on_a_one_node_claim_share_a_node_though_its_volume_could_be_anywhere(space):
    space.claim("shared", "ReadWriteOnce")
    jobs = [GatedJob(space, "map", name=name) for name in ("one", "two")]
    for job in jobs:
        job.held("map", 2)
    assert len({node for job in jobs for node in job.nodes().values()}) == 1


def test_a_volume_that_only_root_may_write_to_works(space):
    folder = space.volume("holder") / "locked"
    folder.mkdir(mode=0o755)
    anywhere = {"key": "kubernetes.io/os", "operator": "Exists"}
    volume = {
        "local": {"path": str(folder)},
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [anywhere]}]}},
    }
    api("POST", "/api/v1/persistentvolumes", {"metadata": {"name": space.name}, "spec": volume})
    try:
        space.claim("", "ReadWriteOnce", volumeName=space.name)
        space.submit().complete()
        assert folder.stat().st_uid == os.getuid()
        assert output_lines(folder / "job")
    finally:
        api("DELETE", f"/api/v1/persistentvolumes/{space.name}")


def test_the_template_reaches_the_pod_and_a_sidecar_holds_nothing_up(space, clean):
    space.create("serviceaccounts", "analyst")
    toleration = {"key": "spot", "operator": "Exists"}
    worker = {
        "name": "worker",
        "env": [{"name": "COLOUR", "value": "teal"}],
        "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
    }
    sidecar = {
        "name": "proxy",
        "image": IMAGE,
        "command": ["sleep", "1d"],
        "securityContext": LOCKED,
    }
    template = {
        "metadata": {"annotations": {"team": "a"}, "labels": {"team": "b"}},
        "spec": {
            "serviceAccountName": "analyst",
            "tolerations": [toleration],
            "volumes": [{"name": "cache", "emptyDir": {}}],
            "containers": [sidecar, worker],
        },
    }
    job = GatedJob(space, "map", workers=1, template=template, resources={"limits": {"cpu": 0.5}})
    job.held("map")
    (pod,) = job.pods().values()
    assert (pod["metadata"]["annotations"]["team"], pod["metadata"]["labels"]["team"]) == ("a", "b")
    assert pod["spec"]["serviceAccountName"] == "analyst"
    assert toleration in pod["spec"]["tolerations"]
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "500m", "memory": "1Gi"}
    probe = "echo $COLOUR; ls -d /cache"
    said = space.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", probe).stdout
    assert said.split() == ["teal", "/cache"]
    job.open("map")
    job.complete_like(clean)


def test_files_from_is_waited_for_and_then_fixed(space):
    folder = space.volume()
    (folder / "gate").touch()
    code = """
import os, time, helper
def mapper(path, line):
    open("/data/arrived", "w").close()
    while os.path.exists("/data/gate"):
        time.sleep(0.05)
    yield helper.WORD + open("side.txt").read(), 1
def reducer(key, values):
    yield key, None
"""
    job = space.submit(code=code, filesFrom="helpers", workers=1)
    assert 'configmap "helpers" not found' in job.stall("PodNotStarted")
    space.create("configmaps", "helpers", data={"helper.py": "WORD = 'first'", "side.txt": " text"})
    until((folder / "arrived").exists)
    api("DELETE", f"{space.path}/configmaps/helpers")
    faults.delete_pod(job, *job.pods())
    until(lambda: job.status["failures"])
    (folder / "gate").unlink()
    job.complete()
    assert output_lines(folder / "job") == ["first text"]


def test_a_failed_job_keeps_its_traceback_and_logs_after_its_pods_are_gone(space):
    code = "def mapper(path, line):\n    print('looking at it')\n    yield line, 1 / 0\n"
    job = space.submit(code=code, maxAttempts=2)
    status = job.fail("JobError")
    until(lambda: not job.pods())
    assert "ZeroDivisionError" in status["message"]
    assert "yield line, 1 / 0" in status["failures"][-1]["traceback"]
    assert "BSD" in status["failures"][-1]["input"]
    assert "JobError" in job.events()
    logs = list(space.volume().glob(f".kreduce/*/{job.uid}.logs/map-1/*.log"))
    assert len(logs) == 2
    assert "looking at it" in logs[0].read_text()
    assert not (space.volume() / "job").exists()
    metrics = operator_metrics()
    assert re.search(r'kreduce_jobs_finished_total\{reason="JobError"\} [1-9]', metrics)
    assert re.search(r'kreduce_jobs\{phase="Failed"\} [1-9]', metrics)


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"input": {"paths": ["x"], "splitSize": "0"}}, "is not a size"),
        ({"output": {"path": "/tmp/out"}}, "would be lost with the pod"),
        ({"template": {"spec": {"containers": ["worker"]}}}, "is not a pod template"),
        ({"params": {"table": "x" * 1_400_000}}, "may have 700Ki"),
    ],
    ids=["size", "output", "template", "huge"],
)
def test_a_job_that_could_never_work_fails_without_a_pod(space, spec, said):
    job = space.submit(**spec)
    assert said in job.fail("InvalidJob")["message"]
    assert not job.pods()


def test_a_bad_spec_is_refused_at_apply(space):
    for spec, said in [
        ({"app": "wordcount", "code": "x = 1"}, "exactly one of app"),
        ({"workers": 0}, "spec.workers"),
        ({"wokers": 2}, "unknown field"),
        ({"input": {"paths": [""]}}, "spec.input.paths"),
        ({"input": {"paths": ["x"], "splitSize": "64KB"}}, "spec.input.splitSize"),
        ({"resources": {"limit": {}}}, "unknown field"),
    ]:
        done = space.kubectl("apply", "-f-", stdin=json.dumps(space.manifest(**spec)), check=False)
        assert said in done.stderr
    assert "Files, folders, globs" in space.kubectl("explain", "mrjob.spec.input.paths").stdout


def test_a_changed_fixed_field_is_refused_by_name_with_a_way_out_that_works(space):
    first = {"suspend": True, "template": {"spec": {"priority": 0}}, "reducers": 2}
    space.kubectl("apply", "-f-", stdin=json.dumps(space.manifest(**first)))
    for field, value in [
        ("output", {"path": "elsewhere"}),
        ("template", {"spec": {"priority": 1}}),
        ("image", "added"),
        ("reducers", None),
    ]:
        changed = json.dumps(space.manifest(**first | {field: value}))
        refusal = space.kubectl("apply", "-f-", stdin=changed, check=False).stderr
        assert f"{field} is fixed" in refusal
        assert "kubectl replace --force" in refusal
    space.kubectl("replace", "--force", "-f-", stdin=changed)
    space.kubectl(
        "apply", "-f-", stdin=json.dumps(space.manifest(**first | {"reducers": None, "workers": 9}))
    )


def test_a_second_job_waits_for_the_writer_of_its_output(space):
    first = GatedJob(space, "map", name="older", workers=1)
    first.held("map")
    texts = {"paths": ["texts"]}
    second = space.submit("newer", input=texts, output={"path": "/data/older/", "overwrite": True})
    assert "job older" in second.stall("OutputBusy")
    assert not second.pods()
    first.open("map")
    assert second.complete()["completionTime"] >= first.complete()["completionTime"]
    assert checksum(first.folder / "older") == CHECKSUM


@pytest.mark.alone
def test_twenty_thousand_tasks_keep_the_status_small_and_its_writes_few(space):
    (space.volume() / "lines").write_text("123456789\n" * 20_000)
    watch = [
        "kubectl",
        "-n",
        space.name,
        "get",
        "mrjobs",
        "--watch",
        "-o",
        'jsonpath={.status}{"\\n"}',
    ]
    code = "import kreduce\ndef mapper(path, line):\n    kreduce.count('lines')\n    return ()\n"
    code += "def reducer(key, values):\n    return ()\n"
    with subprocess.Popen(watch, stdout=subprocess.PIPE, text=True, env=environment()) as watcher:
        try:
            start = time.monotonic()
            job = space.submit(code=code, input={"paths": ["lines"], "splitSize": 10}, workers=2)
            sizes = []
            for line in watcher.stdout:
                sizes.append(len(line))
                if "completionTime" in line:
                    break
            seconds = time.monotonic() - start
        finally:
            watcher.kill()
    status = job.complete()
    assert (status["maps"], status["counters"]["lines"]) == ("20000/20000", 20_000)
    print(f"{len(sizes)} writes in {seconds:.1f} s, the largest of {max(sizes)} bytes")
    assert max(sizes) < 32 * 1024
    at_once = 7  # its creation, its epoch, the end of each of four stages, and its verdict
    assert len(sizes) <= 2 * seconds + at_once
