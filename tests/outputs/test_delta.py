import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from kreduce.model.reasons import Reason
from kreduce.output import commit_chores
from tests.jobs.tasks import fails
from tests.outputs.jobs import by_duckdb, files, job_of, parts
from tests.tasks.driver import Job

BY_DAY = "partition_by=['day']"


def write(*tasks, **options):
    return job_of(*tasks, format="delta", **options).run()


def rows(path="out", version=None):
    table = pa.RecordBatchReader.from_stream(DeltaTable(path, version).scan()).read_all()
    return sorted(table.to_pylist(), key=lambda row: str(row["n"]))


def test_rows_of_every_type_read_back_in_one_transaction():
    row = {
        "n": 1,
        "price": Decimal("1.50"),
        "day": date(2025, 1, 2),
        "local": datetime(2025, 1, 2, 3, 4, 5, 6),
        "zoned": datetime(2025, 1, 2, tzinfo=timezone(timedelta(hours=1))),
        "nested": {"tags": ["a"], "blob": b"\0"},
        "none": None,
    }
    wide = {"small": pa.array([255], pa.uint8()), "fine": pa.array([1000], pa.timestamp("ns"))}
    write([row], [], [pa.table({"n": [2], **wide})])
    more = {"small": 255, "fine": datetime(1970, 1, 1, microsecond=1)}
    assert rows() == [row | dict.fromkeys(more), dict.fromkeys(row) | more | {"n": 2}]
    assert DeltaTable("out").version() == 0
    assert sorted(path.name[:10] for path in Path("out").glob("[!_]*")) == [
        "part-00000",
        "part-00001",
    ]
    assert not Path("out/_SUCCESS").exists()
    assert by_duckdb("select n from 'out/*.parquet'") == [{"n": 1}, {"n": 2}]
    with fails(Reason.OUTPUT_EXISTS, "--overwrite", "--append"):
        write([row])


@pytest.mark.parametrize(
    ("column", "problem"),
    [
        (pa.array([1], pa.uint64()), "uint64"),
        (pa.array([time(1)]), "time64"),
        (pa.array([[timedelta(1)]]), "duration"),
        (pa.array([Decimal(10**40)]), "decimal256"),
        (pa.array([1], pa.timestamp("ns")), "timestamp[ns]"),
    ],
)
def test_a_type_that_delta_cannot_hold_is_refused_by_name(column, problem):
    with pytest.raises(Exception, match="the column 'a'") as caught:
        write([pa.table({"a": column})])
    assert problem in caught.value.message
    assert not files()


def test_statistics_enclose_the_values():
    at = datetime(2025, 1, 2, 0, 0, 0, 1500, UTC)
    write([{"n": 1, "t": "b", "at": at, "x": float("nan")}, {"n": -7, "t": "é", "x": 1.0}])
    [found] = pa.table(DeltaTable("out").get_add_actions(flatten=True)).to_pylist()
    names = "num_records", "min.n", "max.n", "min.t", "max.t", "null_count.at", "max.x"
    assert [found[name] for name in names] == [2, -7, 1, "b", "é", 1, None]
    assert found["min.at"] <= at <= found["max.at"]


@pytest.mark.parametrize(
    "days",
    [
        ("a/b c%", "Zürich"),
        (1, None),
        (date(2025, 1, 1), date(2025, 1, 2)),
        (datetime(2025, 1, 1, 9, tzinfo=UTC), datetime(2025, 1, 1, 9, 0, 0, 1, UTC)),
        (True, False),
        (Decimal("1.5"), Decimal("2.0")),
    ],
)
def test_partitions_are_appended_to_and_replaced(days):
    first, second = ([{"n": n, "day": day} for n in (1, 2, 3)] for day in days)
    write([first[0], second[0]], arguments=BY_DAY)
    write([first[1]], arguments=BY_DAY, append=True)
    write([second[2]], arguments=BY_DAY, overwritePartitions=True)
    assert rows() == [first[0], first[1], second[2]]
    write([first[2]], arguments=BY_DAY, overwritePartitions=True)
    assert sorted(map(str, rows())) == sorted(map(str, rows(version=3)))
    assert [row["n"] for row in rows()] == [3, 3]
    assert len(rows(version=0)) == 2


def test_overwrite_keeps_the_old_versions_and_may_change_the_columns():
    write([{"n": 1}], fields={"limit": 5})
    new = {"n": "x", "at": datetime(2025, 1, 2)}
    write([new], overwrite=True)
    assert (rows(), rows(version=0)) == ([new], [{"n": 1}])
    assert not Path("out/_LIMITED").exists()
    write([], overwrite=True)
    assert (rows(), len(DeltaTable("out").schema().fields)) == ([], 2)
    with fails(Reason.OUTPUT_EXISTS, "_delta_log"):
        job_of([new], format="parquet", overwrite=True).run()


def test_plain_parts_are_replaced_by_a_table_and_never_joined():
    job_of([{"n": 1}], format="parquet").run()
    with fails(Reason.OUTPUT_EXISTS, "is no Delta table"):
        write([{"n": 2}], append=True)
    write([{"n": 2}], overwrite=True)
    assert (rows(), len(parts())) == ([{"n": 2}], 1)
    assert not Path("out/_SUCCESS").exists()


