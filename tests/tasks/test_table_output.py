"""Whole jobs that write tables."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import Reason
from kreduce_operator.coordinator.progress import summarise
from tests.command import output_lines
from tests.jobs.tasks import fails
from tests.tasks.driver import Job
from tests.tasks.test_bounds import peak_memory

COPY = "def mapper(path, rows): yield None, rows"


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    return tmp_path


def job_of(folder, code, reads="rows", writes="parquet", **fields):
    return Job(folder, code, input={"format": reads}, output={"format": writes}, **fields)


@pytest.mark.parametrize("reads", ["rows", "batches"])
@pytest.mark.parametrize("bad", [r'"cut \ud83d"', '{"a":' * 300 + "1" + "}" * 300], ids=len)
def test_a_record_that_parquet_cannot_hold_is_a_bad_record_with_its_place(folder, reads, bad):
    (folder / "in/a.jsonl").write_text(f'{{"t":"a"}}\n{{"t":{bad}}}\n{{"t":"b"}}\n')
    with fails(Reason.JOB_ERROR if reads == "rows" else Reason.BAD_INPUT) as caught:
        job_of(folder, COPY, reads).run()
    assert caught.value.place == "in/a.jsonl, line 2"
    out = job_of(folder, COPY, reads, maxBadRecords=1).run().output
    assert pq.read_table(out).to_pylist() == [{"t": "a"}, {"t": "b"}]
    assert json.loads((out / "_skipped.jsonl").read_text())["place"] == "in/a.jsonl, line 2"


def test_json_batches_never_turn_a_bool_into_a_number(folder):
    (folder / "in/a.jsonl").write_text('{"edited":1.5}\n{"edited":false}\n')
    with fails(Reason.BAD_INPUT, "'edited'", "format rows"):
        job_of(folder, COPY, "batches", "jsonl").run()
    out = job_of(folder, COPY, "rows", "jsonl").run().output
    assert output_lines(out) == ['{"edited":1.5}', '{"edited":false}']


def test_a_file_with_no_rows_keeps_its_columns(folder):
    table = pa.table({"a": pa.array([], pa.int8())})
    pq.write_table(table, folder / "in/a.parquet")
    assert pq.read_table(job_of(folder, COPY, "batches").run().output).equals(table)


def test_a_mapper_that_writes_no_parquet_gets_no_empty_batch(folder):
    pq.write_table(pa.table({"a": pa.array([], pa.int8())}), folder / "in/a.parquet")
    code = "def mapper(path, batch): yield path, batch['a'][0].as_py()"
    assert output_lines(job_of(folder, code, "batches", "text").run().output) == []


BY_CHANCE = """
import kreduce
def by_key(path, row): yield row["k"], 1
def apart(key, n): return (key is None) % n
def count(key, ones): yield {}, dict(count=sum(ones))
steps = [kreduce.Step(by_key, count, partitioner=apart), {}]
"""


@pytest.mark.parametrize("reducers", [1, 2])
@pytest.mark.parametrize(
    ("writes", "then"), [("jsonl", ""), ("parquet", ""), ("parquet", "kreduce.TableStep()")]
)
def test_one_none_key_among_others_is_refused(folder, writes, then, reducers):
    (folder / "in/a.jsonl").write_text('{"k":"a"}\n{"k":null}\n')
    with fails(Reason.INVALID_JOB, "dicts with the key None"):
        job_of(folder, BY_CHANCE.format("key", then), writes=writes, reducers=reducers).run()
    for key in ("None", "str(key)"):
        output = {"format": writes, "overwrite": True}
        code, options = BY_CHANCE.format(key, then), {"input": {"format": "rows"}, "output": output}
        job = Job(folder, code, reducers=reducers, **options).run()
        assert summarise(job.scheduler, [], [], "").counters == {}


@pytest.mark.parametrize(
    "row",
    [
        "dict.fromkeys(names, 0.5) for _ in range(300)",
        "{names[n % 2000]: n} for n in range(8000)",
        "{'nested': {names[n % 2000]: n}} for n in range(8000)",
    ],
)
def test_thousands_of_columns_fit_in_memory(folder, row):
    (folder / "in/a.txt").write_text("a")
    code = f"""
names, output_format = [f"c{{n}}" for n in range(2000)], "parquet"
def mapper(path, line): return ((None, row) for row in ({row}))
"""
    assert peak_memory(folder, code, 256 << 20) < 256 << 20
    assert pq.read_metadata(folder / "out/part-00000.parquet").num_columns == 2000
