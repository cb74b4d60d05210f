"""Named and partitioned outputs, and what other programs read of them."""

import json
import resource
from pathlib import Path

import duckdb
import pyarrow.dataset as ds
import pytest

from kreduce.model.reasons import Reason
from tests.command import kreduce, output_lines, write_job
from tests.jobs.tasks import fails
from tests.tasks.driver import Job

BY_PLACE = """
    import pyarrow
    from kreduce import Input, Output, Step

    def as_table(records):
        yield None, pyarrow.Table.from_pylist([row for _, row in records])

    rows = Step({step}, source=Input(format="jsonl"))
    outputs = [Output(rows, format="{format}", partition_by=["year", "place"])]
"""
AS_ROWS = "lambda path, row: [(None, row)]"
PLACES = ["Ulm", "../../up", "/etc", "..", "a=b", "50% off", "%2F", "Zürich 語", "a\nb", "", None]
PLACES += ["_hidden", ".dot", "a b ", "*?[x]", "a\\b", "a:b", "a+b"]
SPLIT = """
    from kreduce import Input, Output, Step, to

    def number(path, line):
        yield to("odd", None, line) if int(line) % 2 else (None, line)

    numbers = Step(number, source=[Input("a"), Input("b")])
    outputs = [Output(numbers, "{even}"), Output(numbers["odd"], "odd", format="jsonl")]
"""


def write_rows(rows):
    Path("in").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def files_in(folder):
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


@pytest.mark.parametrize("step", [AS_ROWS, "map_task=as_table"], ids=["rows", "tables"])
@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_pyarrow_duckdb_and_kreduce_read_a_partitioned_output_back_whole(tmp_path, step, format):
    rows = [{"id": n, "year": 1995 + n % 2, "place": at} for n, at in enumerate(PLACES * 3)]
    write_rows(rows)
    Job(tmp_path, BY_PLACE.format(step=step, format=format), input={"splitSize": 999}).run()

    assert sorted(path.name for path in tmp_path.iterdir() if path.is_file()) == ["in"]
    assert {len(Path(name).parts) for name in files_in("out")} == {1, 3}
    arrow = ds.dataset("out", format=format.removesuffix("l"), partitioning="hive")
    assert by_id(arrow.to_table().to_pylist()) == rows
    reader = {"parquet": "read_parquet", "jsonl": "read_json"}[format]
    query = f"from {reader}('out/*/*/part-*', hive_partitioning=true)"
    assert by_id(duckdb.sql(query).to_arrow_table().to_pylist()) == rows
    copy = "input_format, output_format = 'rows', 'jsonl'\ndef mapper(path, row): yield None, row"
    again = Job(tmp_path, copy, input={"paths": ["out"]}, output={"path": "again"}).run()
    assert by_id(map(json.loads, output_lines(again.output))) == rows


def test_thousands_of_values_fit_in_little_memory_and_few_open_files():
    write_rows({"id": n, "year": 1, "place": n % 2000, "text": "x" * 500} for n in range(20_000))
    job = write_job(Path(), BY_PLACE.format(step=AS_ROWS, format="parquet"))

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    flags = ["-o", "out", "--workers", 1, "--split-size", "1Gi", "--memory", "256Mi"]
    kreduce("run", job, "in", *flags, preexec_fn=few_files)
    parts = "read_parquet('out/*/*/part-*')"
    counted = duckdb.sql(f"select count(distinct id), count(distinct place) from {parts}")
    assert counted.fetchall() == [(20_000, 2000)]


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"place": "x" * 300}, "too long"),
        ({"place": "__HIVE_DEFAULT_PARTITION__"}, "Hive's word for null"),
        ({"place": [1]}, "make it a string"),
        ({}, "no column 'place'"),
    ],
)
def test_a_value_that_can_name_no_folder_is_refused(tmp_path, row, said):
    write_rows([{"id": 1, "year": 1} | row])
    with fails(Reason.JOB_ERROR, "partitioned by year, place", said):
        Job(tmp_path, BY_PLACE.format(step=AS_ROWS, format="jsonl")).run()


def test_overwrite_leaves_no_old_partition(tmp_path):
    for years in ([1, 2], [2, 3]):
        write_rows({"id": 0, "year": year, "place": "x"} for year in years)
        code = BY_PLACE.format(step=AS_ROWS, format="jsonl")
        Job(tmp_path, code, output={"overwrite": True}).run()
    assert sorted(path.name for path in Path("out").iterdir()) == ["_SUCCESS", "year=2", "year=3"]


def split(*flags, even="even", status=0):
    job = write_job(Path(), SPLIT.format(even=even))
    inputs = ["--input", "a=a", "--input", "b=b1", "--input", "b=b2"]
    return kreduce("run", job, *inputs, "--workers", 1, *flags, status=status)


@pytest.fixture
def numbers():
    for name, text in {"a": "1\n2\n", "b1": "4\n", "b2": "6\n"}.items():
        Path(name).write_text(text)


@pytest.mark.usefixtures("numbers")
def test_each_output_has_a_folder_and_a_marker_and_overwrite_replaces_them_all():
    split("-o", "out", even="first")
    assert "--overwrite" in split("-o", "out", status=1).stderr
    split("-o", "out", "--overwrite")
    assert sorted(path.name for path in Path("out").iterdir()) == ["_SUCCESS", "even", "odd"]
    assert output_lines(Path("out/even")) == ["2", "4", "6"]
    assert files_in("out/odd") == ["_SUCCESS", "part-00000.jsonl"]


@pytest.mark.usefixtures("numbers")
def test_overwrite_keeps_a_folder_that_is_not_one_of_the_outputs():
    split("-o", "out")
    split("-o", "out/mine")
    assert "holds mine" in split("-o", "out", "--overwrite", status=1).stderr
    assert output_lines(Path("out/mine/even")) == ["2", "4", "6"]


@pytest.mark.usefixtures("numbers")
def test_run_prints_each_output_under_its_name():
    assert split().stdout == '==> even <==\n2\n4\n6\n==> odd <==\n{"key":null,"value":"1"}\n'


@pytest.mark.usefixtures("numbers")
def test_bad_records_of_all_inputs_share_one_limit_and_one_list():
    Path("a").write_text("one\n2\n")
    Path("b2").write_text("six\n")
    assert "maxBadRecords" in split("-o", "out", "--max-bad-records", 1, status=1).stderr
    split("-o", "out", "--max-bad-records", 2)
    skipped = map(json.loads, Path("out/_skipped.jsonl").read_text().splitlines())
    assert [note["place"] for note in skipped] == ["a, line 1", "b2, line 1"]