def test_an_append_fits_the_table_and_may_add_columns(monkeypatch):
    monkeypatch.setattr(commit_chores, "MANY_PARTS", 2)
    schema = pa.schema([pa.field("n", pa.int32(), False), ("s", pa.struct({"a": pa.string()}))])
    write_deltalake("out", pa.table({"n": [1], "s": [{"a": "x"}]}, schema))
    new = {"n": 2, "s": {"a": None, "b": 1.5}, "at": datetime(2025, 1, 2)}
    assert write([new], [{"n": 3}], append=True).results["commit-rewrite"]
    first = {"n": 1, "s": {"a": "x", "b": None}, "at": None}
    assert rows() == [first, new, {"n": 3, "s": None, "at": None}]
    before = files()
    for row in {"n": "4"}, {"n": 2**40}, {"n": None}, {"n": 4, "at": datetime.now(UTC)}:
        with fails(Reason.OUTPUT_EXISTS, "cannot take this job's rows"):
            write([row], append=True)
    with fails(Reason.OUTPUT_EXISTS, "partitioned by nothing"):
        write([{"n": 4, "day": 1}], arguments=BY_DAY, append=True)
    assert files() == before


def test_a_first_day_with_no_rows_does_not_fix_the_columns():
    write([], arguments=BY_DAY, overwritePartitions=True)
    assert rows() == []
    write([{"n": 1, "day": 2}], arguments=BY_DAY, overwritePartitions=True)
    assert rows() == [{"n": 1, "day": 2}]


@pytest.mark.parametrize("maker", ["deltalake", "schema", "rows"])
def test_an_empty_table_with_real_columns_key_and_value_keeps_them(maker):
    if maker == "deltalake":
        DeltaTable.create("out", pa.schema({"key": pa.string(), "value": pa.string()}))
    elif maker == "schema":
        write([], arguments="schema=pa.schema({'key': pa.string(), 'value': pa.string()})")
    else:
        for pairs in [], [("a", "b")], []:
            write(pairs, overwrite=True)
    with fails(Reason.OUTPUT_EXISTS, "the column 'value'"):
        write([("x", 1.5)], append=True)


def table_with(metadata=None, **configuration):
    schema = pa.schema([("n", pa.int64()), pa.field("m", pa.int64(), metadata=metadata)])
    DeltaTable.create("out", schema, configuration=configuration)
    return DeltaTable("out")


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: table_with().alter.add_constraint({"big": "n > 5"}), "a constraint (big)"),
        (lambda: table_with({"delta.generationExpression": "n * 2"}), "generated column in 'm'"),
        (lambda: table_with(**{"delta.columnMapping.mode": "name"}), "column mapping"),
        (lambda: table_with(**{"delta.appendOnly": "true"}), "delta.appendOnly"),
    ],
)
def test_a_table_with_rules_is_refused_before_any_work(make, problem):
    make()
    job = job_of([{"n": 1}], format="delta", overwrite=True)
    with fails(Reason.OUTPUT_EXISTS, problem):
        job.run()
    assert not job.results["plan"]


def test_a_file_that_deltalake_would_fail_to_remove_is_refused():
    write([{"n": 1, "day": "Zürich"}], arguments=BY_DAY)
    [log] = Path("out/_delta_log").glob("*.json")
    log.write_text(log.read_text().replace("%C3%BC", json.dumps("ü")[1:-1]))  # as Spark spells it
    for mode in "overwrite", "overwritePartitions":
        with fails(Reason.OUTPUT_EXISTS, "cannot remove"):
            write([{"n": 2, "day": "Zürich"}], arguments=BY_DAY, **{mode: True})
    assert len(rows()) == 1


def test_a_path_that_deltalake_would_take_for_another_is_refused():
    with fails(Reason.OUTPUT_EXISTS, "has %20 in its path"):
        write([{"n": 1}], path="a%20b")


@pytest.mark.parametrize("has_company", [False, True])
def test_a_job_may_replace_the_table_that_it_reads_unless_others_add_to_it(tmp_path, has_company):
    write([{"n": 1}])
    code = """
        from kreduce import Output, TableStep
        outputs = [Output(TableStep(lambda table: [table, table]), format="delta")]
    """
    job = Job(tmp_path, code, input={"paths": ["out"]}, output={"overwrite": True})
    if not has_company:
        job.run()
        assert rows() == [{"n": 1}] * 2
        return
    job.after = lambda stage: stage == "plan" and write([{"n": 2}], append=True)
    with fails(Reason.OUTPUT_EXISTS, "has other rows than the job read"):
        job.run()
    assert rows() == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("mode", ["overwrite", "overwritePartitions"])
@pytest.mark.parametrize("days", [[], [1]])
def test_a_job_that_reads_no_file_of_its_table_loses_no_row_that_others_add(tmp_path, mode, days):
    schema = pa.schema({"n": pa.int64(), "day": pa.int64()})
    write_deltalake("out", pa.table({"n": days, "day": days}, schema), partition_by=["day"])
    code = f"""
        import pyarrow.compute as pc
        from kreduce import Input, Output, TableStep
        step = TableStep(source=Input(where=pc.field("day") >= 2))
        outputs = [Output(step, format="delta", {BY_DAY})]
    """
    job = Job(tmp_path, code, input={"paths": ["out"]}, output={mode: True})
    added = [{"n": 9, "day": 2}]
    job.after = lambda stage: stage == "plan" and write(added, arguments=BY_DAY, append=True)
    with fails(Reason.OUTPUT_EXISTS, "has other rows than the job read"):
        job.run()
    assert rows()[len(days) :] == added
