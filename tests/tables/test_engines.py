"""With `engine`, a function gets what `from_arrow` makes of its table, whoever reads the files."""

import os
import shutil
import sys
from datetime import date, datetime
from decimal import Decimal
from types import ModuleType

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce import TableStep, testing
from kreduce.model.reasons import Reason, TaskError
from tests.command import kreduce
from tests.jobs.tasks import fails
from tests.tables.jobs import HEAD, job_on, run, table_in, write
from tests.tables.test_every_type import CASES, NAMES
from tests.tasks.driver import Job

SEEN = []  # for each call of `look`: whether the engine has scanned, the types, and the rows
LOOK = """
from datetime import UTC, date, datetime
from decimal import Decimal
from tests.tables.test_engines import look
"""
NUMBERS = {"a/0.parquet": {"n": range(5000), "key": [n % 3 for n in range(5000)]}}
NAN = float("nan")
engines = pytest.mark.parametrize("engine", ["duckdb", "polars"])


def look(frame, engine=None):
    try:
        if engine:
            frame = duckdb.from_arrow(frame) if engine == "duckdb" else pl.from_arrow(frame).lazy()
    except pl.exceptions.PanicException as error:
        raise TypeError("Polars has no such type") from error
    if isinstance(frame, pl.LazyFrame):
        days_as_numbers = frame.with_columns(pl.col(pl.Date).to_physical())  # some are past 9999
        types, rows = frame.collect_schema(), days_as_numbers.collect().rows()
    else:
        types = list(zip(frame.columns, frame.types, strict=True))
        rows = frame.select("columns(*)::varchar").fetchall()
    SEEN.append(("parquet" in frame.explain().lower(), str(types), list(map(repr, rows))))


def seen(folder, step, paths=("a",), options=None, **fields):
    """Whether all calls were scans, and their types and rows or the reason of the failure."""
    SEEN.clear()
    code, inputs = f"outputs = [Output(TableStep({step}))]", {"paths": paths, **(options or {})}
    fields |= {"inputs": {"a": inputs}, "output": {"overwrite": True}, "maxAttempts": 1}
    try:
        Job(folder, HEAD + LOOK + code, **fields).run()
    except TaskError as error:
        if error.reason not in (Reason.BAD_INPUT, Reason.JOB_ERROR):
            raise
        return False, error.reason
    calls = [each for each in SEEN if each[2]]
    rows = [row for _, _, own in calls for row in own]
    return bool(calls) and all(each[0] for each in calls), ({each[1] for each in calls}, rows)


def is_scanned(folder, engine, arguments="", **fields):
    """Asserts that both ways give the same."""
    source = f"source=Input('a', {arguments})"
    scanned, found = seen(folder, f"look, {source}, engine={engine!r}", **fields)
    assert not isinstance(found, Reason), arguments
    assert found == seen(folder, f"lambda t: look(t, {engine!r}), {source}", **fields)[1], arguments
    return scanned


def store(made, path):
    if isinstance(made, pa.Table):
        pq.write_table(made, path)
    elif isinstance(made, pd.DataFrame):
        made.to_parquet(path)
    else:
        made.write_parquet(str(path))


@engines
def test_every_type_from_every_writer_is_the_same_both_ways(tmp_path, engine):
    (tmp_path / "a").mkdir()
    scanned = set()
    for code, _, refusing in CASES:
        if "parquet" in refusing or any(word in code for word in ("run_end", "pd.cut")):
            continue  # its own library cannot write it
        store(eval(code, dict(NAMES)), tmp_path / "a/0.parquet")
        is_scan, found = seen(tmp_path, f"look, source=Input('a'), engine={engine!r}")
        if is_scan or isinstance(found, Reason):  # or else it was our table, and the same code
            plain = seen(tmp_path, f"lambda t: look(t, {engine!r}), source=Input('a')")
            assert found == plain[1], code
        scanned |= {code} if is_scan else set()
    for common in (
        "'int64'",
        "decimal128",
        "string_view",
        "{'a': [1]}",
        "Tokyo",
        "pl.String",
        "1.5 as",
    ):
        assert any(common in code for code in scanned), common


