"""Runs the pages that teach jobs: a Python block is a file, and a console block is a session."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    "page", ["writing-jobs.md", "tables.md", "joins.md", "cache.md", "output.md"]
)
def test_every_example_prints_what_the_guide_shows(page):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    unused = set()
    blocks = re.findall(r"^```(\w*)\n(.*?)^```$", (DOCS / page).read_text(), re.M | re.S)
    for language, text in blocks:
        if language == "python":
            name = re.match(r"# (\w+\.py)\n", text)[1]
            Path(name).write_text(text)
            unused.add(name)
            continue
        if language == "sh":  # for a cluster, whose tests run it
            continue
        assert language == "console"
        for exchange in re.split(r"^\$ ", text, flags=re.M)[1:]:
            command, _, shown = exchange.partition("\n")
            done = subprocess.run(command, shell=True, env=env, capture_output=True, text=True)
            assert (done.returncode, done.stdout) == (0, shown), f"{command}\n{done.stderr}"
            unused -= set(command.split())
    assert blocks
    assert not unused
