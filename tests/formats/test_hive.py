"""Folders such as `year=2024` give a table's rows a column."""

import io
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreduce.formats.hive_names import folder_name, parse_folder
from kreduce.model.reasons import Reason
from tests.formats.files import as_rows, write_files
from tests.jobs.tasks import Job, fails

BOTH = pytest.mark.parametrize("format", ["rows", "batches"])


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


CONTENT = {"csv": "n\nx\n", "jsonl": '{"n": "x"}\n', "json": '[{"n": "x"}]'}
CONTENT["parquet"] = parquet(n=["x"])


def rows_of(folder, names, *paths, format="rows"):
    write_files(folder, {name: CONTENT[name.rpartition(".")[2]] for name in names})
    return as_rows(Job(folder, *paths, format=format, splitSize=1).values())


@pytest.mark.parametrize(
    ("kind", "format"),
    [
        (kind, format)
        for kind in CONTENT
        for format in (kind, "rows", "batches")
        if format != "json"
    ],
)
def test_every_table_format_gets_the_columns(tmp_path, kind, format):
    folders = ["_day=1/city=a%2Fb+%C3%A9", "_day=__HIVE_DEFAULT_PARTITION__/more/city=50%"]
    assert rows_of(tmp_path, [f"in/{f}/part.{kind}" for f in folders], "in", format=format) == [
        {"n": "x", "_day": 1, "city": "a/b+é"},
        {"n": "x", "_day": None, "city": "50%"},
    ]


@pytest.mark.parametrize("other", ["007", "+1", "-0", "1.0", "1_0", " 1", "١", "", str(2**63)])  # noqa: RUF001
def test_one_value_that_is_no_plain_integer_makes_strings_of_all(tmp_path, other):
    rows = rows_of(tmp_path, ["a/k=-5/t.csv", f"b/k={other}/t.csv"], "a", "b")
    assert [row["k"] for row in rows] == ["-5", other]


def test_batches_have_the_same_types_where_the_value_is_null(tmp_path):
    null = "__HIVE_DEFAULT_PARTITION__"
    for kind in CONTENT:
        write_files(
            tmp_path, {f"in/{f}/t.{kind}": CONTENT[kind] for f in ("i=1/s=a", f"i={null}/s={null}")}
        )
    batches = Job(tmp_path, "in", format="batches", splitSize=1).values()
    assert {batch.schema for batch in batches} == {
        pa.schema({"n": pa.string(), "i": pa.int64(), "s": pa.string()})
    }


@pytest.mark.parametrize(
    ("path", "columns"),
    [
        ("run=1", {"y": 2, "m": 3}),
        ("./run=1/y=2/", {"m": 3}),
        ("run=1/y=*", {"y": 2, "m": 3}),
        ("run=1/y={2,4}/m=3/t.csv", {"y": 2, "m": 3}),
        ("run=1/y=2/m=3/*.csv", {}),
        ("run=1/y=2/m=3/t.csv", {}),
        ("**/t.csv", {"run": 1, "y": 2, "m": 3}),
    ],
)
def test_only_folders_below_the_fixed_part_of_the_path_count(tmp_path, path, columns):
    assert rows_of(tmp_path / "root=0", ["run=1/y=2/m=3/t.csv"], path) == [{"n": "x", **columns}]


@BOTH
def test_a_files_own_column_wins(tmp_path, format):
    files = {"a.csv": "k\nown\n", "b.parquet": parquet(k=[None]), "c.jsonl": '{"k": 5}\n{}\n'}
    write_files(tmp_path / "in/k=1", files)
    rows = as_rows(Job(tmp_path, "in", format=format).values())
    assert [row["k"] for row in rows] == ["own", None, 5, 1]


def test_records_that_are_no_rows_stay_as_they_are(tmp_path):
    write_files(tmp_path, {"in/k=1/a": "[1]\n"})
    assert Job(tmp_path, "in", format="jsonl").values() == [[1]]
    assert Job(tmp_path, "in").values() == ["[1]"]


@pytest.mark.parametrize("folder", ["k=1/k=2", os.fsdecode(b"k=caf\xe9")])
def test_a_folder_that_gives_no_one_value_is_refused(tmp_path, folder):
    with fails(Reason.BAD_INPUT, folder, "rename"):
        rows_of(tmp_path, [f"in/{folder}/t.csv"], "in")


def test_what_pyarrow_partitions_comes_back(tmp_path):
    rows = [{"n": n, "k": k} for n, k in enumerate(["a b", "a/b=c", "é%41", None, "007"])]
    pq.write_to_dataset(pa.Table.from_pylist(rows), tmp_path / "in", partition_cols=["k"])
    assert sorted(Job(tmp_path, "in", format="rows").values(), key=lambda row: row["n"]) == rows


@given(st.text(min_size=1), st.none() | st.text())
def test_a_folders_name_gives_back_its_column_and_value(column, value):
    name = folder_name(column, value)
    assert (parse_folder(name), set(name) & set("/\0*?[{")) == ((column, value), set())
