"""What kreduce_client sends to a cluster and takes from it."""

import os

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kreduce_client
from kreduce.model.settings import JobSettings
from kreduce.model.spec import Spec
from kreduce.worker import given_tables, housekeeping
from tests.cli.files import make_files


def test_a_table_lies_in_the_job_s_storage_until_the_job_is_swept(fake):
    table = pa.table({"n": [1, 2]})
    kreduce_client.submit("wordcount", {"numbers": table}, output="out")
    spec = msgspec.convert(fake.all("mapreducejobs")[0]["spec"], Spec)
    (path,) = spec.inputs["numbers"].paths
    assert pa.ipc.open_file(fake.volume / path).read_all() == table

    places = {"spec": spec, "root": str(fake.volume), "scratch_root": f"{fake.volume}/.kreduce/ns"}
    given_tables.prepare_for_plan(JobSettings(uid="deleted", **places), lambda: None)
    housekeeping.sweep(JobSettings(uid="next", **places), lambda uids: uids)
    assert os.listdir(fake.volume / ".kreduce/tables") == []


def test_batches_come_before_the_last_part_and_an_unread_rest_leaves_no_pod(fake):
    folder = make_files(fake.volume / "out", {"_SUCCESS": b"", "part-00001.parquet": b"broken"})
    pq.write_table(pa.table({"n": [1]}), folder / "part-00000.parquet")
    fake.job()
    batches = kreduce_client.get("job").batches()
    assert next(batches).to_pylist() == [{"n": 1}]
    del batches
    assert not fake.all("pods")
    with pytest.raises(kreduce_client.KreduceError, match=r"part-00001\.parquet"):
        list(kreduce_client.get("job").batches())


def test_batches_of_a_partitioned_output_have_its_folders_columns(fake):
    note = b'{"partitionTypes": {"zip": "string"}}\n'
    make_files(fake.volume / "out", {"_SUCCESS": note, "zip=10115/part-00000": b"a\n"})
    fake.job()
    rows = kreduce_client.get("job").batches().read_all().to_pylist()
    assert rows == [{"line": "a", "zip": "10115"}]