@engines
def test_files_with_a_meaning_of_their_own_get_our_reader(tmp_path, engine):
    old = pa.table({"day": pa.array([-719_164], pa.date32())})
    spark = old.replace_schema_metadata({"org.apache.spark.version": "2.4.5"})
    indexed = pa.table(pd.DataFrame({"n": [5, 6]}, pd.RangeIndex(2, name="id")))
    cases = {
        "calendar": {"a/0.parquet": spark},
        "index": {"a/0.parquet": indexed},
        "types": {"a/0.parquet": {"n": pa.array([1], "int8")}, "a/1.parquet": {"n": [1.5]}},
        "columns": {"a/0.parquet": {"n": [1]}, "a/1.parquet": {"N": [2], "m": [3]}},
        "hive": {"a/day=2025-01-01/0.parquet": {"n": [1]}},
        "csv": {"a/0.csv": "n\n01\n", "a/1.jsonl": '{"n": "a"}\n'},
    }
    for name, files in cases.items():
        write(tmp_path / name, files)
        assert not is_scanned(tmp_path / name, engine), name
    assert is_scanned(tmp_path / "hive", engine, "columns=['n']")
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "hive/a/day=2025-01-01")
    assert not is_scanned(tmp_path / "hive", engine, paths=[os.fspath(archive)])
    write(tmp_path, NUMBERS)
    assert not is_scanned(tmp_path, engine, limit=7)
    assert not is_scanned(tmp_path, engine, "schema=pa.schema(dict(n=pa.float32()))")
    assert not is_scanned(tmp_path, engine, maxBadFiles=1)
    times = pa.table({"at": [datetime(9000, 1, 1)]})
    pq.write_table(times, tmp_path / "a/0.parquet", use_deprecated_int96_timestamps=True)
    assert not is_scanned(tmp_path, engine)


@engines
def test_the_engine_scans_just_the_row_groups_of_each_task(tmp_path, engine):
    write(tmp_path, NUMBERS | {f"a/it's [{n}*.parquet": {"n": [n], "key": [0]} for n in range(3)})
    assert is_scanned(tmp_path, engine, options={"splitSize": "8Ki"})
    assert is_scanned(tmp_path, engine, taskTimeoutSeconds=60, memory=1 << 20)
    assert seen(tmp_path, f"look, source=Input('a'), engine={engine!r}")[0]
    assert len(SEEN) == 1
    write(tmp_path, {"b/0.parquet": {"file_row_number": range(9000, 0, -1)}})
    is_scanned(tmp_path, engine, paths=["b"], options={"splitSize": "16Ki"})


@engines
def test_where_means_the_same_both_ways(tmp_path, engine):
    columns = {
        "n": [1, 2, None, 4],
        "x": [0.1, NAN, None, -0.0],
        "short": pa.array([0.1, NAN, None, 2], "float32"),
        'a "text"': ["it's", "é", None, ""],
        "price": [Decimal("1.50"), Decimal("2.00"), None, Decimal("-1.00")],
        "day": [date(2025, 1, n) for n in (1, 2, 3)] + [None],
        "at": pa.array([0, 1, None, 10**15], pa.timestamp("us", "Asia/Tokyo")),
        "flag": [True, False, None, True],
    }
    write(tmp_path, {"a/0.parquet": columns})
    translated = [
        "(f('n') >= 2) & f('flag') | f('day').is_null()",
        "~f('n').isin([1, 4])",
        "f('x') > 0",
        "~(f('x') >= 0.1) & (pc.scalar(0) != f('x'))",
        "f('short') <= 0.1",
        """f('a "text"').isin(["it's", ""]) | (f('a "text"') > 'z')""",
        "(f('price') == 2) | (f('price') < Decimal('0.5'))",
        "(f('day') != date(2025, 1, 2)) & f('n').is_valid()",
        "f('at') > datetime(1970, 1, 1, tzinfo=UTC)",
    ]
    others = ["f('n') > 1.5", "f('n') + 1 == 2", "f('n').isin([1, None])", "f('x') != float('nan')"]
    for where in translated + others:
        arguments = f"columns=['x', 'n'], where={where.replace('f(', 'pc.field(')}"
        assert is_scanned(tmp_path, engine, arguments) == (where in translated), where


