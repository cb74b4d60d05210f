"""Tables in memory as a job's input, and its output as a stream of batches."""

import datetime
import decimal
import tempfile

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kreduce_client
from kreduce_client import table_files
from tests.cli.files import make_files
from tests.command import write_job

TYPES = pa.table(
    {
        "count": pa.array([2**64 - 1, None], pa.uint64()),
        "half": pa.array([1.5, None], pa.float32()),
        "price": [decimal.Decimal("1.10"), None],
        "at": pa.array([1, None], pa.timestamp("ns", "Europe/Oslo")),
        "took": [datetime.timedelta(1), None],
        "id": pa.array([bytes(16), None], pa.uuid()),
        "tags": pa.array([[("a", [1, None])], None], pa.map_(pa.string(), pa.list_(pa.int8()))),
        "size": pa.DictionaryArray.from_arrays(
            pa.array([1, None], pa.int32()), ["small", "large"], ordered=True
        ),
    }
)
EVERY_LIBRARY = """
    from kreduce import Input, Output, Step, TableStep

    def rows(path, row):
        yield None, row

    def sizes(path, batch):
        yield None, {"rows": batch.num_rows}

    outputs = [Output(TableStep(lambda t: t, source=Input(n)), n) for n in ("arrow", "empty")]
    outputs += [
        Output(Step(rows, source=Input(name, format="csv")), name, format="jsonl")
        for name in ("pandas", "polars", "duckdb")
    ]
    outputs += [Output(Step(sizes, source=Input("two", format="batches")), "two", format="jsonl")]
"""
LOGGED = """
    def mapper(path, row):
        open("mapped", "a").write(str(row["n"]))
        yield row["n"], 1
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path


def test_the_tables_of_each_library_are_inputs_and_go_with_the_job(here):
    rows = [{"word": "a long word, which no view holds inline", "kind": "x"}]
    inputs = {
        "arrow": TYPES.to_reader(max_chunksize=1),
        "empty": TYPES.select(["at"]).slice(0, 0),
        "pandas": pd.DataFrame(rows).astype({"kind": "category"}),
        "polars": pl.DataFrame(rows, schema={"word": pl.String, "kind": pl.Enum(["y", "x"])}),
        "duckdb": duckdb.from_arrow(pa.Table.from_pylist(rows)),
        "two": [pa.table({"n": [1, 2, 3]}), pl.DataFrame({"n": [4]})],
    }
    job = kreduce_client.run(write_job(here, EVERY_LIBRARY), inputs, workers=1)
    assert job.read("arrow").equals(TYPES)
    assert job.batches("empty").read_all().equals(inputs["empty"])
    for name in ("pandas", "polars", "duckdb"):
        assert job.read(name).to_pylist() == rows
    assert job.read("two")["rows"].to_pylist() == [3, 1]
    assert not list(here.rglob("*.arrow"))
    job.cancel()
    assert job.phase == "Succeeded"


def test_a_cache_reuses_an_equal_table_and_never_a_changed_one(here):
    def run(*chunks):
        table = pa.table({"n": pa.chunked_array(chunks)})
        job = kreduce_client.run(write_job(here, LOGGED), table, cache="cache", workers=1)
        return [line[0] for line in job.read()["line"].to_pylist()]

    assert run([1, 2]) == run([1], [2]) == ["1", "2"]
    assert (here / "mapped").read_text() == "12"
    (copy,) = here.rglob("*.arrow")
    copy.write_bytes(bytes(copy.stat().st_size))
    assert run([1, 2]) == ["1", "2"]
    assert run([1, 3]) == ["1", "3"]
    assert len(list(here.rglob("*.arrow"))) == 1


def test_a_stream_is_written_as_it_comes_and_alike_however_it_is_divided(here, monkeypatch):
    monkeypatch.setattr(table_files, "_FILE_BYTES", 1 << 20)
    words = [None if n % 7 == 0 else f"the word number {n}" for n in range(200_000)]
    table = pa.table(
        {"word": pa.array(words, pa.string_view()), "odd": [n % 3 == 0 for n in range(200_000)]}
    )
    written = []

    def batches():
        for batch in table.to_batches(999):
            written.append(len(list(here.glob("a/*"))))
            yield batch

    stream = pa.RecordBatchReader.from_batches(table.schema, batches())
    names = table_files.write_tables({"": [stream]}, "a")[""]
    assert written[-1] >= len(names) - 3 > 2
    assert table_files.write_tables({"": [table]}, "b")[""] == names
    files = [here / "a" / name for name in names]
    assert sum(file.stat().st_size for file in files) < table.nbytes
    assert [w for f in files for w in pa.ipc.open_file(f).read_all()["word"].to_pylist()] == words


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (pl.LazyFrame({"a": [1]}), "not LazyFrame"),
        ([{"a": 1}], "not dict"),
        (["in", TYPES], "not Table and str"),
        (pa.chunked_array([[1]]), "gives no table"),
        (pd.DataFrame({"a": [1, "x"]}), "gives no table"),
    ],
)
def test_what_is_no_table_is_refused(given, said):
    with pytest.raises(kreduce_client.UsageError, match=said):
        kreduce_client.run("wordcount", given)


def test_batches_have_one_schema_even_if_a_later_part_brings_a_column(here):
    make_files(here, {"in/1": b'{"a": 1}\n', "in/2": b'{"a": 0.5, "b": "x"}\n'})
    write_job(here, "def mapper(path, row): yield None, row")
    formats = {"input_format": "jsonl", "output_format": "jsonl"}
    job = kreduce_client.run("job.py", "in", split_size=20, workers=1, **formats)
    batches = list(job.batches())
    assert [each.to_pylist() for each in batches] == [[{"a": 1, "b": None}], [{"a": 0.5, "b": "x"}]]
    assert pa.Table.from_batches(batches).equals(job.read())


EVERY_OUTPUT = """
    from kreduce import Input, Output, Step, params

    def row(_, n):
        yield None, {"zip": "10115", "text": params["text"], "n": n}

    def own(file, pairs):
        file.write(bytes(len(list(pairs))))

    step = Step(row, source=Input(items=[1, 2.5]))
    names = "csv", "xlsx", "delta", "parquet"
    outputs = [Output(step, name, format=name, partition_by=["zip"], max_size=1) for name in names]
    outputs += [Output(step, "own", writer=own, extension=".bin")]
"""


def test_a_job_that_appends_reads_its_own_rows_in_each_format(here):
    options = {"output": "out", "append": True, "workers": 1}
    texts = "a;b", "=1"
    path = write_job(here, EVERY_OUTPUT)
    jobs = [kreduce_client.run(path, params={"text": text}, **options) for text in texts]
    for job, text in zip(jobs, texts, strict=True):
        for name in ("csv", "xlsx", "delta", "parquet"):
            numbers = ["1", "2.5"] if name == "csv" else [1, 2.5]
            rows = [{"zip": "10115", "text": text, "n": n} for n in numbers]
            assert job.read(name).to_pylist() == job.batches(name).read_all().to_pylist() == rows
    with pytest.raises(kreduce_client.KreduceError, match=r"\.bin, which is the job's own kind"):
        jobs[0].batches("own")


def test_a_frame_s_named_index_is_a_column(tmp_path):
    frame = pd.DataFrame({"v": [1, 2]}, pd.RangeIndex(2025, 2021, -2, name="year"))
    [name] = table_files.write_tables({"": [frame]}, str(tmp_path))[""]
    found = pa.ipc.open_file(tmp_path / name).read_all()
    assert found.to_pydict() == {"v": [1, 2], "year": [2025, 2023]}
