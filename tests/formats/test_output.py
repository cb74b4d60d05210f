import datetime
import json
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.reasons import Reason
from tests.jobs.tasks import Job, fails

TABLES = pytest.mark.parametrize("format", ["jsonl", "parquet"])
DAY, NOON = datetime.date(2024, 2, 29), datetime.datetime(2024, 2, 29, 12)


def write(folder, *parts, schema=None, **output):
    Job(folder, output=output).stage(*parts, schema=schema).commit()
    return folder / "out"


def in_duckdb(out, format):
    return duckdb.sql(f"from '{out}/part-*.{format}'").to_arrow_table().to_pylist()


def in_pandas(out, format):
    if format == "parquet":
        frame = pd.read_parquet(out)
    else:
        frame = pd.concat(pd.read_json(part, lines=True) for part in sorted(out.glob("part-*")))
    return json.loads(frame.to_json(orient="records"))


def test_text_has_strings_as_they_are_and_the_rest_as_json(tmp_path):
    pairs = [
        ("é", 'a "b"'),
        (("a", 1), {"x": [True, None, float("inf")]}),
        (None, 1.0),
        (datetime.date(2024, 2, 29), None),
        (np.int64(3), np.array([1.5])),
        (None, None),
    ]
    assert (write(tmp_path, pairs, separator="|") / "part-00000").read_text().split("\n") == [
        'é|a "b"',
        '["a",1]|{"x":[true,null,Infinity]}',
        "1.0",
        '"2024-02-29"',
        "3|[1.5]",
        "",
        "",
    ]


def test_text_has_decimals_and_dict_keys_in_one_form_beside_a_null(tmp_path):
    pairs = [(None, {True: Decimal("1.5"), None: other}) for other in (1, None)]
    assert (write(tmp_path, pairs) / "part-00000").read_text().split() == [
        '{"true":1.5,"null":1}',
        '{"true":1.5,"null":null}',
    ]


def test_a_value_with_no_form_in_json_is_the_jobs_error(tmp_path):
    with fails(Reason.JOB_ERROR, "complex"):
        write(tmp_path, [("a", 1j)])


@pytest.mark.parametrize(
    ("format", "compression", "name"),
    [
        ("text", "gzip", "part-00000.gz"),
        ("text", "bz2", "part-00000.bz2"),
        ("jsonl", "xz", "part-00000.jsonl.xz"),
        ("jsonl", "zstd", "part-00000.jsonl.zst"),
        ("parquet", "zstd", "part-00000.parquet"),
    ],
)
def test_compressed_output_is_the_next_jobs_input(tmp_path, format, compression, name):
    out = write(tmp_path, [("a", 1)], [], format=format, compression=compression)
    assert (out / name).exists()
    read = "lines" if format == "text" else "rows"
    values = Job(tmp_path, "out", format=read, output={"path": "next"}).values()
    assert values == ["a\t1" if format == "text" else {"key": "a", "value": 1}]


@TABLES
@pytest.mark.parametrize("read", [in_duckdb, in_pandas])
def test_parts_that_are_empty_or_typed_differently_are_one_table(tmp_path, format, read):
    rows = [{"a": 1, "b": None}, {"a": 2.5, "b": "x"}, {"b": "y", "c": {"d": 1}}]
    batch = pa.RecordBatch.from_pylist(rows[1:2])
    out = write(
        tmp_path, [], [(None, rows[0])], [(None, batch)], [], [(None, rows[2])], format=format
    )
    assert read(out, format) == [{"a": None, "b": None, "c": None} | row for row in rows]


@TABLES
@pytest.mark.parametrize("read", [in_duckdb, in_pandas])
def test_a_table_with_no_rows_can_be_read(tmp_path, format, read):
    assert read(write(tmp_path, [], [], format=format), format) == []


def test_nested_columns_of_different_parts_are_merged(tmp_path):
    parts = [[("a", {"x": [], "y": 1})], [("b", {"z": "z", "x": [1]})]]
    assert [
        row["value"] for row in in_duckdb(write(tmp_path, *parts, format="parquet"), "parquet")
    ] == [
        {"x": [], "y": 1, "z": None},
        {"x": [1], "y": None, "z": "z"},
    ]


def test_a_type_may_show_in_the_last_row_of_a_large_part(tmp_path):
    pairs = [("x" * 500, None)] * 40_000 + [("y", {"n": 1})]
    table = pq.read_table(write(tmp_path, pairs, format="parquet"))
    assert (len(table), table["value"][-1].as_py()) == (40_001, {"n": 1})


@TABLES
def test_a_row_is_written_as_it_was_when_yielded(tmp_path, format):
    def pairs():
        row = {"seen": []}
        for n in range(2):
            row["seen"].append(n)
            yield None, row

    out = write(tmp_path, pairs(), format=format)
    assert in_duckdb(out, format) == [{"seen": [0]}, {"seen": [0, 1]}]


def test_a_tuple_of_mixed_types_becomes_a_struct(tmp_path):
    out = write(tmp_path, [(("a", 1), (2, 3))], format="parquet")
    assert in_duckdb(out, "parquet") == [{"key": {"_1": "a", "_2": 1}, "value": [2, 3]}]


@pytest.mark.parametrize("pair", [(NOON, 5), (DAY, 5), (DAY, NOON), (1.5, True), ("a", 1)])
def test_a_tuple_keeps_each_items_type_also_beside_a_none(tmp_path, pair):
    table = pq.read_table(write(tmp_path, [("a", pair), ("b", None)], format="parquet"))
    assert repr(table["value"].to_pylist()) == repr([{"_1": pair[0], "_2": pair[1]}, None])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([NOON, 5], None),
        ([DAY, NOON], None),
        ([NOON, NOON.replace(tzinfo=datetime.UTC)], None),
        ([{"at": [DAY]}, {"at": [5]}], None),
        ([np.float32(1.5)], pa.int64()),
        ([Decimal("1.5")], pa.int64()),
        ([[1.5]], pa.list_(pa.int64())),
        (["abc"], pa.list_(pa.string())),
        ([{"a": 1, "b": 2}], pa.struct([("a", pa.int64())])),
        ([NOON], pa.date32()),
    ],
)
def test_no_value_is_altered_to_fit_its_column(tmp_path, values, kind):
    schema = None if kind is None else pa.schema([("n", kind)])
    with fails(Reason.JOB_ERROR, "the column 'n'"):
        write(tmp_path, [(None, {"n": n}) for n in values], schema=schema, format="parquet")


@pytest.mark.parametrize("parts", [[[("a", 1), ("b", "x")]], [[("a", 1)], [("b", "x")]]])
def test_a_column_of_numbers_and_strings_is_named(tmp_path, parts):
    with fails(Reason.JOB_ERROR, "value", "output_schema"):
        write(tmp_path, *parts, format="parquet")
    assert not list(tmp_path.glob("out/part-*"))


def test_output_schema_is_kept_and_nothing_is_dropped_to_fit_it(tmp_path):
    schema = pa.schema([pa.field("n", pa.int16(), nullable=False), ("note", pa.string())])
    out = write(tmp_path, [], [(None, {"n": 2.0})], schema=schema, format="parquet")
    assert [pq.read_schema(part) for part in out.glob("part-*")] == [schema, schema]
    for row, told in [({"n": 1.5}, "'n'"), ({"n": 1, "more": 2}, "'more'"), ({"note": ""}, "'n'")]:
        with fails(Reason.JOB_ERROR, told):
            write(tmp_path, [(None, row)], schema=schema, format="parquet", path="other")
