import csv
import gzip
import io
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kreduce.model.reasons import Reason
from tests.formats.files import as_rows, job_on, with_skipping
from tests.jobs.tasks import Job, fails

ROWS = [{"id": "007", "name": "Ann"}, {"id": "2", "name": ""}]
CELLS = st.text('a ,"é\n\r', max_size=5)
BOTH = pytest.mark.parametrize("format", ["rows", "batches"])


@BOTH
@settings(max_examples=60)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=8), st.integers(1, 40), st.booleans())
def test_csv_gives_each_row_once_at_every_split_size(tmp_path_factory, format, rows, size, bom):
    rows = [row for row in rows if "".join(row).strip()]
    content = io.StringIO()
    csv.writer(content).writerows([("a\n1", "b"), *rows])
    folder, saved = tmp_path_factory.mktemp("csv"), "\ufeff" * bom + content.getvalue()
    job = job_on(folder, saved, "t.csv", format=format, splitSize=size)
    assert as_rows(job.values()) == [{"a\n1": a, "b": b} for a, b in rows]


@BOTH
@pytest.mark.parametrize("size", ["100Ki", "1Gi"])
def test_a_large_csv_is_cut_between_rows_whatever_its_quotes(tmp_path, format, size):
    content = "n,size,note\n" + "".join(f'{n},5" disk,"x\n1,2,3\n""y"""\n' for n in range(40_000))
    job = job_on(tmp_path, content, "t.csv", format=format, splitSize=size)
    assert job.input.splits == (12 if size == "100Ki" else 1)
    expected = [{"n": str(n), "size": '5" disk', "note": 'x\n1,2,3\n"y"'} for n in range(40_000)]
    assert as_rows(job.values()) == expected
    assert format == "batches" or job.places()[-1] == "t.csv, line 119999"


@BOTH
@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", "\n\nid,name\n\n007,Ann\n,\n  \n2,", {}),
        ("t.csv", "id,name\n007,Ann\n,\n2,", {}),
        ("t.csv", '\ufeff"id","name"\r"007","Ann"\r"2",""\r', {}),
        ("t.csv", "id,name,,\n007,Ann,,\n2,,,\n", {}),
        ("t.csv", '"id", "name"\n007, "Ann"\n2, \n', {}),
        ("t.csv", "id ,name \n007,Ann\n2,\n", {}),
        ("t.TSV", "id\tname\n007\tAnn\n2\t\n", {}),
        ("t.csv", "id;name\n007;Ann\n2;\n", {"delimiter": ";"}),
        ("t.csv", '"id";"name"\n"007";"Ann"\n"2";""\n', {}),
        ("t.csv", "id\tname\n007\tAnn\n2\t\n", {}),
        ("t.csv", "id\x01name\n007\x01Ann\n2\x01\n", {}),
        ("t.tsv", "id,name\n007,Ann\n2,\n", {}),
        ("t.csv", "007|Ann\n2|\n", {"header": ["id", "name"]}),
        ("t.csv", "ID,Name\n007,Ann\n2,\n", {"header": ["id", "name"]}),
        ("t.csv", "\ufeffsep=;\r\nid;name\r\n007;Ann\r\n2;\r\n", {}),
        ("t.csv", "sep=:\n007:Ann\n2:\n", {"header": ["id", "name"]}),
        ("t.csv", "Report\n\nid,name\n007,Ann\n2,\n", {}),
        ("t.csv", "Report,\n,\nid,name\n007,Ann\n2,\n,\n,\n", {}),
        ("t.csv", '"The" report\nof 5" disks\nid,name\n007,Ann\n2,\n', {}),
        ("t.csv", "Sales, March\nAll shops\nid;name\n007;Ann\n2;\n", {}),
        ("t.csv", "# A note\n" * 60 + "id,name\n007,Ann\n2,\n", {}),
        ("t.csv", "```csv\nid,name\n007,Ann\n2,\n```\n", {}),
        ("t.jsonl", '[{"id":"007","name":"Ann"},\n{"id":"2","name":""}]', {}),
        ("t.csv", "Report\nid, name\n007, Ann\n2, \n", {}),
        ("t.csv", "id,name\n007,Ann\n\ufeffID,NAME\n2,\n", {}),
        ("t.csv", "id,name\n007,Ann\n2,\n9,Total\n" + ",\n" * 99, {"totalRow": "drop"}),
        ("t.csv", "id,name\n007,Ann\n2,\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("t.csv.gz", gzip.compress(b"id,name\n007,Ann\n2,\n"), {}),
        ("t.jsonl", '\ufeff{"id":"007","name":"Ann"}\r\n\r\n{"id":"2","name":""}', {}),
    ],
)
def test_tables_as_people_save_them_give_the_clean_rows(tmp_path, format, name, content, options):
    for size in (1, 1000):
        job = job_on(tmp_path, content, name, format=format, splitSize=size, **options)
        assert as_rows(job.values()) == ROWS


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("Report\n1,Ann\n2,Bo\n", ["line 1", "title", "--header", "--input-format"]),
        ("id,id\n1,2\n", ["'id'"]),
        ('id,name\n1,"Ann\n2,Bo\n3,Cy\n', ["line 2", "quote"]),
    ],
)
def test_a_csv_that_would_be_misread_is_refused_even_with_skipping(tmp_path, content, told):
    with fails(Reason.BAD_INPUT, "t.csv", *told):
        with_skipping(job_on(tmp_path, content, "t.csv", format="csv"))


