import os

import psutil
import pytest

from tests.command import wait_for


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A working folder with a small input, and a temporary folder that only this test uses."""
    (tmp_path / "work" / "in").mkdir(parents=True)
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    for name, text in {"a.txt": "a a b\nb a a b\n", "b.txt": "c a b\na a c\n"}.items():
        (tmp_path / "work" / "in" / name).write_text(text)
    yield tmp_path / "work"
    wait_for(lambda: not processes_of(tmp_path / "work"), seconds=10)


def processes_of(home):
    """The living processes that were started in this test."""
    return [
        process
        for process in psutil.process_iter(["environ", "status"])
        if (process.info["environ"] or {}).get("TMPDIR") == str(home.parent / "tmp")
        and process.pid != os.getpid()
    ]


def leftovers(home):
    """Scratch files, and whatever else a run might leave beside its input and job."""
    names = {path.name for path in home.iterdir()} - {"in", "job.py"}
    return sorted(names) + os.listdir(home.parent / "tmp")
