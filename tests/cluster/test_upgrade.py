"""An upgrade from each release, with its own chart and image, both taken from git."""

from pathlib import Path

import pytest

from tests.books import checksum
from tests.cluster.gated import GatedJob
from tests.cluster.harness import ROOT, cluster, helm_upgrade, run, until
from tests.cluster.test_cli import user  # noqa: F401
from tests.cluster.texts import CHECKSUM, COUNTERS

pytestmark = pytest.mark.alone
RELEASES = ["598e5b0b112cc329832d60b555333a547efcf485", "6821f2a"]
LOOPING = Path(__file__).with_name("looping_job.py").read_text()


def install(release, folder):
    run("git", "-C", ROOT, "archive", "--output", folder / "source.tar", "--prefix=src/", release)
    run("tar", "-C", folder, "-xf", folder / "source.tar")
    cluster("build", image := f"kreduce:{release[:7]}", folder / "src")
    helm_upgrade("--set", f"image.tag={release[:7]}", chart=folder / "src/helm/kreduce")
    return image


def suspend_in_a_round(job):
    job.held("round")
    job.change(suspend=True)
    until(lambda: job.condition("Suspended") and not job.pods())
    job.open("round")


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release[:7])
def test_jobs_outputs_and_kept_files_of_a_release_open(space, user, tmp_path, release):  # noqa: F811
    has_cache = release != RELEASES[0]
    try:
        image = install(release, tmp_path)
        running = GatedJob(space, "map", name="running", workers=1)
        own = GatedJob(space, "map", name="own", workers=1, image=image)
        loop = GatedJob(space, "round", name="loop", code=LOOPING, workers=1)
        cached = GatedJob(
            space, "map", name="cached", workers=1, **{"cache": "c"} if has_cache else {}
        )
        kept = {"input": {"paths": ["texts"]}, "storage": {"keep": True}, "workers": 1}
        space.submit("finished", **kept).complete()
        suspend_in_a_round(loop)
        until(lambda: all(job.status.get("maps") == "3/8" for job in (running, own, cached)))
        old_pods = running.pods().keys()
    finally:
        helm_upgrade()

    loop.change(suspend=False)
    assert "build it again FROM the operator's" in own.fail("BadImage")["message"]
    for job in (running, cached):
        until(lambda job=job: job.status["image"] != image)
        job.open("map")
        assert job.complete()["counters"].items() >= COUNTERS.items()
    assert old_pods.isdisjoint(running.pods())
    assert len(running.arrivals("free", "map")) == 8 + 1  # one was under way in the old pod
    status = loop.complete()
    assert [status["counters"][name] for name in ("rounds", "before", "latest")] == [6, 15, 21]
    assert len(loop.arrivals("free")) == 8 + 5
    assert {"map-1", "map-3"} < {stage["name"] for stage in status["stages"]}
    for job in (running, loop, cached):
        assert checksum(job.folder / job.name) == CHECKSUM
        until(lambda job=job: not job.pods() and not job.scratch())

    assert "reduce-1" in user("status", "finished").stdout
    assert '"key":"the"' in user("inspect", "finished", "map-1/0").stdout
    user("output", "finished", "-o", "saved")
    assert checksum(user.folder / "saved") == CHECKSUM
    space.submit("finished-again", output={"path": "finished", "overwrite": True}).complete()