@engines
@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_damaged_page_is_bad_input(tmp_path, engine, has_checksums):
    (path := tmp_path / "a/0.parquet").parent.mkdir()
    options = {
        "write_page_checksum": has_checksums,
        "compression": "none" if has_checksums else "zstd",
    }
    pq.write_table(pa.table({"n": range(50_000)}), path, use_dictionary=False, **options)
    assert is_scanned(tmp_path, engine)
    data = bytearray(path.read_bytes())
    at = 200_000 if has_checksums else data.rindex(b"\x28\xb5\x2f\xfd")  # zstd's mark
    data[at] ^= 1
    path.write_bytes(data)
    step = f"look, source=Input('a'), engine={engine!r}"
    assert seen(tmp_path, step) == (False, Reason.BAD_INPUT)


@engines
def test_a_file_that_changes_during_the_query_fails_the_job(tmp_path, engine):
    code = f"""
    def mapper(rows):
        open({os.fspath(tmp_path / "a/0.parquet")!r}, "ab").write(b"more")
    outputs = [Output(TableStep(mapper, source=Input("a"), engine={engine!r}))]
    """
    with fails(Reason.INPUT_CHANGED, "0.parquet"):
        run(tmp_path, code, NUMBERS)


@pytest.mark.parametrize(
    ("engine", "query"),
    [("duckdb", """rows.select("error('no')")"""), ("polars", "rows.select('no')")],
)
def test_a_query_that_fails_names_its_line_and_its_rows(tmp_path, engine, query):
    code = f"""
    def mapper(rows):
        yield {query}
    outputs = [Output(TableStep(mapper, source=Input("a"), engine={engine!r}))]
    """
    with pytest.raises(TaskError) as caught:
        run(tmp_path, code, NUMBERS)
    assert caught.value.place == "a/0.parquet, rows 1 to 5000"
    assert "line 7, in mapper" in caught.value.traceback


TOTALS = {
    "duckdb": """
    import duckdb
    spread = lambda rows: duckdb.sql("select a.* from rows a, range(40), (from rows limit 1)")
    add = lambda rows: rows.aggregate("key, sum(n)::bigint as n")
    """,
    "polars": """
    import polars as pl
    spread = lambda rows: pl.concat([rows] * 40)
    add = lambda rows: rows.group_by("key").agg(pl.col("n").sum())
    """,
}


@engines
@pytest.mark.parametrize(
    "how", ["spread", "spread, batch_rows=999, concurrency=3", "later, batch_rows=999"]
)
def test_a_combiner_may_run_while_the_mappers_result_is_read(tmp_path, engine, how):
    code = f"""{TOTALS[engine]}
    async def later(rows):
        return spread(rows)
    rows = Input("a")
    step = TableStep({how}, reducer=add, combiner=add, by="key", source=rows, engine={engine!r})
    outputs = [Output(step)]
    """
    job = job_on(tmp_path, code, NUMBERS, memory=4 << 20).run()
    totals = [{"key": key, "n": 40 * sum(range(key, 5000, 3))} for key in range(3)]
    assert table_in(job.output).sort_by("key").to_pylist() == totals


@engines
def test_no_rows_still_give_the_columns(tmp_path, engine):
    code = f"""{TOTALS[engine]}
    none = Input("a", where=pc.field("n") < 0)
    outputs = [Output(TableStep(add, add, by="key", source=none, engine={engine!r}))]
    """
    found = run(tmp_path, code, NUMBERS)
    assert (found.column_names, len(found)) == (["key", "n"], 0)


def test_duckdb_downloads_no_extension():
    def setting(rows):
        return rows.select("current_setting('autoinstall_known_extensions') as downloads")

    job = ModuleType("job")
    job.steps = [TableStep(setting, engine="duckdb")]
    assert testing.run(job, [{"n": 1}]).table.to_pylist() == [{"downloads": False}]


def test_the_tasks_memory_binds_both_engines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = """import os
duck = TableStep(lambda rows: rows.select("current_setting('memory_limit') duck"), engine="duckdb")
polars = os.environ.get("POLARS_OVERRIDE_TOTAL_MEMORY_MB")
steps = [duck, TableStep(lambda rows: rows.append_column("polars", [[polars]]))]
"""
    write(tmp_path, {"job.py": HEAD + job, "in/0.csv": "n\n1\n"})
    kreduce("run", "job.py", "in", "--memory=562Mi", "--workers=1", "--processes=1", "-o", "out")
    assert table_in(tmp_path / "out").to_pylist() == [{"duck": "256.0 MiB", "polars": "134"}]


