"""Runs the `kreduce` command as a user would."""

import subprocess
import sys
import textwrap
import time
from pathlib import Path

KREDUCE = str(Path(sys.executable).with_name("kreduce"))


def kreduce(*arguments, status=0, **options):
    command = [KREDUCE, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done


def write_job(folder, source, name="job.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def output_lines(folder):
    """The lines of a complete text output, in the order of its parts."""
    assert (folder / "_SUCCESS").exists()
    return [line for p in sorted(folder.glob("part-*")) for line in p.read_text().splitlines()]


def wait_for(condition, seconds=60, every=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(every)
    return value
