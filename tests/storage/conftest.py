import os
import uuid

import pytest

from kreduce.storage import bucket_client
from kreduce.storage.s3_client import open_profile
from tests.azure import CONTAINER, azure_server
from tests.jobs.conftest import own_process_state  # noqa: F401
from tests.proxy import proxy_to
from tests.s3 import s3_server
from tests.storage.commit_scene import on_disk, on_s3, scene  # noqa: F401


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
        bucket_client.client_for.cache_clear()
        open_profile.cache_clear()

    yield configure
    bucket_client.client_for.cache_clear()


@pytest.fixture
def bucket(server, aws):
    """A fresh folder in S3."""
    aws(server.env)
    return server.folder()


@pytest.fixture(scope="package")
def azurite(tmp_path_factory):
    with azure_server(tmp_path_factory.mktemp("azure")) as env:
        yield env


@pytest.fixture
def container(azurite, aws):
    """A fresh folder in Azure."""
    aws(azurite | {"AWS_EC2_METADATA_DISABLED": "true"})
    return f"az://{CONTAINER}/{uuid.uuid4().hex[:8]}"


@pytest.fixture
def proxy(server, bucket, aws):
    """Stands between the tests' clients and the server."""
    with proxy_to(server.env["AWS_ENDPOINT_URL"]) as proxy:
        aws(server.env | {"AWS_ENDPOINT_URL": proxy.url})
        yield proxy
