"""Runs chaos_job.py with a cache, on the claim or in S3, and checks what it wrote."""

import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq

from tests.books import checksum
from tests.cluster.bucket import Bucket
from tests.cluster.gated import GatedJob
from tests.cluster.gates import STORAGE_AWAY
from tests.cluster.harness import CLUSTER, ROOT, cluster, until
from tests.cluster.texts import CHECKSUM, COUNTERS, COUNTS
from tests.command import output_lines

SOURCE = Path(__file__).with_name("chaos_job.py").read_text()
GATES = ["map", "reduce", "ask", "join", "commit"]
HANG_SECONDS = 600
QUESTIONS, CALL_SECONDS = 600, 0.2  # as in the job
LOST_SECONDS = 32  # of a process's work, for each fault


class ChaosJob(GatedJob):
    def __init__(self, space, bucket, backups):
        root = f"{bucket.folder}/" if bucket else ""
        worker = {"name": "worker", "envFrom": [{"secretRef": {"name": "keys"}}] * bool(bucket)}
        self._bucket = bucket
        super().__init__(
            space,
            *GATES,
            code=SOURCE,
            input={"paths": [f"{root}texts"], "splitSize": 1},
            output={"path": f"{root}job", "overwrite": True},
            cache=f"{root}cache",
            storage={"claimName": "kreduce-data"},  # which has the gates
            workers=3,
            backupTasks=backups,
            maxAttempts=10,
            resources={"limits": {"memory": "300Mi"}},
            template={"spec": {"shareProcessNamespace": True, "containers": [worker]}},
        )

    def submit_again(self):
        self.delete()
        self.uid = self.space.submit(self.name, **self.spec).uid

    @contextmanager
    def storage_away(self):
        (self.gates / STORAGE_AWAY).touch()
        try:
            yield
        finally:
            self.open(STORAGE_AWAY)

    def check(self):
        """Against what plain Python makes of the texts."""
        assert self.complete(HANG_SECONDS)["counters"] == COUNTERS
        totals = Counter()
        for word, count in COUNTS.items():
            totals[len(word)] += count
        with tempfile.TemporaryDirectory() as copy:
            out = self._bucket.download("job", Path(copy)) if self._bucket else self.folder / "job"
            assert (out / "_SUCCESS").exists()
            assert checksum(out / "counts") == CHECKSUM
            assert output_lines(out / "answers") == [f"{n}\t{n * n}" for n in range(QUESTIONS)]
            assert _rows(out / "totals", "length", "count_sum") == sorted(totals.items())
            assert _rows(out / "joined", "word", "count", "length", "count_sum") == sorted(
                (word, count, len(word), totals[len(word)]) for word, count in COUNTS.items()
            )
        until(lambda: not self.pods() and not self.scratch(), HANG_SECONDS)

    def check_calls(self, faults):
        """Returns the calls that were repeated. `faults` are those that met the slow step."""
        wasted, last = Counter(), {}
        for arrival in self.arrivals("call"):
            question, process = arrival.task.split("/")
            if question in last:
                wasted[last[question]] += 1
            last[question] = arrival.pod, process
        assert len(last) == QUESTIONS
        # The call that the gate holds may get a backup, with no fault at all.
        assert all(n <= 1 + faults * LOST_SECONDS / CALL_SECONDS for n in wasted.values()), wasted
        return wasted.total()


def _rows(folder, *columns):
    return sorted(tuple(map(row.get, columns)) for row in pq.read_table(folder).to_pylist())


@contextmanager
def chaos_job(space, server, backups):
    """With a `server`, all of the job's files are in S3."""
    if not server:
        yield ChaosJob(space, None, backups)
        return
    bucket, folder = Bucket(server), space.put_texts()
    bucket.upload(folder, "texts/*")
    command = [CLUSTER, "exec", "env", f"PYTHONPATH={ROOT}", sys.executable, "-m"]
    command += ["tests.cluster.gated_s3", server.env["AWS_ENDPOINT_URL"], cluster("address")]
    options = {"stdout": subprocess.PIPE, "text": True, "process_group": 0}
    with subprocess.Popen([*command, folder / "job.gates"], **options) as proxy:
        try:
            endpoint = {"AWS_ENDPOINT_URL": proxy.stdout.readline().strip()}
            space.create("secrets", "keys", stringData=server.env | endpoint)
            yield ChaosJob(space, bucket, backups)
        finally:
            os.killpg(proxy.pid, signal.SIGKILL)
