"""Each fault, in the middle of a job, leaves the output and the counters of a clean run."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster import faults
from tests.cluster.gated import GatedJob
from tests.cluster.harness import (
    ROOT,
    api,
    helm_upgrade,
    kubectl,
    operator_metrics,
    operator_pod,
    run,
    until,
)

SMALL = {"limits": {"memory": "200Mi"}}
KILLABLE = {"spec": {"shareProcessNamespace": True}}  # a container's process 1 ignores SIGKILL


def test_an_evicted_pod_is_not_charged(space, clean):
    job = GatedJob(space, "map", maxAttempts=1, workers=1)
    (victim,) = job.held("map")
    faults.evict_pod(job, victim.pod)
    job.rerun(victim)
    job.open("map")
    assert "evicted" in job.complete_like(clean)["failures"][0]["message"]
    assert "WorkerLost" in job.events()


def test_a_task_that_runs_out_of_memory_once_runs_again(space, clean):
    job = GatedJob(space, "map", resources=SMALL, workers=1)
    (victim,) = job.held("map")
    job.order("overeat", victim.pod)
    until(lambda: job.status["failures"])
    job.open("map")
    assert job.complete_like(clean)["failures"][0]["reason"] == "OutOfMemory"


def test_a_container_that_is_killed_once_charges_no_task(space, clean):
    job = GatedJob(space, "map", template=KILLABLE, maxAttempts=1, workers=1, processes=2)
    victim, _ = job.held("map", 2)
    job.order("kill", victim.pod)
    until(lambda: job.status["failures"])
    job.open("map")
    job.complete_like(clean)


@pytest.mark.parametrize(
    ("death", "reason", "said"),
    [
        ("[b'x' * 50_000_000 for _ in range(100)]", "OutOfMemory", ["300Mi", "maxMemory"]),
        ("os.kill(os.getppid(), 9), time.sleep(60)", "TaskCrashed", ["200Mi"]),
    ],
    ids=["the task", "the container"],
)
def test_a_task_that_always_dies_names_itself_its_input_and_the_limit(space, death, reason, said):
    code = f"import os, time\ndef mapper(path, line):\n    yield {death}\n"
    job = space.submit(
        code=code, resources=SMALL, template=KILLABLE, maxAttempts=2, maxMemory="300Mi"
    )
    message = job.fail(reason)["message"]
    for part in ("map-1 task 0", "2 failed attempts", "/usr/share/common-licenses/BSD", *said):
        assert part in message


def test_workers_go_on_while_status_writes_fail_with_500(space, clean):
    job = GatedJob(space, "map", workers=1)
    job.held("map")
    hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    rule = {"apiGroups": ["kreduce.dev"], "apiVersions": ["v1"], "operations": ["UPDATE"]}
    hook = {
        "name": "missing.kreduce.dev",
        "clientConfig": {"service": {"namespace": space.name, "name": "missing"}},
        "rules": [rule | {"resources": ["mapreducejobs/status"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    api("POST", hooks, {"metadata": {"name": space.name}, "webhooks": [hook]})
    try:
        probe = "patch", "mrjob/job", "--subresource=status", "--type=merge", "-p={}"
        until(lambda: "InternalError" in space.kubectl(*probe, check=False).stderr)
        job.open("map")
        job.held("map", 5)
        until(lambda: "OperatorError" in job.events())
        assert not job.arrivals("reduce")  # no reader starts before the winners are saved
    finally:
        api("DELETE", f"{hooks}/{space.name}")
    job.complete_like(clean)
    assert len(job.arrivals("map", "free")) == 8


def test_an_operator_that_finds_a_higher_epoch_stands_back_and_later_takes_a_new_one(space, clean):
    job = GatedJob(space, "map", workers=1)
    job.held("map")
    status = until(lambda: (s := job.status)["maps"] == "3/8" and s)
    checkpoint = status["checkpoint"].replace('"epoch":1', '"epoch":7')
    api("PATCH", f"{job.url}/status", {"status": {"epoch": 7, "checkpoint": checkpoint}})
    job.open("map")
    assert job.complete_like(clean)["epoch"] == 8
    assert "OperatorError" in job.events()


@pytest.mark.alone
@pytest.mark.parametrize("how", ["kill", "cut"])
def test_the_tasks_of_a_lost_node_run_again_elsewhere(space, clean, how):
    faults.kill_operator()  # a new one suspects no node, so the workers spread
    node = faults.spare_node()
    job = GatedJob(space, "map", "reduce", maxAttempts=1)
    (victim,) = [each for each in job.held("map", 2) if job.nodes()[each.pod] == node]
    with faults.node_down(node, how):
        rerun = job.rerun(victim)
        assert job.nodes()[rerun.pod] != node
        job.open("map")  # on a node that is only cut off, a zombie now finishes its task
        job.held("reduce")
    job.open("reduce")
    job.complete_like(clean)
    assert "NodeLost" in job.events()


@pytest.mark.alone
def test_the_operator_may_be_killed_in_each_phase(space, clean):
    gates = {"load": 1, "map": 2, "reduce": 1, "commit": 1}
    job = GatedJob(space, *gates, maxAttempts=1)
    pods = set()
    for epoch, (gate, count) in enumerate(gates.items(), 2):
        job.held(gate, count)
        until(lambda gate=gate: gate != "map" or job.status["maps"] == "3/8")
        pods |= set(job.pods())
        faults.kill_operator()
        until(lambda epoch=epoch: job.status["epoch"] >= epoch and job.status["workers"])
        assert pods <= set(job.pods())
        job.open(gate)
    job.complete_like(clean)
    assert len(job.arrivals("free")) == 3


@pytest.mark.alone
@pytest.mark.timeout(900)
def test_workers_go_on_while_the_api_server_is_away_for_a_minute(space, clean):
    job = GatedJob(space, "map", "reduce", maxAttempts=1, startTimeoutSeconds=30)
    job.held("map", 2)
    pods, operator = set(job.pods()), operator_pod()["status"]["containerStatuses"]
    with faults.api_away():
        time.sleep(50)  # the length of the outage is what is tested
        job.open("map")
        job.held("map", 5)
        time.sleep(10)
    job.held("reduce")
    assert set(job.pods()) == pods
    job.open("reduce")
    assert job.complete_like(clean)["failures"] == []
    assert len(job.arrivals("map", "free")) == 8
    assert operator_pod()["status"]["containerStatuses"] == operator
    faults.wait_until_services_follow_pods(space)


@pytest.mark.alone
def test_workers_go_on_while_the_api_server_answers_429(space, clean):
    job = GatedJob(space, "map", workers=1)
    job.held("map")

    def a_burst_is_throttled():
        with ThreadPoolExecutor(8) as pool:
            names = [f"burst-{len(burst) + n}" for n in range(8)]
            burst.extend(pool.map(lambda name: space.submit(name, suspend=True), names))
        return 'code="429"' in operator_metrics()

    burst = []
    with faults.operator_throttled():
        until(a_burst_is_throttled)
        job.open("map")
        job.complete_like(clean)
        until(lambda: all(each.condition("Suspended") for each in burst))
    assert len(job.arrivals("map", "free")) == 8


@pytest.mark.alone
def test_upgrade_and_uninstall_lose_no_job_and_bring_new_fields(space, clean, tmp_path):
    job = GatedJob(space, "map", "reduce", workers=1)
    doomed = GatedJob(space, "map", name="doomed", workers=1)
    job.held("map")
    doomed.held("map")
    pods = set(job.pods())
    chart = shutil.copytree(ROOT / "helm" / "kreduce", tmp_path / "chart")
    crd, indent = chart / "templates" / "crd.yaml", "\n" + " " * 14
    novelty = f"{indent}novelty: {{type: string}}{indent}app:"
    crd.write_text(crd.read_text().replace(f"{indent}app:", novelty))
    try:
        helm_upgrade("--set", "podLabels.release=next", chart=chart)
        assert '"novelty"' in kubectl("get", "crd/mapreducejobs.kreduce.dev", "-ojson").stdout
        job.open("map")
        job.held("reduce")
        run("helm", "uninstall", "kreduce", "--wait")
        doomed.delete()
        until(lambda: not doomed.pods())
    finally:
        helm_upgrade()
    assert set(job.pods()) == pods
    job.open("reduce")
    job.complete_like(clean)
    assert len(job.arrivals("free")) == 3