def test_naming_the_delimiter_settles_a_doubt(tmp_path):
    job = job_on(tmp_path, "note\na;b\n", format="csv", delimiter=",")
    assert job.values() == [{"note": "a;b"}]


@BOTH
def test_bad_csv_rows_are_skipped_one_by_one(tmp_path, format):
    content = b'id,name\n007,Ann\n1\n1,2,3\n"1"x,2\n1,\xe9\n2,\n'
    good, bad = with_skipping(job_on(tmp_path, content, "t.csv", format=format))
    assert as_rows(good) == ROWS
    texts = ["1", "1,2,3", '"1"x,2', r"1,\xe9"]
    assert bad == [(f"t.csv, line {n}", text) for n, text in enumerate(texts, 3)]


def test_json_lines_are_parsed_as_python_would(tmp_path):
    content = f'{10**30}\n"a\u2028b"\n[1.0, null]\n"\\ud800"\nNaN\n'
    *values, nan = job_on(tmp_path, content, format="jsonl").values()
    assert values == [10**30, "a\u2028b", [1.0, None], "\ud800"]
    assert math.isnan(nan)


def test_bad_json_lines_are_skipped_and_the_rest_keep_their_places(tmp_path):
    job = job_on(tmp_path, '1\n\n{"a":\n2\n' + "[" * 100_000 + "\n", format="jsonl")
    good, bad = with_skipping(job)
    assert (good, [place for place, _ in bad]) == ([1, 2], ["in.txt, line 3", "in.txt, line 5"])
    assert job.places(lambda *_: None) == ["in.txt, line 1", "in.txt, line 4"]


def test_json_that_is_no_table_is_explained(tmp_path):
    with fails(Reason.BAD_INPUT, "line 1", "one whole value on each line"):
        job_on(tmp_path, '{\n"a": 1\n}', "t.json", format="rows").values()
    with fails(Reason.BAD_INPUT, "line 1", "JSON object"):
        job_on(tmp_path, "[1]", "t.jsonl", format="rows").values()
    with fails(Reason.BAD_INPUT, "t.jsonl", "format rows"):
        job_on(tmp_path, '{"a": 1}\n{"a": "x"}', "t.jsonl", format="batches").values()


def test_rows_refuses_a_file_of_unknown_kind_before_any_work(tmp_path):
    with fails(Reason.BAD_INPUT, "in.txt", ".csv", "--input-format"):
        job_on(tmp_path, "a", format="rows")


@BOTH
@pytest.mark.parametrize("size", [300, 5000, 10**6])
def test_parquet_is_split_by_row_group(tmp_path, format, size):
    rows = [{"n": n, "tags": [str(n)]} for n in range(3000)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet", row_group_size=1400)
    job = Job(tmp_path, "t.parquet", format=format, splitSize=size)
    assert as_rows(job.values()) == rows
    assert (job.input.splits > 2) == (size < 10**6)
    assert job.places()[-1] == f"t.parquet, row {3000 if format == 'rows' else 2801}"


def test_a_cut_parquet_file_is_named(tmp_path):
    pq.write_table(pa.table({"n": [1]}), whole := io.BytesIO())
    with fails(Reason.BAD_INPUT, "t.parquet", "not a whole Parquet file"):
        job_on(tmp_path, whole.getvalue()[:-9], "t.parquet", format="parquet").values()


@pytest.mark.parametrize(
    "content",
    [
        '[\n {"a": 1},\n {"a": 2}\n]',
        '\n{\n "a": 1\n}',
        '[{"a": 1},\n{"a": 2}\n]',
        '{"r": [\n{}\n]}',
    ],
)
def test_one_json_value_of_many_lines_is_refused_even_with_skipping(tmp_path, content):
    with fails(Reason.BAD_INPUT, "many lines", "--input-format files"):
        with_skipping(job_on(tmp_path, content, format="jsonl"))


def test_a_first_json_line_that_is_cut_short_is_only_a_bad_record(tmp_path):
    good, bad = with_skipping(job_on(tmp_path, '{"a": 1,\n{"a": 2}\n', format="jsonl"))
    assert (good, len(bad)) == ([{"a": 2}], 1)
