"""Jobs wholly on S3, with pods on two nodes, of which one is killed."""

import duckdb
import pytest

from bench.peers.tpch import SQL
from tests.books import checksum
from tests.cluster import faults
from tests.cluster.bucket import Bucket, cluster_s3
from tests.cluster.harness import ROOT, api, until
from tests.cluster.texts import CHECKSUM, write_texts

KEYS = {"spec": {"containers": [{"name": "worker", "envFrom": [{"secretRef": {"name": "keys"}}]}]}}
HOLD = """
import os, time

def hold():
    print("held")
    while not os.path.exists("/tmp/go"):
        time.sleep(0.05)
"""
HELD_WORDCOUNT = """
from kreduce_apps import wordcount

reducer = combiner = wordcount.reducer
input_format = "files"

def mapper(path, text):
    if "text-6" in path:
        hold()
    return wordcount.mapper(path, text)
"""
HELD_Q3 = """
def held_top(orders):
    hold()
    return top(orders)

outputs = [Output(TableStep(reducer=held_top, source=candidates, by=[]))]
"""


class KillingBucket(Bucket):
    def __init__(self, space, server):
        super().__init__(server)
        self._space = space
        space.create("secrets", "keys", stringData=server.env)

    def run_with_a_pod_killed(self, code, target, **spec):
        """The pod is the one that calls `hold`. The output is copied to `target`."""
        space = self._space
        job = space.submit(
            code=HOLD + code,
            output={"path": f"{self.folder}/out"},
            template=KEYS,
            workers=2,
            reducers=3,
            backupTasks=False,
            **spec,
        )

        def holder(other_than=None):
            logs = {pod: space.kubectl("logs", pod, check=False).stdout for pod in job.pods()}
            return next((pod for pod in logs if "held" in logs[pod] and pod != other_than), None)

        victim = until(holder, 180)
        until(lambda: job.status["workers"] == 2)
        assert len(set(job.nodes().values())) == 2
        faults.delete_pod(job, victim)
        space.kubectl("exec", until(lambda: holder(victim), 180), "--", "touch", "/tmp/go")
        assert [failure["reason"] for failure in job.complete()["failures"]] == ["WorkerLost"]
        assert not api("GET", f"{space.path}/persistentvolumeclaims")["items"]
        assert (self.download("out", target) / "_SUCCESS").exists()


@pytest.fixture
def bucket(space, tmp_path_factory):
    with cluster_s3(tmp_path_factory.mktemp("s3")) as server:
        yield KillingBucket(space, server)


def test_the_texts_are_counted(bucket, tmp_path):
    write_texts(tmp_path)
    bucket.upload(tmp_path, "*.txt")
    input = {"paths": [f"{bucket.folder}/*.txt"], "splitSize": 1}
    bucket.run_with_a_pod_killed(HELD_WORDCOUNT, tmp_path / "out", input=input)
    assert checksum(tmp_path / "out") == CHECKSUM


# The columns of TPC-H that its query 3 reads, with values from a hash of the row's number `n`.
DAY = "date '1995-01-01' + (hash(n, 'day') % 150)::int"
TABLES = {
    "customer": (2000, "n as c_custkey, ['BUILDING', 'OTHER'][1 + n % 2] as c_mktsegment"),
    "orders": (
        50_000,
        f"""n as o_orderkey, (hash(n) % 2000)::int as o_custkey, {DAY} as o_orderdate,
        (n % 3)::int as o_shippriority""",
    ),
    "lineitem": (
        200_000,
        f"""(hash(n) % 50000)::bigint as l_orderkey, {DAY} as l_shipdate,
        (hash(n, 1) % 10000000 / 100)::decimal(15, 2) as l_extendedprice,
        (n % 11 / 100)::decimal(15, 2) as l_discount""",
    ),
}


def test_query_3_of_tpch_equals_that_of_duckdb(bucket, tmp_path):
    database, inputs = duckdb.connect(), {}
    for name, (rows, columns) in TABLES.items():
        database.execute(f"create table {name} as select {columns} from range({rows}) as rows(n)")
        database.table(name).write_parquet(str(tmp_path / f"{name}.parquet"), row_group_size=20_000)
        inputs[name] = {"paths": [f"{bucket.folder}/{name}.parquet"], "splitSize": "500Ki"}
    bucket.upload(tmp_path, "*.parquet")
    code = (ROOT / "tests/cluster/q3_job.py").read_text() + HELD_Q3
    bucket.run_with_a_pod_killed(code, tmp_path / "out", input=None, inputs=inputs)
    expected = database.sql(SQL["q3"])
    found = database.read_parquet(f"{tmp_path}/out/part-*").select(*expected.columns)
    assert found.fetchall() == expected.fetchall()
    assert len(found) == 10


CHAIN = """
import pyarrow as pa, pyarrow.compute as pc
from kreduce import Input, Output, TableStep

def make(rows):
    return rows.cast(pa.schema({"n": "double"})) if pc.max(rows["n"]).as_py() == 2999 else rows

def halve(rows):
    return pa.table({"half": pc.divide(rows["n"], 2)})

first = TableStep(make, source=Input())
second = TableStep(halve, source=first)
outputs = [Output(second)]
"""


def test_fused_steps_whose_tables_differ_start_again_in_stages_of_their_own(
    bucket, space, tmp_path
):
    for part in range(3):
        rows = duckdb.sql(f"from range({1000 * part}, {1000 * part + 1000}) as rows(n)")
        rows.write_parquet(str(tmp_path / f"{part}.parquet"))
    bucket.upload(tmp_path, "*.parquet")
    status = space.submit(
        code=CHAIN,
        input={"paths": [f"{bucket.folder}/*.parquet"], "splitSize": "6Ki"},
        output={"path": f"{bucket.folder}/out"},
        template=KEYS,
        workers=2,
    ).complete()
    assert "began again" in str(status["warnings"])
    assert not status.get("failures")
    found = duckdb.read_parquet(f"{bucket.download('out', tmp_path / 'out')}/part-*").fetchall()
    assert found == [(n / 2,) for n in range(3000)]
