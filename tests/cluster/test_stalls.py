"""A job that cannot get a worker says why, and then goes on or fails."""

import pytest

from tests.cluster.faults import worker_nodes
from tests.cluster.gated import GatedJob
from tests.cluster.harness import api, until

OLD_WORKER = """
import grpc._channel, runpy
channel, call = grpc._channel.Channel, grpc._channel.Channel.unary_unary
channel.unary_unary = lambda self, name, **how: call(self, name.replace(".v3.", ".v2."), **how)
runpy.run_module("kreduce.worker", run_name="__main__")
"""


def worker(**fields):
    return {"spec": {"containers": [{"name": "worker", **fields}]}}


@pytest.mark.parametrize(
    ("spec", "reason", "said"),
    [
        ({"image": "localhost:1/missing:1"}, "ImagePullFailed", "localhost:1/missing:1"),
        ({"resources": {"requests": {"cpu": 1000}}}, "Unschedulable", "Insufficient cpu"),
        ({"template": {"spec": {"hostPID": True}}}, "PodRefused", "violates PodSecurity"),
        ({"template": {"spec": {"nodeSelecter": {}}}}, "PodRefused", "nodeSelecter"),
        ({"storage": {"claimName": "wide"}}, "ClaimNotBound", "ReadWriteMany, class standard"),
    ],
)
def test_it_stalls_with_the_cause_and_fails_at_the_start_timeout(space, spec, reason, said):
    space.volume()
    space.claim("standard", "ReadWriteMany", name="wide")
    job = space.submit(**spec)
    assert said in job.stall(reason)
    job.change(startTimeoutSeconds=1)
    assert said in job.fail("StartTimeout")["message"]
    assert not job.condition("Stalled")
    until(lambda: not job.pods())


def test_it_goes_on_by_itself_as_each_cause_goes_away(space):
    space.volume()
    template = worker(envFrom=[{"secretRef": {"name": "keys"}}])
    template["spec"] |= {"serviceAccountName": "analyst", "nodeSelector": {space.name: "yes"}}
    job = space.submit(template=template)
    assert '"analyst" not found' in job.stall("PodRefused")
    space.create("serviceaccounts", "analyst")
    assert "selector" in job.stall("Unschedulable")
    node = f"/api/v1/nodes/{worker_nodes()[0]}"
    api("PATCH", node, {"metadata": {"labels": {space.name: "yes"}}})
    try:
        until(lambda: 'secret "keys" not found' in job.status["message"])
        space.create("secrets", "keys")
        assert job.complete()["message"] == ""
    finally:
        api("PATCH", node, {"metadata": {"labels": {space.name: None}}})


@pytest.mark.parametrize(
    ("command", "reason", "said"),
    [
        (["python", "-S", "-m", "kreduce.worker"], "BadImage", "has no kreduce"),
        (["no-python"], "BadImage", "has no kreduce"),
        (["python", "-c", OLD_WORKER], "BadImage", "another release of kreduce"),
        (["sh", "-c", "echo it broke; exit 9"], "WorkerCrashed", "status 9: it broke"),
    ],
    ids=["no kreduce", "no python", "old protocol", "broken"],
)
def test_an_image_that_cannot_work_fails_the_job(space, command, reason, said):
    job = space.submit(template=worker(command=command))
    assert said in job.fail(reason)["message"]


def test_a_worker_that_cannot_reach_the_operator_is_reported(space):
    alias = {"ip": "127.0.0.1", "hostnames": ["kreduce.default.svc"]}
    job = space.submit(template={"spec": {"hostAliases": [alias]}})
    assert "kreduce.default.svc:7070" in job.stall("OperatorUnreachable")
    job.change(startTimeoutSeconds=1)
    job.fail("StartTimeout")


def test_many_jobs_in_a_small_quota_all_finish_and_none_times_out(space):
    space.volume()
    space.create("resourcequotas", "few", spec={"hard": {"pods": "0"}})
    quota = f"{space.path}/resourcequotas/few"
    until(lambda: api("GET", quota)["status"].get("used"))
    jobs = [space.submit(f"job{n}", reducers=2, startTimeoutSeconds=600) for n in range(5)]
    impatient = space.submit("impatient", startTimeoutSeconds=1)
    for job in [*jobs, impatient]:
        assert "exceeded quota: few" in job.stall("WaitingForQuota")
    assert impatient.status["phase"] == "Pending"
    impatient.delete()
    api("PATCH", quota, {"spec": {"hard": {"pods": "2"}}})
    for job in jobs:
        job.complete()


def test_a_job_that_waits_for_room_does_not_time_out(space):
    seat, node = f"kreduce.dev/{space.name}", f"/api/v1/nodes/{worker_nodes()[0]}/status"
    api("PATCH", node, {"status": {"capacity": {seat: "1"}, "allocatable": {seat: "1"}}})
    try:
        seated = GatedJob(space, "map", resources={"limits": {seat: 1}})
        seated.held("map")
        waiting = space.submit("waiting", resources={"limits": {seat: 1}})
        assert f"Insufficient {seat}" in waiting.stall("WaitingForRoom")
        waiting.change(startTimeoutSeconds=3)
        witness = space.submit("witness", startTimeoutSeconds=5, resources={"limits": {seat: 2}})
        witness.fail("StartTimeout")
        assert waiting.status["phase"] == "Pending"
        waiting.change(startTimeoutSeconds=600)
        seated.open("map")
        seated.complete()
        waiting.complete()
    finally:
        api("PATCH", node, {"status": {"capacity": {seat: None}, "allocatable": {seat: None}}})
