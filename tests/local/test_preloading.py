"""Idle task processes import a job's libraries while the plan is made, and run none of its code."""

import os

import pytest

from tests.command import kreduce

LIBRARY = """
import os, colorsys
THREADS = os.getenv("TORCH_THREADS")
open(f"imported-{os.getpid()}", "w").close()
"""
JOB = """
import glob, os, time
{set_up}
import torch

if not glob.glob("loaded-*"):  # this is the plan
    deadline = time.monotonic() + 20
    while len(glob.glob("imported-*")) < {awaited}:
        assert time.monotonic() < deadline, "no other process has imported the library"
        time.sleep(0.01)
    assert not glob.glob("loaded-*")
open(f"loaded-{{os.getpid()}}", "x").close()

def mapper(_, line):
    while len(glob.glob("loaded-*")) < 2:  # so that each process gets a task
        time.sleep(0.01)
    yield line, torch.THREADS or "unset"
"""


@pytest.mark.parametrize(
    ("set_up", "awaited", "seen"), [("", 2, "unset"), ("os.environ['TORCH_THREADS'] = '3'", 1, "3")]
)
def test_a_library_is_imported_ahead_unless_the_job_sets_it_up(tmp_path, set_up, awaited, seen):
    (packages := tmp_path / "site-packages").mkdir()
    (packages / "torch.py").write_text(LIBRARY)
    (tmp_path / "job.py").write_text(JOB.format(set_up=set_up, awaited=awaited))
    (tmp_path / "in.txt").write_text("a\nb\n")
    flags = "--workers=1", "--processes=2", "--split-size=2"
    variables = os.environ | {"PYTHONPATH": str(packages)}
    done = kreduce("run", "job.py", "in.txt", *flags, cwd=tmp_path, env=variables, timeout=60)
    assert done.stdout == f"a\t{seen}\nb\t{seen}\n"
