"""From Python, and the commands around a running job, as a user of one namespace."""

import hashlib
import json
import random
import subprocess

import pyarrow as pa
import pytest

import kreduce_client
from tests.cli.files import make_files
from tests.cluster.bucket import Bucket, cluster_s3
from tests.cluster.harness import Job, api, until
from tests.cluster.test_cli import user  # noqa: F401
from tests.command import KREDUCE, write_job

PACKAGE = {
    "scoring/__init__.py": b"",
    "scoring/model.py": b"""
import hashlib, os

with open("weights.bin", "rb") as file:
    DIGEST = hashlib.file_digest(file, "sha256").hexdigest()
    LINKS = os.fstat(file.fileno()).st_nlink
""",
    "scoring/job.py": b"""
import os
import kreduce
from . import model

def mapper(path, row):
    kreduce.count("shared", model.LINKS > 1)
    yield row["word"], 1

def reducer(word, counts):
    yield None, {"word": word, "n": sum(counts), "model": model.DIGEST, "tag": os.environ["TAG"]}
""",
}


def test_a_package_a_large_file_and_a_table_go_from_python_through_s3_to_a_frame(
    user,  # noqa: F811
    tmp_path_factory,
    monkeypatch,
    capsys,
):
    weights = random.Random(1).randbytes(100_000_000)
    monkeypatch.chdir(make_files(user.folder, PACKAGE | {"weights.bin": weights}))
    monkeypatch.setenv("KUBECONFIG", str(user.folder / "kubeconfig"))
    with cluster_s3(tmp_path_factory.mktemp("s3")) as server:
        bucket = Bucket(server)
        user.space.create("secrets", "s3", stringData=server.env)
        options = {"name": "score", "secret": "s3", "files": ["weights.bin"], "processes": 2}
        options |= {"output": f"{bucket.folder}/out", "output_format": "parquet", "workers": 1}
        days, env = pa.table({"word": ["a", "b", "a"]}), {"TAG": "$(HOME)"}

        broken = kreduce_client.submit("scoring/job.py", days, max_attempts=1, **options)
        with pytest.raises(kreduce_client.JobFailed, match="KeyError: 'TAG'") as raised:
            broken.wait()
        assert raised.value.reason == "JobError"
        assert "scoring/job.py" in raised.value.traceback
        job = kreduce_client.submit("scoring.job", days, env=env, replace=True, **options).wait()
        assert "weights.bin is there already" in capsys.readouterr().err
        frame = kreduce_client.get("score").batches().read_pandas()

        endless = write_job(user.folder, "import time\ndef mapper(p, row): time.sleep(999)")
        stopped = kreduce_client.submit(endless, days, secret="s3", output=f"{bucket.folder}/no")
        stopped.cancel()
        with pytest.raises(kreduce_client.JobFailed, match="Interrupted: the job was cancelled"):
            stopped.wait()
        until(lambda: not bucket.files("_kreduce/tables"))

    assert job.counters == {"shared": 3}
    same = {"model": hashlib.sha256(weights).hexdigest(), "tag": "$(HOME)"}
    assert frame.to_dict("records") == [{"word": "a", "n": 2} | same, {"word": "b", "n": 1} | same]
    assert not api("GET", f"{user.space.path}/persistentvolumeclaims")["items"]


WAITS = """
    import os, time

    def mapper(path, line):
        print("waiting at", line)
        while not os.path.exists("/data/go"):
            time.sleep(0.05)
        yield line, 1

    def reducer(key, values):
        print(("." * 99 + "\\n") * 15_000 + "reducing", key)
        yield key, 1 / 0
"""


def test_logs_follow_a_running_attempt_and_rm_spares_its_input(user):  # noqa: F811
    folder = make_files(user.space.volume(), {"in": b"a\n", "old/notes": b""})
    (folder / "old").chmod(0o777)  # pods are another user
    write_job(user.folder, WAITS)
    user("submit", "job.py", "in", "-o", "out", "--name=job", "--max-attempts=1", "--cpu=200m")
    command = [KREDUCE, "logs", "job", "-f"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **user.options) as follower:
        try:
            assert follower.stdout.readline().startswith("==> map-1/0, attempt ")
            assert follower.stdout.readline() == "waiting at a\n"
            assert "the job job uses in" in user("rm", "kreduce-data:in", status=1).stderr
            user("rm", "-r", "kreduce-data:old")
        finally:
            (folder / "go").touch()
        rest = follower.stdout.read()
    assert follower.returncode == 0
    assert [rest.count(text) for text in ("waiting", "reducing a", '"job.py", line 12')] == [
        0,
        1,
        1,
    ]
    (failure,) = Job(user.space, "job").fail("JobError")["failures"]
    assert failure["printed"].endswith("\nreducing a")
    assert '"job.py", line 12' in failure["traceback"]
    until(lambda: not (folder / "out").exists())
    listed = [each["path"] for each in json.loads(user("ls", "--json").stdout)]
    assert listed == [".kreduce", "go", "in"]
