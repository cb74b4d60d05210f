"""What files, folders and frames say of a column holds through a job, or it fails by that name."""

import json
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.inputs.table_survey import TableSurvey
from kreduce.model.reasons import Reason
from kreduce.model.table_options import TablePlan
from tests.jobs.tasks import fails
from tests.tables.jobs import HEAD, job_on, run, table_in, write
from tests.tasks.driver import Job

COPY = "outputs = [Output(TableStep(lambda t: t, source=Input('a', {})))]"
AGAIN = {"output": {"overwrite": True}}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a").mkdir()
    return tmp_path / "a/0.parquet"


def copy(folder, options="", code=COPY, paths=("a",), **fields):
    job = Job(folder, HEAD + code.format(options), inputs={"a": {"paths": paths}}, **AGAIN | fields)
    return table_in(job.run().output)


def test_an_enum_is_text(tmp_path, file):
    pq.write_table(pa.table({"suit": ["hearts"]}), file, store_schema=False)
    # In the footer's Thrift, UTF8 and STRING become ENUM.
    file.write_bytes(file.read_bytes().replace(b"suit%\x00L\x1c", b"suit%\x08LL"))
    assert pq.read_table(file)["suit"].type == pa.binary()
    assert copy(tmp_path).to_pylist() == [{"suit": "hearts"}]


@pytest.mark.parametrize("value", ["interval 36 hours", "'12:00:00+02'::timetz", "1::variant"])
def test_a_type_that_cannot_be_written_again_is_refused_only_if_it_is_read(tmp_path, file, value):
    duckdb.sql(f"copy (select 1 as n, {value} as x) to '{file}'")
    with fails(Reason.BAD_INPUT, "'x'", "`columns`"):
        copy(tmp_path)
    assert copy(tmp_path, "columns=['n']").to_pylist() == [{"n": 1}]


def test_integers_of_128_bits_in_a_file_are_refused_by_name(tmp_path, file):
    pl.DataFrame({"n": [1], "x": pl.Series([7], dtype=pl.Int128)}).write_parquet(file)
    with fails(Reason.BAD_INPUT, "128 bits, as in 'x':"):
        copy(tmp_path)


def test_dates_of_sparks_old_calendar_keep_their_names(tmp_path, file):
    notes = {"org.apache.spark.version": "2.4.5"}
    stored = pa.array([-719_164, -353_914, -141_428, -141_427, 0], pa.date32())
    pq.write_table(pa.table({"day": stored}, metadata=notes), file)
    days = [
        date(1, 1, 1),
        date(1001, 1, 1),
        date(1582, 10, 4),
        date(1582, 10, 15),
        date(1970, 1, 1),
    ]
    assert copy(tmp_path)["day"].to_pylist() == days
    pq.write_table(pa.table({"at": [datetime(1800, 1, 1)]}, metadata=notes), file)
    with fails(Reason.BAD_INPUT, "'at'", "CORRECTED"):
        copy(tmp_path)


def test_int96_has_one_unit_for_a_file(tmp_path, file):
    def store(*counts, unit):
        table = pa.table({"at": pa.array(counts, pa.timestamp(unit))})
        pq.write_table(table, file, 1, use_deprecated_int96_timestamps=True, store_schema=False)
        return table

    assert store(0, 250 * 10**15, unit="us") == copy(tmp_path)
    assert store(1, 1000, unit="ns") == copy(tmp_path)
    late = store(1000, 1, unit="ns")
    with fails(Reason.BAD_INPUT, "'at'", "`schema`"):
        copy(tmp_path)
    assert copy(tmp_path, "schema=pa.schema(dict(at=pa.timestamp('ns')))") == late


def test_a_zone_that_only_pandas_note_has_is_kept(tmp_path, file):
    column = {"field_name": "at", "metadata": {"timezone": "Asia/Tokyo"}}
    table = pa.table({"at": pa.array([0], pa.timestamp("us", "UTC"))})
    with pq.ParquetWriter(file, table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"pandas": json.dumps({"columns": [column]})})
    assert copy(tmp_path)["at"].type.tz == "Asia/Tokyo"


