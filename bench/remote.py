"""Times jobs on an S3 server on loopback, through a proxy that delays each request."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from bench.inputs import MissingInputError
from bench.launch import JOBS, KREDUCE, ROOT
from bench.results import Reading
from kreduce.storage import bucket_client, storage_at
from kreduce.storage.threads import REQUEST_SIZE
from tests.proxy import proxy_to
from tests.s3 import WEED, s3_server

DELAY_SECONDS = 0.03
LARGE_FILE = 1 << 30
KEYS = 1000  # that each line of input gives


class Bucket:
    def __init__(self, folder: str, slow_url: str) -> None:
        self._folder = folder
        self._slow_url = slow_url

    def fill(self, files: int, lines: int) -> None:
        for n in range(files):
            storage_at(self._folder).write(f"{self._folder}/in/{n:05}", b"1\n" * lines)

    def fill_large(self) -> None:
        with storage_at(self._folder).create(f"{self._folder}/large") as file:
            for _ in range(LARGE_FILE // REQUEST_SIZE):
                file.write(os.urandom(REQUEST_SIZE))

    def download(self, reader: str, work: Path, limit: float) -> Reading:
        """In a process of its own, since this one has the proxy. `out` gets a checksum."""
        command = [sys.executable, "-m", "bench.download", reader, f"{self._folder}/large"]
        environment = os.environ | {"AWS_ENDPOINT_URL": self._slow_url}
        said = subprocess.check_output(command, cwd=ROOT, env=environment, timeout=limit).split()
        (work / "out").mkdir()
        (work / "out" / "part-00000").write_bytes(said[1] + b"\n")
        return Reading(float(said[0]))

    def run(self, flags: list[str], only_commit: bool, work: Path, limit: float) -> Reading:
        """The output is then fetched to `out`."""
        output, storage = f"{self._folder}/{work.name}", storage_at(self._folder)
        command: list[str | Path] = [KREDUCE, "run", JOBS / "spread.py", f"{self._folder}/in"]
        command += ["-o", output, "--workers=2", f"--set=storage.scratch={output}-scratch", *flags]
        environment = os.environ | {"AWS_ENDPOINT_URL": self._slow_url}
        start = time.perf_counter()
        with (work / "log").open("wb") as log:
            status = subprocess.call(
                [*command, "--report=job.html"],
                cwd=work,
                env=environment,
                stderr=log,
                timeout=limit,
            )
        seconds = time.perf_counter() - start
        (work / "out").mkdir()
        for entry in storage.walk(output):
            (work / "out" / entry.name).write_bytes(storage.read(entry.path))
        if only_commit and not status:
            span = re.findall(
                r'\["commit[-a-z]*",\d+,"[^"]*",([\d.]+),([\d.]+)', (work / "job.html").read_text()
            )
            seconds = float(span[-1][1]) - float(span[0][0])
        return Reading(seconds, status)


@contextmanager
def slow_bucket() -> Iterator[Bucket]:
    if not WEED:
        raise MissingInputError("it needs `weed`, SeaweedFS's S3 server, on the PATH")
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with (
        tempfile.TemporaryDirectory() as folder,
        s3_server(Path(folder)) as server,
        proxy_to(server.env["AWS_ENDPOINT_URL"], DELAY_SECONDS) as proxy,
        mock.patch.dict(os.environ, others | server.env, clear=True),
    ):
        bucket_client.client_for.cache_clear()  # its client is for the last measure's server
        yield Bucket(server.folder(), proxy.url)
