import datetime
import json
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.formats.parquet import part as parquet_part
from kreduce.model.reasons import Reason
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
        ([1.5, False], None),
        (["a", b"a"], None),
        ([2**53 + 1, 0.5], None),
        ([Decimal("NaN")], None),
        ([Decimal("1e80")], None),
        ([datetime.time(1, tzinfo=datetime.UTC)], None),
        ([pd.Timestamp(1), datetime.datetime.max], None),
        ([False], pa.float64()),
        (["1"], pa.int64()),
        ([1 / 3], pa.float32()),
        ([1e300], pa.float32()),
        ([2**24 + 1], pa.float32()),
        ([0.125], pa.decimal128(5, 2)),
        ([NOON.replace(microsecond=1)], pa.timestamp("ms")),
        ([pd.Timestamp(1)], pa.timestamp("us")),
        ([datetime.datetime.max], pa.timestamp("ns")),
        ([NOON], pa.timestamp("us", "Europe/Paris")),
        ([datetime.time(1, 0, 0, 1)], pa.time32("ms")),
        ([datetime.timedelta(0, 1.5)], pa.duration("s")),
        ([[1]], pa.list_(pa.int64(), 2)),
        ([(1,)], pa.struct([("a", pa.int64()), ("b", pa.int64())])),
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


def column_of(folder, *parts, kind=None):
    """Each part is a list of values, or an array that is yielded as a table."""
    pairs = [
        [(None, {"n": n}) for n in part] if type(part) is list else [(None, pa.table({"n": part}))]
        for part in parts
    ]
    schema = None if kind is None else pa.schema([("n", kind)])
    out = write(folder, *pairs, schema=schema, format="parquet")
    return pa.concat_tables(map(pq.read_table, sorted(out.glob("part-*"))))["n"]


@pytest.mark.parametrize(
    ("array", "kind"),
    [
        (pa.array([1 / 3]), pa.float32()),
        (pa.array([0.125]), pa.decimal128(5, 2)),
        (pa.array([Decimal("111.5")]), pa.decimal128(38, 37)),
        (pa.array(["1" * 50]), pa.decimal128(38, 0)),
        (pa.array([Decimal("0.12345678901234567891")]), pa.float64()),
        (pa.array([NOON]), pa.date32()),
        (pa.array(["9999-12-31 00:00:00"]), pa.timestamp("ns")),
        (pa.array([2]), pa.bool_()),
        (pa.array([{"a": 1, "b": 2}]), pa.struct([("a", pa.int64())])),
    ],
)
def test_no_value_of_a_table_is_altered_to_fit_its_column(tmp_path, array, kind):
    with fails(Reason.JOB_ERROR, "the column 'n'"):
        column_of(tmp_path, array, kind=kind)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([0.1, 2**24, np.float32(1 / 3)], pa.float32(), np.float32([0.1, 2**24, 1 / 3]).tolist()),
        ([2**60, Decimal("0.1")], pa.float64(), [2**60, 0.1]),
        ([2**64 - 1, 3.0], pa.uint64(), [2**64 - 1, 3]),
        ([7, 0.1], pa.decimal128(5, 2), [7, Decimal("0.1")]),
        ([43_200_000, NOON], pa.timestamp("ms"), [NOON.replace(1970, 1, 1), NOON]),
        ([NOON], pa.timestamp("us", "UTC"), [NOON.replace(tzinfo=datetime.UTC)]),
        ([{"a": 1}, [("b", 2)]], pa.map_(pa.string(), pa.int8()), [[("a", 1)], [("b", 2)]]),
        ([("x",), [("a", "y")]], pa.struct([("a", pa.string_view())]), [{"a": "x"}, {"a": "y"}]),
        ([None, np.ones(2), (1, 2)], pa.list_(pa.float32(), 2), [None, [1, 1], [1, 2]]),
        (["a", None, b"a"], pa.dictionary(pa.int8(), pa.string()), ["a", None, "a"]),
        ([None, {"a": 1}], pa.struct([pa.field("a", pa.int8(), False)]), [None, {"a": 1}]),
        (pa.array(["007", None]), pa.int16(), [7, None]),
        (pa.array(["0.1"]), pa.float32(), [np.float32(0.1)]),
        (pa.array(["1.5"]), pa.decimal128(5, 2), [1.5]),
        (pa.array(["2024-02-29"]), pa.date32(), [DAY]),
        (pa.array([1]), pa.string(), ["1"]),
    ],
)
def test_output_schema_takes_what_it_can_hold(tmp_path, values, kind, expected):
    column = column_of(tmp_path, values, kind=kind)
    assert (column.type, column.to_pylist()) == (kind, expected)