def test_geometry_keeps_its_crs_through_a_shuffle(tmp_path, file):
    shape = {"encoding": "WKB", "crs": {"id": {"authority": "EPSG", "code": 25832}}}
    notes = {"geo": json.dumps({"columns": {"shape": shape}})}
    pq.write_table(pa.table({"n": [1], "shape": [b"\1\1" + bytes(19)]}, metadata=notes), file)
    copy(
        tmp_path, code="outputs = [Output(TableStep(None, lambda t: t, by='n', source=Input('a')))]"
    )
    geo = json.loads(pq.read_metadata(tmp_path / "out/part-00000.parquet").metadata[b"geo"])
    assert geo["columns"] == {"shape": shape | {"geometry_types": []}}


def test_ordered_categories_sort_in_their_order_and_join_with_text(tmp_path, file):
    order = ["low", "mid", "high"]
    sizes = pd.Categorical(["high", "low", None, "mid"] * 500, order, ordered=True)
    pd.DataFrame({"size": sizes}).to_parquet(file, row_group_size=100)
    code = (
        "outputs = [Output(TableStep(by='size', total_order=True, source=Input('a'), reducers=3))]"
    )
    assert list(dict.fromkeys(copy(tmp_path, code=code)["size"].to_pylist())) == [*order, None]
    code = COPY.replace("t: t", "t: t.to_pandas().max().to_frame('top')")
    assert copy(tmp_path, code=code)["top"].to_pylist() == ["high"]
    assert len(copy(tmp_path, "where=pc.field('size') == 'low'")) == 500
    with fails(Reason.INVALID_JOB, "'size'", "isin"):
        copy(tmp_path, "where=pc.field('size') > 'low'")
    code = """
sources = [Input("a"), TableStep(lambda t: pa.table(dict(size=["mid"])), source=Input("a"))]
outputs = [Output(TableStep(reducer=lambda a, b: a.join(b, "size", join_type="inner"), by="size",
                            source=sources, reducers=7))]"""
    assert len(copy(tmp_path, code=code)) == 500


def test_a_period_is_one_in_pandas(tmp_path, file):
    pd.DataFrame({"month": pd.period_range("2025-01", periods=1, freq="M")}).to_parquet(file)
    code = "outputs = [Output(TableStep(lambda t: t.to_pandas().astype(str), source=Input('a')))]"
    assert copy(tmp_path, code=code).to_pylist() == [{"month": "2025-01"}]


def test_a_series_with_a_name_is_a_column_beside_its_keys(tmp_path):
    code = COPY.replace("t: t", "t: t.to_pandas().groupby('year')['n'].sum()").format("")
    files = {"a/0.parquet": {"year": [2023, 2024, 2024], "n": [5, 6, 7]}}
    assert run(tmp_path, code, files).to_pydict() == {"year": [2023, 2024], "n": [5, 13]}


def test_a_column_of_only_nulls_fits_any_type(tmp_path):
    code = """
import pandas as pd
def name(t): return pd.DataFrame({"name": ["x"] if t["n"][0].as_py() == 2 else [float("nan")]})
outputs = [Output(TableStep(name, batch_rows=1, source=Input("a")))]"""
    files = {"a/0.parquet": {"n": [1, 2, 3]}, "a/1.parquet": {"n": [4]}}
    found = run(tmp_path, code, files, {"splitSize": 1})
    assert found["name"].to_pylist() == [None, "x", None, None]


@pytest.mark.parametrize(
    ("folders", "where"),
    [
        (["k=1", "k=1.5"], "pc.field('k') > 1"),
        (["k=2025-01-01", "k=2025-01-02"], "pc.field('k') > date(2025, 1, 1)"),
        (["k=2025-01-01", "k=2025-01-02"], "pc.field('k') == '2025-01-02'"),
        (["k=2024-12", "k=2025-01"], "pc.field('k') >= date(2025, 1, 1)"),
    ],
)
def test_where_compares_folders_with_numbers_and_dates(tmp_path, folders, where):
    files = {f"a/{folders[1]}/0.csv": "n\nx\n", f"a/{folders[0]}/0.csv": "n\ny\n"}
    code = "from datetime import date\n" + COPY.format(f"where={where}")
    assert run(tmp_path, code, files).to_pylist() == [{"n": "x", "k": folders[1][2:]}]


