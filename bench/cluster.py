"""Times jobs on the cluster that kubectl points to, from `kubectl apply` to Complete."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.launch import JOBS, KREDUCE
from bench.results import Reading

NAMESPACE = "kreduce-bench"
CLAIM = "kreduce-data"
IDLE_JOBS, IDLE_SECONDS = 500, 60
Manifest = dict[str, Any]


def _kubectl(*arguments: str, manifest: Manifest | None = None) -> str:
    text = json.dumps(manifest) if manifest else ""
    return subprocess.check_output(["kubectl", "-n", NAMESPACE, *arguments], input=text, text=True)


def _copy(source: str | Path, target: str | Path) -> None:
    subprocess.run([KREDUCE, "cp", "-n", NAMESPACE, source, target], check=True)


def copy_out(name: str, target: Path) -> None:
    _copy(f"{CLAIM}:{name}", target)


def _object(version: str, kind: str, name: str, **spec: object) -> Manifest:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


@contextmanager
def claim_with(source: Path) -> Iterator[None]:
    """A namespace of our own, with a bound claim that holds `source` as `input`."""
    _kubectl("create", "namespace", NAMESPACE)
    try:
        wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
        _kubectl("apply", "-f-", manifest=_object("v1", "PersistentVolumeClaim", CLAIM, **wanted))
        _copy(source, f"{CLAIM}:input")
        yield
    finally:
        _kubectl("delete", "namespace", NAMESPACE)


def _time(manifest: Manifest, work: Path, limit: float) -> Reading:
    name = f"{manifest['kind']}/bench"
    wait = ["kubectl", "-n", NAMESPACE, "wait", "--for=condition=Complete", f"--timeout={limit}s"]
    start = time.perf_counter()
    _kubectl("apply", "-f-", manifest=manifest)
    status = subprocess.run([*wait, name], capture_output=True).returncode
    seconds = time.perf_counter() - start
    (work / "log").write_text(_kubectl("get", name, "-o", "jsonpath={.status}"))
    _kubectl("delete", name, "--cascade=foreground")
    return Reading(seconds, status)


def run_kreduce(job: str, fields: Manifest, work: Path, limit: float) -> Reading:
    spec = {
        "code": (JOBS / f"{job}.py").read_text(),
        "input": {"paths": ["input"]},
        "output": {"path": "output", "overwrite": True},
        **fields,
    }
    reading = _time(_object("kreduce.dev/v1", "MapReduceJob", "bench", **spec), work, limit)
    if reading.status == 0:
        copy_out("output", work / "out")
    return reading


@contextmanager
def upheaval(step: str) -> Iterator[None]:
    """As the step goes on, it gets more workers, two are killed, and the operator restarts."""

    def wait_until(percent: int) -> None:
        path = "jsonpath={.items[0].status.current.percent}"
        ask = "get", "mrjobs", "-o", path, "--ignore-not-found"
        while int(_kubectl(*ask) or 0) < percent:
            assert not is_over.wait(0.5), "the job has ended before its faults"

    def strike() -> None:
        wait_until(10)
        change = json.dumps({"spec": {"steps": {step: {"workers": 4}}}})
        _kubectl("patch", "mrjob/bench", "--type=merge", "-p", change)
        for percent in 30, 45:
            wait_until(percent)
            pod = _kubectl("get", "pods", "-o", "name", "-l", "kreduce.dev/job-uid").split()[0]
            _kubectl("delete", pod, "--force")
        wait_until(60)
        _kubectl("rollout", "restart", "-n", "default", "deploy/kreduce")

    is_over = threading.Event()
    with ThreadPoolExecutor() as pool:
        struck = pool.submit(strike)
        try:
            yield
        finally:
            is_over.set()
        struck.result()


def hold_idle_jobs(work: Path, limit: float) -> Reading:
    """Half are suspended, and half have ended. The reading's CPU is the operator's."""
    spec = {"app": "wordcount", "input": {"paths": ["input"]}, "suspend": True}
    jobs = [
        _object("kreduce.dev/v1", "MapReduceJob", f"idle-{n}", **spec, output={"path": path})
        for n in range(IDLE_JOBS)
        for path in [f"out-{n}" if n % 2 else "/nowhere"]  # which fails the job at once
    ]
    _kubectl("create", "-f-", manifest={"apiVersion": "v1", "kind": "List", "items": jobs})
    deadline, phases = time.monotonic() + limit, "jsonpath={.items[*].status.phase}"
    while len(_kubectl("get", "mrjobs", "-o", phases).split()) < IDLE_JOBS:
        assert time.monotonic() < deadline, "the operator has not seen all jobs"
        time.sleep(1)
    start, cpu = time.perf_counter(), _operator_cpu()
    time.sleep(IDLE_SECONDS)
    cpu = _operator_cpu() - cpu
    return Reading(time.perf_counter() - start, cpu=cpu)


def _operator_cpu() -> float:
    stat = _kubectl("exec", "-n", "default", "deploy/kreduce", "--", "cat", "/proc/1/stat").split()
    return (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")


def run_batch_job(work: Path, limit: float) -> Reading:
    """One pod that starts Python and ends, on the operator's image and the same claim."""
    path = "jsonpath={.items[0].spec.template.spec.containers[0].image}"
    image = _kubectl("get", "deploy", "-A", "--field-selector=metadata.name=kreduce", "-o", path)
    container = {
        "name": "python",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["python", "-c", "pass"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    pod = {
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": CLAIM}}],
    }
    return _time(_object("batch/v1", "Job", "bench", template={"spec": pod}), work, limit)
