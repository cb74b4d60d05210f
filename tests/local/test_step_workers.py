"""A step's own workers, on one machine."""

import json

import pytest

from kreduce.worker.gpus import VISIBLE_DEVICES, devices_of
from tests.command import kreduce, output_lines, write_job

JOB = """
    import os, time
    from pathlib import Path
    from kreduce import Input, Output, Step

    def meet(path, line):
        '''Goes on only once three processes are here together.'''
        Path(f"here-{os.getpid()}").touch()
        while len(list(Path().glob("here-*"))) < 3:
            time.sleep(0.01)
        yield line, os.getppid()

    def budget(line, worker):
        options = Path(f"/proc/{os.getppid()}/cmdline").read_text().split("\\0")
        yield None, {"wide": worker, "large": os.getppid(), "options": options}

    wide = Step(meet, source=Input(), workers=5, processes=3)
    large = Step(budget, source=wide, workers=1, resources={"memory": "3Gi"})
    outputs = [Output(large, format="jsonl")]
"""


def test_run_follows_a_steps_workers_processes_and_memory_and_the_spec_wins(home):
    flags = "--workers=2", "--split-size=6", "--set=steps.wide.workers=1"
    kreduce("run", write_job(home, JOB), "in", "-o", "out", *flags, timeout=60)
    rows = list(map(json.loads, output_lines(home / "out")))
    assert len(rows) == 4
    ((wide, large),) = {(row["wide"], row["large"]) for row in rows}
    assert wide != large
    assert f"--memory={3 << 30}" in rows[0]["options"]


@pytest.mark.parametrize(
    ("given", "processes", "seen"),
    [("", 2, ["0", "1"]), ("", 1, ["0,1"]), ("", 3, ["0", "1", "0"]), ("4,7", 2, ["4", "7"])],
)
def test_processes_share_two_gpus_out(monkeypatch, given, processes, seen):
    monkeypatch.setenv(VISIBLE_DEVICES, given)
    assert [devices_of(n, processes, gpus=2) for n in range(processes)] == seen
