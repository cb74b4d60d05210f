import signal
import sys
from typing import NamedTuple

import pytest

from kreduce_cli.main import main
from tests.cli.fake_cluster import FakeCluster


class Said(NamedTuple):
    out: bytes
    err: str


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """The working folder. No test here can find a real cluster."""
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    return folder


@pytest.fixture
def fake(tmp_path):
    cluster = FakeCluster(tmp_path)
    yield cluster
    cluster.close()


@pytest.fixture
def call(monkeypatch, capsysbinary):
    """Runs the command in this process, which spares each test the import of kubernetes."""

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["kreduce", *map(str, arguments)])
        try:
            result = main()
        except SystemExit as exit:
            result = exit.code
        out, err = capsysbinary.readouterr()
        assert result == status, err
        return Said(out, err.decode())

    monkeypatch.setattr("gc.freeze", lambda: None)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    yield call
    for number, handler in handlers.items():
        signal.signal(number, handler)
