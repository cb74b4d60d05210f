"""Real programs on the cluster: in many rounds, and with packages of their own."""

import random
import subprocess
import sys
import zipfile
from contextlib import contextmanager

import pytest

from tests.cluster import faults
from tests.cluster.gated import GatedJob
from tests.cluster.harness import CLUSTER, IMAGE, cluster, helm_upgrade, until
from tests.command import kreduce, output_lines

HELD_PAGERANK = """
import os, time
import kreduce
from kreduce_apps import pagerank

def next_rank(page, values):
    if page == "0":
        kreduce.count("round", kreduce.counters["round"] + 1)
        while kreduce.counters["round"] == 2 and os.path.exists("/data/gate"):
            time.sleep(0.05)
    return pagerank.next_rank(page, values)

first, _, last = pagerank.steps
step = kreduce.Step(mapper=pagerank.share, reducer=next_rank)
steps = [first, kreduce.Repeat(step, until=pagerank.settled, at_most=100), last]
"""


@pytest.mark.alone
def test_pagerank_gives_the_clean_ranks_though_the_operator_is_killed_in_round_three(space):
    folder, chance = space.volume(), random.Random(1)
    links = (chance.sample(range(200), chance.randint(0, 6)) for _ in range(200))
    lines = (" ".join(map(str, [page, *targets])) for page, targets in enumerate(links))
    (folder / "links").write_text("\n".join(lines))
    (folder / "gate").touch()
    job = space.submit(code=HELD_PAGERANK, input={"paths": ["links"]}, workers=2, reducers=2)

    def held():
        stages = {stage["name"]: stage for stage in job.status.get("stages", [])}
        return stages.get("reduce-2.3", {}).get("completed") and job.status["workers"] == 2

    until(held)
    pods = set(job.pods())
    faults.kill_operator()
    until(lambda: job.status["epoch"] == 2 and job.status["workers"])
    assert set(job.pods()) == pods
    (folder / "gate").unlink()
    status = job.complete()

    clean = kreduce("run", "pagerank", folder / "links", "--reducers", 2)
    assert output_lines(folder / "job") == clean.stdout.splitlines()
    assert f"pages: {status['counters']['pages']}\n" in clean.stderr
    assert status["stages"][2]["name"] == "rounds-2"


SHOUT = "from shout import loud\ndef map_task(records): yield None, loud('it works')"


def write_wheel(folder):
    path = folder / "shout-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("shout.py", "loud = str.upper")
        wheel.writestr(
            "shout-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: shout\nVersion: 1"
        )
        wheel.writestr("shout-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("shout-1.dist-info/RECORD", "")
    return path


@contextmanager
def served(folder, address):
    command = [CLUSTER, "exec", sys.executable, "-um", "http.server", "-b", address, "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://{address}:{server.stdout.readline().split()[5]}/"
        finally:
            server.kill()


ZONES = """
import time, os
import pyarrow as pa, pyarrow.compute as pc

def map_task(records):
    for zone in ("US/Eastern", "Asia/Calcutta"):
        os.environ["TZ"] = zone
        time.tzset()
        hours = pc.hour(pa.array([0], pa.timestamp("s", zone)))
        yield zone, [time.localtime(0).tm_hour, hours[0].as_py()]
"""


def test_the_image_knows_the_old_names_of_time_zones(space):
    folder = space.volume()
    space.submit(code=ZONES).complete()
    assert output_lines(folder / "job") == ["US/Eastern\t[19,19]", "Asia/Calcutta\t[5,5]"]


def test_requirements_are_installed_in_the_pod(space, tmp_path):
    folder, address = space.volume(), cluster("address")
    write_wheel(tmp_path)
    with served(tmp_path, address) as url:
        lines = ["--no-index", f"--find-links {url}", f"--trusted-host {address}", "shout==1"]
        space.submit(code=SHOUT, requirements=lines).complete()
    assert output_lines(folder / "job") == ["IT WORKS"]


@pytest.mark.alone
def test_an_image_of_two_lines_on_top_of_ours_brings_a_package(space, tmp_path):
    folder, wheel = space.volume(), write_wheel(tmp_path).name
    # The mount stands in for a package index, which a test must not call.
    install = f"--mount=type=bind,source={wheel},target=/{wheel} pip install --no-index /{wheel}"
    (tmp_path / "Dockerfile").write_text(f"FROM {IMAGE}\nRUN {install}\n")
    cluster("build", "kreduce:shout", tmp_path)
    space.submit(code=SHOUT, image="kreduce:shout").complete()
    assert output_lines(folder / "job") == ["IT WORKS"]


@pytest.mark.alone
def test_a_job_keeps_its_image_or_says_that_it_changed(space, tmp_path, clean):
    def build(tag, label):
        (tmp_path / "Dockerfile").write_text(f"FROM {IMAGE}\nLABEL build={label}\n")
        cluster("build", tag, tmp_path)

    build("kreduce:moving", 1)
    own = GatedJob(space, "map", name="own", workers=1, image="kreduce:moving")
    charts = GatedJob(space, "map", name="charts", workers=1)
    held = {job: job.held("map")[0] for job in (own, charts)}
    until(lambda: own.status.get("imageId"))
    build("kreduce:moving", 2)
    try:
        helm_upgrade("--set", "worker.image=kreduce:moving")
        for job, arrival in held.items():
            faults.delete_pod(job, arrival.pod)
        assert "the image kreduce:moving changed" in own.fail("CodeChanged")["message"]
        pod = charts.pods()[charts.held("map", 2)[1].pod]
        assert pod["spec"]["containers"][0]["image"] == IMAGE
        charts.open("map")
        charts.complete_like(clean)
    finally:
        helm_upgrade()


def test_a_job_that_names_the_default_claim_has_it_though_no_path_needs_it(space):
    (space.volume() / "model.txt").write_text("on the claim")
    space.claim(name="other")
    volume = {"name": "other", "persistentVolumeClaim": {"claimName": "other"}}
    worker = {"name": "worker", "volumeMounts": [{"name": "other", "mountPath": "/other"}]}
    space.submit(
        code="def map_task(records): yield None, open('/data/model.txt').read()",
        output={"path": "/other/out"},
        storage={"claimName": "kreduce-data", "scratch": "/other/scratch"},
        template={"spec": {"containers": [worker], "volumes": [volume]}},
    ).complete()
    assert output_lines(space.volume("other") / "out") == ["on the claim"]