def test_where_compares_a_decimal_with_an_integer(tmp_path):
    files = {"a/0.parquet": {"x": pa.array([Decimal("0.5"), Decimal(2)], pa.decimal128(38, 30))}}
    files["a/0.parquet"]["n"] = [1, 3]
    where = "where=(pc.field('x') > 1) & (pc.field('n') / 2 == 1)"
    assert run(tmp_path, COPY.format(where), files)["x"].to_pylist() == [2]


@pytest.mark.parametrize("step", ["TableStep(lambda t: t", "Step(lambda _, row: [(None, row)]"])
@pytest.mark.parametrize("format", ["parquet", "jsonl"])
def test_the_types_of_partition_columns_come_back(tmp_path, step, format):
    row = {"n": 1, "zip": "10115", "day": date(2025, 1, 1), "rate": 1.0, "ok": True}
    row |= {"sum": Decimal("1.50"), "at": datetime(2025, 1, 1, 9), "id": UUID(int=7)}
    output = f"Output({step}, source=Input('a', format='rows')), format={format!r}"
    code = f"outputs = [{output}, partition_by={list(row)[1:]})]"
    files = {"a/0.parquet": pa.Table.from_pylist([row])}
    job_on(tmp_path, code, files, output={"path": "first"}).run()
    assert copy(tmp_path, paths=["first"]).to_pylist() == [row]


def test_folders_that_a_shell_has_expanded_give_their_column(tmp_path):
    files = {f"a/run=1/year={year}/0.csv": "n\nx\n" for year in (2023, 2024)}
    write(tmp_path, files)
    for paths in list(files), [name.removesuffix("/0.csv") for name in files]:
        assert copy(tmp_path, paths=paths).to_pydict() == {"n": ["x", "x"], "year": [2023, 2024]}


@pytest.mark.parametrize(
    ("other", "told"),
    [("_delta_log/0.json", "Delta"), ("_temporary/0/part-1", "_temporary"), ("1.parquet", "empty")],
)
@pytest.mark.parametrize("paths", [["a"], ["a/*.parquet"], ["a/0.parquet", "a/1.parquet"]])
def test_a_table_that_is_not_whole_is_refused(tmp_path, other, told, paths):
    write(tmp_path, {"a/0.parquet": {"n": [1]}, "a/1.parquet": {"n": [2]}, f"a/{other}": ""})
    with fails(Reason.BAD_INPUT, told):
        copy(tmp_path, paths=paths)


def test_parquet_under_other_names_is_known(tmp_path):
    files = {"a/000000_0": {"n": [1]}, "a/000001_0": "", "a/x.parq": {"n": [2]}}
    files |= {"a/_temporary/0/x": "", "a/_SUCCESS": ""}
    assert run(tmp_path, COPY.format(""), files)["n"].to_pylist() == [1, 2]
    with fails(Reason.BAD_INPUT, "a/notes", "extension"):
        run(tmp_path, COPY.format(""), {"a/notes": "n\n1\n"}, **AGAIN)


def test_names_match_in_any_letter_case(tmp_path):
    files = {"a/0.parquet": {"ID": [1], "Note": ["x"]}, "a/1.jsonl": '{"Id": 2, "note": "y"}\n'}
    found = run(tmp_path, COPY.format("columns=['id', 'NOTE']"), files)
    assert found.to_pydict() == {"id": [1, 2], "NOTE": ["x", "y"]}
    code = "outputs = [Output(TableStep(by='id', total_order=True, source=Input('a'), reducers=2))]"
    assert run(tmp_path, code, files, **AGAIN).to_pydict() == {"id": [1, 2], "Note": ["x", "y"]}


