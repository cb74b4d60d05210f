"""An S3 server inside the cluster's network, and a folder in its bucket."""

import sys
from contextlib import contextmanager

from tests.cluster.harness import CLUSTER, cluster, run
from tests.s3 import s3_server

# These run inside the cluster's network, where the S3 server is.
STORE = """
import pathlib, sys, obstore.store
store = obstore.store.from_url(sys.argv[1], client_options={"allow_http": True})
folder = pathlib.Path(sys.argv[2])
"""
UPLOAD = f"""{STORE}
for path in folder.glob(sys.argv[3]):
    store.put(str(path.relative_to(folder)), path)
"""
DOWNLOAD = f"""{STORE}
for entry in store.list().collect():
    (path := folder / entry["path"]).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(store.get(entry["path"]).bytes()))
"""
LIST = f"""{STORE}
print(*(entry["path"] for entry in store.list().collect()), sep="\\n")
"""


class Bucket:
    def __init__(self, server):
        self.folder, self.env = server.folder(), server.env
        self._python = [CLUSTER, "exec", "env", *map("=".join, server.env.items()), sys.executable]

    def upload(self, folder, pattern):
        run(*self._python, "-c", UPLOAD, self.folder, folder, pattern)

    def files(self, name):
        return run(*self._python, "-c", LIST, f"{self.folder}/{name}", "").stdout.split()

    def download(self, name, target):
        run(*self._python, "-c", DOWNLOAD, f"{self.folder}/{name}", target)
        return target


@contextmanager
def cluster_s3(folder):
    with s3_server(folder, cluster("address"), [CLUSTER, "exec"]) as server:
        yield server