def test_an_engine_that_is_not_installed_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    code = "outputs = [Output(TableStep(lambda rows: rows, source=Input('a'), engine='polars'))]"
    with fails(Reason.INVALID_JOB, "pip install polars"):
        run(tmp_path, code, NUMBERS)


@pytest.mark.skipif(sys.platform != "linux", reason="the observer needs Linux")
def test_the_cache_redoes_only_the_tasks_of_a_new_or_changed_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = """
duck = TableStep(lambda rows: rows.sum("n"), source=Input(), engine="duckdb")
polar = TableStep(lambda rows: rows.sum(), source=Input(), engine="polars")
outputs = [Output(duck, "duck"), Output(polar, "polar")]
"""
    write(tmp_path, {"job.py": HEAD + job} | {f"in/{n}.parquet": {"n": [n]} for n in range(3)})
    flags = "--cache=cache", "--workers=1", "--split-size=1Ki", "-o", "out", "--overwrite"
    kreduce("run", "job.py", "in", *flags)
    write(tmp_path, {"in/0.parquet": {"n": [10]}, "in/3.parquet": {"n": [3]}})
    # The first task has two files. The same process went on to the second, which is reused.
    assert kreduce("run", "job.py", "in", *flags).stderr.count("reused 1 of 3") == 2
    assert sum(table_in(tmp_path / "out/polar")["n"].to_pylist()) == 16


def test_a_table_that_an_earlier_call_left_never_passes_for_the_argument(tmp_path):
    code = """
        import duckdb
        def keep(rows):
            duckdb.sql("create or replace temp table left_over as from rows")
            return duckdb.sql("from left_over")
        def total(left_over):
            return duckdb.sql("select count(*) from left_over")
        outputs = [Output(TableStep(keep, total, by=[], source=Input("a"), engine="duckdb"))]
    """
    with fails(Reason.JOB_ERROR, "'left_over'", "hides the argument"):
        run(tmp_path, code, NUMBERS)
    duckdb.sql("drop table left_over")


def test_where_holds_in_a_zone_whose_offset_has_seconds(tmp_path):
    start = int(datetime.fromisoformat("1960-01-01T00:00Z").timestamp())
    dtype = pa.timestamp("us", "Africa/Monrovia")
    times = pa.array([(start + seconds) * 10**6 for seconds in (-40, -20, 0, 20)], dtype)
    code = """
        from datetime import UTC, datetime
        late = Input("a", where=pc.field("t") >= datetime(1960, 1, 1, tzinfo=UTC))
        outputs = [Output(TableStep(lambda rows: rows.select("n"), source=late, engine="duckdb"))]
    """
    found = run(tmp_path, code, {"a/0.parquet": {"t": times, "n": range(4)}})
    assert found["n"].to_pylist() == [2, 3]


def test_a_combiner_may_use_duckdb_while_a_mapper_s_reader_is_open(tmp_path):
    code = """
        import duckdb
        def many(rows):
            return duckdb.sql("select key, 1::bigint n from rows, range(60)").to_arrow_reader(9999)
        def add(rows):
            return rows.aggregate("key, sum(n)::bigint n")
        step = TableStep(many, add, combiner=add, by="key", source=Input("a"), engine="duckdb")
        outputs = [Output(step)]
    """
    assert sum(run(tmp_path, code, NUMBERS, memory=4 << 20)["n"].to_pylist()) == 300_000


def test_duckdb_is_not_asked_to_keep_the_order_of_categories(tmp_path):
    sizes = pa.DictionaryArray.from_arrays(pa.array([1, 0]), ["small", "large"], ordered=True)
    step = "TableStep(None, lambda t: t, by='s', total_order=True, engine='duckdb',"
    step += " source=Input('a'))"
    with fails(Reason.INVALID_JOB, "'s'", "leave `engine` out"):
        run(tmp_path, f"outputs = [Output({step})]", {"a/0.parquet": {"s": sizes}})
