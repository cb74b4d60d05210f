import os

import pytest

from kreduce.storage import s3
from tests.jobs.conftest import own_process_state  # noqa: F401
from tests.proxy import proxy_to
from tests.s3 import s3_server


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def aws(monkeypatch):
    """Sets the only AWS_* variables there are, for this process and its children."""

    def configure(env):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        s3._store.cache_clear()

    yield configure
    s3._store.cache_clear()


@pytest.fixture
def bucket(server, aws):
    """A fresh folder in S3."""
    aws(server.env)
    return server.folder()


@pytest.fixture
def proxy(server, bucket, aws):
    """Stands between the tests' clients and the server."""
    with proxy_to(server.env["AWS_ENDPOINT_URL"]) as proxy:
        aws(server.env | {"AWS_ENDPOINT_URL": proxy.url})
        yield proxy
