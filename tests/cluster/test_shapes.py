"""Pods of a step's own shape, and pods with more memory."""

import json

import pytest

from kreduce.model.shapes import GPU
from tests.cluster import faults
from tests.cluster.gated import GatedJob
from tests.cluster.harness import api, until
from tests.command import output_lines

THREE_STEPS = """
import os
from sitecustomize import arrive
from kreduce import Input, Output, Step

def read(path, text):
    arrive("before", "any")
    yield path, None

def embed(path, _):
    arrive("gpu", device := os.environ["CUDA_VISIBLE_DEVICES"])
    yield path, device

def write(path, device):
    arrive("after", "any")
    yield path, device

texts = Step(read, source=Input(format="files"))
embedded = Step(embed, source=texts, resources={"gpu": 2}, workers=1)
outputs = [Output(Step(write, source=embedded))]
"""
HUNGRY = (
    "def mapper(path, text):\n    yield 'held', len(b'x' * (400 << 20))\ninput_format = 'files'"
)
SMALL = {"limits": {"memory": "256Mi"}}


@pytest.fixture
def two_gpus():
    node = f"/api/v1/nodes/{faults.worker_nodes()[0]}/status"
    api("PATCH", node, {"status": {"capacity": {GPU: "2"}, "allocatable": {GPU: "2"}}})
    yield
    api("PATCH", node, {"status": {"capacity": {GPU: None}, "allocatable": {GPU: None}}})


def gpus(job):
    """Of each of the job's pods."""
    containers = (pod["spec"]["containers"][0] for pod in job.pods().values())
    return [int(each["resources"]["limits"].get(GPU, 0)) for each in containers]


@pytest.mark.alone
def test_gpu_pods_exist_only_during_their_step(space, two_gpus):
    job = GatedJob(space, "before", "gpu", "after", code=THREE_STEPS, workers=1, cache="cache")
    job.held("before")
    assert gpus(job) == [0]
    job.open("before")
    first = job.held("gpu", 2)
    assert sorted(arrival.task for arrival in first) == ["0", "1"]
    until(lambda: gpus(job) == [2] and job.status["steps"][1].get("workers") == 1)

    epoch = job.status["epoch"]
    faults.kill_operator()
    until(lambda: job.status["epoch"] > epoch and job.status["workers"])
    assert list(job.pods()) == [first[0].pod]
    job.change(suspend=True)
    until(lambda: not job.pods())
    job.change(suspend=False)
    job.held("gpu", 4)
    assert gpus(job) == [2]

    job.open("gpu")
    job.held("after")
    until(lambda: gpus(job) == [0])
    job.open("after")
    assert [step["workers"] for step in job.complete()["steps"]] == [1, 1, 1]
    assert len(output_lines(job.folder / "job")) == 8

    # No GPU pod could start now, and the cache needs none.
    space.create("resourcequotas", "no-gpus", spec={"hard": {f"requests.{GPU}": "0"}})
    again = space.submit("again", **job.spec | {"output": {"path": "again"}})
    assert [step["reusedPercent"] for step in again.complete()["steps"]] == [100] * 3


def test_a_shape_that_no_node_offers_stalls_with_the_steps_name(space):
    step = {"resources": {"limits": {"kreduce.dev/nothing": 1}}}
    job = space.submit(steps={"1": step})
    assert job.stall("Unschedulable").startswith("step 1: no node can take a worker")
    job.change(steps={"1": {"workers": 2, "rate": "5/s"}, "2": {"workers": 1}})
    for steps, field in [
        ({"1": {"resources": {"limits": {"kreduce.dev/nothing": 2}}}}, "resources"),
        ({"3": {"template": {"spec": {}}}}, "template"),
        (None, "resources"),
    ]:
        patch = json.dumps({"spec": {"steps": steps}})
        done = space.kubectl("patch", "mrjob", job.name, "--type=merge", "-p", patch, check=False)
        assert f"steps.NAME.{field} is fixed" in done.stderr


def test_a_task_gets_more_memory_though_the_quota_has_room_for_one_pod(space):
    folder = space.volume()
    space.create("resourcequotas", "one", spec={"hard": {"pods": "1"}})
    status = space.submit(code=HUNGRY, resources=SMALL, maxAttempts=1).complete()
    assert [failure["reason"] for failure in status["failures"]] == ["OutOfMemory"]
    assert output_lines(folder / "job") == [f"held\t{400 << 20}"]


def test_a_job_fails_for_the_memory_if_no_larger_pod_can_start(space):
    space.volume()
    limits = [{"type": "Container", "max": {"memory": "300Mi"}}]
    space.create("limitranges", "small", spec={"limits": limits})
    job = space.submit(code=HUNGRY, resources=SMALL)
    job.stall("PodRefused")
    job.change(startTimeoutSeconds=1)
    message = job.fail("OutOfMemory")["message"]
    assert "map-1 task 0 ran out of memory" in message
    assert "512Mi" in message