def test_a_declared_string_takes_any_value_of_json_as_text(tmp_path):
    files = {"a/0.jsonl": '{"x": "a"}\n{"x": {"b": [1.5]}}\n{"x": true}\n'}
    with fails(Reason.BAD_INPUT, "`schema`"):
        run(tmp_path, COPY.format(""), files)
    found = run(tmp_path, COPY.format("schema=pa.schema(dict(x='string'))"), files)
    assert found["x"].to_pylist() == ["a", '{"b":[1.5]}', "true"]


@pytest.mark.parametrize("cache", [None, "cache"])
def test_a_step_sees_one_schema_wherever_a_field_of_json_first_shows(tmp_path, cache):
    code = """
def look(t): return pa.table({"schema": [str(t.schema)]})
outputs = [Output(TableStep(look, source=Input("a")))]"""
    early = ('{"n": 1, "pad": "' + "x" * 200 + '"}\n') * 6000
    for late in "refund", "other":  # with a cache, the first file is then mapped again
        files = {"a/0.jsonl": early} if late == "refund" else {}
        files["a/1.jsonl"] = early + f'{{"n": 1.5, "{late}": 2}}\n'
        found = run(tmp_path, code, files, {"splitSize": "1Mi"}, cache=cache, **AGAIN)
        assert set(found["schema"].to_pylist()) == {f"n: double\npad: string\n{late}: int64"}


def test_an_object_of_json_with_very_many_keys_is_a_map(tmp_path):
    files = {
        f"a/{part}.jsonl": "".join(f'{{"tags": {{"t{n}": {n}}}}}\n' for n in numbers)
        for part, numbers in enumerate([range(1200), range(1200, 1203)])
    }
    found = run(tmp_path, COPY.format(""), files)
    assert found["tags"].to_pylist() == [[(f"t{n}", n)] for n in range(1203)]


def test_uuids_and_json_inside_lists_and_structs_are_copied(tmp_path, file):
    duckdb.sql(f"copy (select [uuid()] as ids, {{'doc': '[1]'::json}} as meta) to '{file}'")
    assert copy(tmp_path).to_pylist() == pq.read_table(file).to_pylist()


@pytest.mark.parametrize(
    ("column", "told"),
    [(pd.interval_range(0, 1), "x is nested"), (pa.array([2**31 - 1], pa.date32()), "no folder")],
)
def test_a_column_that_can_name_no_folder_is_refused_as_that(tmp_path, file, column, told):
    pq.write_table(pa.table({"n": [1], "x": pa.array(column)}), file)
    with fails(Reason.JOB_ERROR, "partitioned by x", told):
        copy(tmp_path, code="outputs = [Output(TableStep(source=Input('a')), partition_by=['x'])]")


def test_where_does_not_take_a_date_for_midnight_in_another_zone(tmp_path, file):
    pd.DataFrame({"at": [pd.Timestamp("2025-02-01", tz="Europe/Oslo")]}).to_parquet(file)
    code = "from datetime import date, datetime\n" + COPY
    with fails(Reason.INVALID_JOB, "'at'", "tzinfo", "Europe/Oslo"):
        copy(tmp_path, "where=pc.field('at') >= date(2025, 2, 1)", code)
    where = "where=pc.field('at') >= datetime.fromisoformat('2025-02-01T00:00+01:00')"
    assert len(copy(tmp_path, where, code)) == 1


def test_an_index_is_a_column_only_if_the_plan_has_it(tmp_path, file, monkeypatch):
    pd.DataFrame({"v": [1]}, pd.RangeIndex(5, 6, name="id")).to_parquet(file)
    assert copy(tmp_path, "schema=pa.schema(dict(ID='int8'))").to_pylist() == [{"v": 1, "ID": 5}]
    of_last_release = TablePlan(pa.schema({"v": "int64"}).serialize().to_pybytes(), [])
    monkeypatch.setattr(TableSurvey, "_make_plan", lambda _: of_last_release)
    assert copy(tmp_path).to_pylist() == [{"v": 1}]
