import sys

import pytest


@pytest.fixture(autouse=True)
def own_process_state(monkeypatch, tmp_path):
    """Loading a job changes the working folder and the import path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
