"""What the command tells a user who made a slip, or who waits."""

import io
import sys
from types import SimpleNamespace

import pytest

from kreduce_client.bars import live_bars
from tests.command import kreduce, wait_for, write_job

OLD_MRJOB = """
from mrjob.job import MRJob

class Old(MRJob):
    def configure_options(self): pass
    def mapper(self, _, line): yield line, 1
"""


@pytest.mark.parametrize(
    ("code", "flag", "status", "told"),
    [
        ("def mapper(p, line): yield int(line), 1", "--max-bad-records=1", 0, "_skipped.jsonl"),
        (OLD_MRJOB, "--reducers=1", 1, "rename it to configure_args"),
        (OLD_MRJOB, "--stop=a", 2, "options go after --"),
    ],
    ids=["skipped", "old mrjob", "unknown flag"],
)
def test_a_run_says_what_to_do_next(tmp_path, code, flag, status, told):
    (tmp_path / "in.txt").write_text("1\nx\n")
    job = write_job(tmp_path, code)
    assert (
        told
        in kreduce("run", job, "in.txt", "--workers=1", flag, status=status, cwd=tmp_path).stderr
    )


def test_a_failed_command_with_a_pipe_is_told_that_there_is_no_shell(tmp_path):
    (tmp_path / "in.txt").write_text("a\n")
    flags = "-input", "in.txt", "-output", "out", "-mapper", "cat | sort"
    assert "no shell" in kreduce("streaming", *flags, status=1, cwd=tmp_path).stderr


def test_the_bars_move_without_a_new_status(monkeypatch):
    drawn = io.StringIO()
    monkeypatch.setattr(sys, "stderr", drawn)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    with live_bars() as watch:
        watch(SimpleNamespace(phase="Mapping", message="", stages=[], current=None))
        wait_for(lambda: len(set(drawn.getvalue()) & set("-/|\\")) > 1, seconds=10)
