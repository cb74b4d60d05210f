"""Storage goes away under `kreduce run`, and comes back or does not."""

import os
import subprocess
import threading
import time
from pathlib import Path

import pytest

from kreduce.storage import storage_at
from tests.command import KREDUCE, kreduce, output_lines, write_job
from tests.proxy import RESET

# An outage lasts until the job says that it waits, and for at least this long.
SECONDS = float(os.environ.get("KREDUCE_OUTAGE_SECONDS", "0"))
FIRST_REQUEST = {
    "plan": lambda method, target: True,
    "map": lambda method, target: method == "PUT" and "/map-1/" in target,
    "reduce": lambda method, target: method == "GET" and "/map-1/" in target,
    "commit": lambda method, target: method == "PUT" and target.endswith("/part-00001"),
}
# Renames into the output fail for as long as the file `away` is there.
FAILING_RENAMES = """
    import errno, os, sys

    def fail(event, arguments):
        if event == "os.rename" and arguments[1].endswith("part-00001") and os.path.exists("away"):
            raise OSError(errno.EIO, "Input/output error", arguments[1])

    sys.addaudithook(fail)

    def reducer(path, lines):
        yield None, "".join(lines)
"""


def run_until_it_waits(*arguments, then):
    command = [KREDUCE, "run", *map(str, arguments), "--max-attempts", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        said = run.stderr.readline()
        then()
        rest = run.stderr.read()
    assert "waiting for storage" in said
    assert run.returncode == 0, said + rest
    return said


@pytest.mark.parametrize(
    ("stage", "fault"), [("plan", 503), ("map", RESET), ("reduce", 503), ("commit", RESET)]
)
def test_a_job_waits_for_s3_and_gives_the_right_output(bucket, proxy, stage, fault):
    storage, began, back = storage_at(bucket), [], threading.Event()
    storage.write(f"{bucket}/in", b"a b c d e a\n")

    def on_request(method, target):
        if not began and FIRST_REQUEST[stage](method, target):
            began.append(time.monotonic())
        return began and not (back.is_set() and time.monotonic() > began[0] + SECONDS) and fault

    proxy.on_request = on_request
    flags = ["-o", f"{bucket}/out", "--reducers", 2, "--set", f"storage.scratch={bucket}/scratch"]
    said = run_until_it_waits("wordcount", f"{bucket}/in", *flags, then=back.set)
    assert "AWS_REGION" not in said
    parts = b"".join(storage.read(f"{bucket}/out/part-0000{n}") for n in (0, 1))
    assert sorted(parts.decode().splitlines()) == ["a\t2", "b\t1", "c\t1", "d\t1", "e\t1"]
    assert storage.stat(f"{bucket}/out/_SUCCESS")


@pytest.mark.parametrize(
    ("path", "secret", "told"),
    [("s3://no-such-bucket/in", None, "no such bucket"), ("s3://kreduce/in", "wrong", "403")],
)
def test_a_missing_bucket_or_a_wrong_key_is_not_waited_for(bucket, monkeypatch, path, secret, told):
    if secret:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    said = kreduce("run", "wordcount", path, status=1).stderr
    assert told in said
    assert "waiting" not in said


@pytest.fixture
def overwriting():
    """The arguments of a run that replaces two parts, and cannot place the second."""
    for name in "ab":
        Path(name).write_text(f"new {name}\n")
    os.mkdir("out")
    for name in ("part-00000", "part-00001", "part-00002", "_SUCCESS"):
        Path("out", name).write_text("old\n")
    Path("away").touch()
    job = write_job(Path(), FAILING_RENAMES)
    return job, "a", "b", "-o", "out", "--overwrite", "--reducers", 2, "--workers", 1


def test_a_commit_waits_for_a_disk_that_fails(overwriting):
    run_until_it_waits(*overwriting, then=Path("away").unlink)
    assert sorted(output_lines(Path("out"))) == ["new a", "new b"]


def test_a_commit_that_cannot_be_finished_says_how_to_finish_it_later(overwriting):
    said = kreduce("run", *overwriting, "--set", "startTimeoutSeconds=1", status=1).stderr
    assert f"kreduce commit {Path('out').resolve()}" in said
    assert not Path("out/_SUCCESS").exists()
    kreduce("commit", "out")
    assert sorted(output_lines(Path("out"))) == ["new a", "new b"]
    assert sorted(os.listdir("out")) == ["_SUCCESS", "part-00000", "part-00001"]
    assert "no commit is under way" in kreduce("commit", "out", status=1).stderr
