"""Hadoop Streaming and mrjob jobs, submitted with the command and run in the image."""

import shutil
import sys

from tests.cluster.faults import delete_pod
from tests.cluster.harness import Job, run, until
from tests.command import KREDUCE
from tests.streaming.pipelines import CASES, shell, write_input
from tests.streaming.test_mrjob import EXAMPLES, POEMS, RUN_MRJOB

# Holds the first attempt that gets here, in the middle of its stage, and notes its pod.
GATE = """#!/bin/sh
if mkdir "/data/gates/$JOB" 2>/dev/null; then
    touch "/data/gates/$JOB/$(hostname)"
    sleep 600
fi
exec "$@"
"""


def test_streaming_jobs_give_what_the_shell_gives_though_a_pod_is_killed(space, tmp_path):
    folder = space.volume()
    write_input(folder / "in")
    (folder / "gates").mkdir()
    (folder / "gates").chmod(0o777)
    (tmp_path / "gate").write_text(GATE)
    for number, (name, case) in enumerate(CASES.items()):
        flags = case.flags.copy()
        held = flags.index("-reducer" if number % 2 else "-mapper") + 1
        flags[held] = f"gate {flags[held]}"
        run(
            *(KREDUCE, "streaming", "--submit", "-n", space.name, "--name", name, *flags),
            *("-input", "in", "-output", name, "-file", tmp_path / "gate"),
            *("-cmdenv", f"JOB={name}", "--split-size", "16Ki", "--workers", 1, "--processes", 1),
        )
    for name in CASES:
        (pod,) = until(lambda name=name: list(folder.glob(f"gates/{name}/*")))
        delete_pod(Job(space, name), pod.name)
    for name, case in CASES.items():
        assert Job(space, name).complete()["failures"][0]["reason"] == "WorkerLost"
        parts = [part.read_bytes() for part in sorted(folder.glob(f"{name}/part-*"))]
        assert case.as_compared(parts) == case.as_compared([shell(case, folder / "in")])


def test_an_mrjob_job_of_two_steps_runs_with_its_files_on_the_images_python(space):
    folder, script = space.volume(), EXAMPLES / "mr_most_used_word.py"
    shutil.copytree(POEMS, folder / "poems")
    where = ("-n", space.name, "--name", "words", "--workers", 1)
    run(KREDUCE, "submit", script, "poems", "-o", "out", *where)
    Job(space, "words").complete()
    expected = run(sys.executable, "-c", RUN_MRJOB, script, "-q", "--no-conf", POEMS).stdout
    assert (folder / "out" / "part-00000").read_text() == expected != ""