@pytest.mark.parametrize(
    ("parts", "kind"),
    [
        ([[Decimal("1.50")]], pa.decimal128(38, 2)),
        ([[Decimal("123456.5")], [Decimal("0.25"), 1]], pa.decimal128(38, 2)),
        ([[-1], [2**64]], pa.decimal128(38, 0)),
        ([[np.float32(0.5), pd.NA], [pd.NaT]], pa.float32()),
        ([[pd.Timestamp(1)], [NOON]], pa.timestamp("ns")),
        ([[pd.Timestamp(0)], [datetime.datetime.max]], pa.timestamp("us")),
        ([[pa.scalar(1, pa.int8())], pa.array([200], pa.uint8())], pa.int16()),
        ([[{}], [{}]], pa.map_(pa.string(), pa.null())),
        ([[{}], [{"a": 1}]], pa.struct([("a", pa.int64())])),
        ([[{}], [{1: "a"}]], pa.map_(pa.int64(), pa.string())),
        ([[(1, None)], [(None, "a")]], pa.struct([("_1", pa.int64()), ("_2", pa.string())])),
        ([[(1, 0.5)], [(2**60 + 1, 0.5)]], pa.struct([("_1", pa.int64()), ("_2", pa.float64())])),
        ([[(1, 0.5)], [tuple(range(5000))]], pa.list_(pa.float64())),
        ([pa.array([], pa.float64()), ["a"]], pa.string()),
    ],
)
def test_a_columns_type_follows_from_all_parts(tmp_path, parts, kind):
    assert column_of(tmp_path, *parts).type == kind


def test_a_table_is_written_as_it_was_when_yielded(tmp_path):
    def pairs():
        numbers = np.zeros(1)
        for numbers[0] in range(3):
            yield None, pa.table({"n": numbers})

    assert pq.read_table(write(tmp_path, pairs(), format="parquet"))["n"].to_pylist() == [0, 1, 2]


def test_tables_of_one_schema_are_encoded_only_once(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_part, "BatchReader", None)  # which any rewriting needs
    table = pa.table({"n": np.arange(1 << 20)})
    out = write(tmp_path, [(None, table)] * 5, [(None, table)], format="parquet")
    assert pq.read_table(out).equals(pa.concat_tables([table] * 6))


def test_rows_with_no_fields_are_kept(tmp_path):
    out = write(tmp_path, [(None, {})] * 2, [(None, {"a": 1})], format="parquet")
    assert in_duckdb(out, "parquet") == [{"a": None}, {"a": None}, {"a": 1}]


@pytest.mark.parametrize(("wrap", "most"), [(lambda n: {"a": n}, 98), (lambda n: [n], 49)])
def test_nesting_is_refused_exactly_where_no_reader_would_take_it(tmp_path, wrap, most):
    def nested(depth):
        return wrap(nested(depth - 1)) if depth else 1

    assert column_of(tmp_path, [nested(most)]).to_pylist() == [nested(most)]
    for depth in most + 1, 300:
        with fails(Reason.JOB_ERROR, "nested deeper", "flatten"):
            write(tmp_path, [("a", nested(depth))], format="parquet", path="other")


@pytest.mark.parametrize("format", ["text", "jsonl"])
def test_json_has_nulls_for_missing_values_and_every_digit_of_times(tmp_path, format):
    row = {
        "missing": [pd.NaT, pd.NA, np.datetime64("NaT", "s")],
        "times": [pd.Timestamp(1), np.datetime64(1, "ns"), np.array([1], "M8[ns]")],
    }
    [part] = write(tmp_path, [(None, row)], format=format).glob("part-*")
    moment = "1970-01-01T00:00:00.000000001"
    assert json.loads(part.read_text()) == {
        "missing": [None] * 3,
        "times": [moment, moment, [moment]],
    }


@pytest.mark.parametrize(("format", "nan"), [("text", "NaN"), ("jsonl", "null")])
def test_json_escapes_half_a_surrogate_pair(tmp_path, format, nan):
    row = {"é\ud83d": ["\udc80", Decimal("1.50"), float("nan")], 1: DAY}
    [part] = write(tmp_path, [(None, row)], format=format).glob("part-*")
    assert part.read_text() == rf'{{"é\ud83d":["\udc80",1.50,{nan}],"1":"2024-02-29"}}' + "\n"


@pytest.mark.parametrize("format", ["text", "parquet"])
def test_half_a_surrogate_pair_is_refused_with_advice_that_works(tmp_path, format):
    with fails(Reason.JOB_ERROR, "surrogate", '.encode(errors="replace").decode()'):
        write(tmp_path, [("a", "cut \ud83d")], format=format)
    write(tmp_path, [("a", "cut \ud83d".encode(errors="replace").decode())], format=format)
