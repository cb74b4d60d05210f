"""`append` and `overwritePartitions` on plain files. tests/storage breaks their commits."""

from datetime import datetime
from pathlib import Path
from unittest import mock

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import Reason
from kreduce.model.spec import OutputSpec
from kreduce.output import old_parts
from kreduce.output.receipt import read_receipt
from kreduce.storage.disk import Disk
from kreduce.transfer.job_files import own_output
from kreduce.transfer.messages import TransferError
from tests.jobs.tasks import fails
from tests.outputs.jobs import by_duckdb, files, job_of, parts, read_table, write
from tests.tasks.driver import Job, write_input

BY_DAY = "partition_by=['day']"


def days(*pairs):
    return [{"n": n, "day": day} for day, n in pairs]


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet", "xlsx"])
def test_rows_are_appended_in_order_and_may_have_a_new_column(format):
    write([], format=format, append=True)
    write([{"a": "x", "b": "y"}], [], format=format, append=True)
    old = files()
    write([{"b": "z", "c": "w"}], format=format, append=True)
    assert old.items() <= files().items()
    rows = [[cell or None for cell in row.values()] for row in read_table().to_pylist()]
    assert rows == [["x", "y", None], [None, "z", "w"]]


def test_the_same_job_appends_again_also_from_a_cache(tmp_path):
    write_input(tmp_path, ["a"])
    for runs in 1, 0:
        job = Job(
            tmp_path, "mapper = lambda _, line: [(line, 1)]", output={"append": True}, cache="c"
        )
        assert len(job.run().results["map-1"]) == runs
    assert [part.read_text() for part in parts()] == ["a\t1\n"] * 2


def test_only_the_partitions_with_new_rows_are_replaced():
    options = {"arguments": BY_DAY, "format": "parquet", "overwritePartitions": True}
    write(days(("01", 1), ("02", 2)), days(("02", 3), (None, 4)), **options)
    kept = files("out/day=01")
    write(days(("02", 5), ("03", 6), (None, 7)), **options)
    write([], **options)
    assert files("out/day=01") == kept
    assert read_table().to_pylist() == days(("01", 1), ("02", 5), ("03", 6), (None, 7))
    assert by_duckdb("select sum(n)::int n from 'out/*/*.parquet'") == [{"n": 19}]


@pytest.mark.parametrize("mode", ["append", "overwritePartitions"])
@pytest.mark.parametrize(
    ("rows", "options", "problem"),
    [
        (days((1, 2)), {"format": "csv"}, "this job writes the format csv"),
        (days((1, 2)), {"arguments": "partition_by=['n']"}, "partitioned by day"),
        (days((1, 2)), {"arguments": f"'named', {BY_DAY}"}, "with no name"),
        (days((1, "2")), {}, "'n': it is string in this job, and int64 there"),
        (days((1, 2.5)), {}, "'n'"),
        (days(("1", 2)), {}, "'day' is string in this job, and int64 there"),
        ([{"day": 1, "N": 2}], {}, "is spelled 'n' there"),
        (days((1, 2)), {"fields": {"limit": 1}}, "a trial (--limit) replaces only a trial"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_change(mode, rows, options, problem):
    write(days((1, 1)), arguments=BY_DAY, format="parquet")
    before = files()
    with fails(Reason.OUTPUT_EXISTS, problem):
        write(rows, **{"arguments": BY_DAY, "format": "parquet", mode: True} | options)
    assert files() == before


def test_options_that_make_no_sense_are_refused():
    with pytest.raises(msgspec.ValidationError, match="only one of"):
        msgspec.convert({"path": "a", "append": True, "overwrite": True}, OutputSpec)
    with fails(Reason.INVALID_JOB, "partition_by"):
        write([], overwritePartitions=True)
    write([{"a": 1}], append=True, fields={"limit": 1})
    with fails(Reason.OUTPUT_EXISTS, "trial", "--overwrite"):
        write([{"a": 1}], append=True)


@pytest.mark.parametrize(
    "name", ["000000_0", "part-00000-1f-c000.snappy.parquet", "data_0.parquet"]
)
def test_new_parts_get_the_types_that_another_program_wrote(name):
    old = pa.table({"n": pa.array([1], pa.int32()), "at": [datetime(2025, 1, 1)]})
    for city in "New%20York", "Oslo":
        Path(f"out/city={city}").mkdir(parents=True)
        pq.write_table(old, f"out/city={city}/{name}", use_deprecated_int96_timestamps=True)
        Path(f"out/city={city}/.{name}.crc").touch()
    row = {"n": 2, "at": datetime(2025, 1, 2), "city": "New York"}
    options = {"arguments": "partition_by=['city']", "format": "parquet"}
    write([row], **options, overwritePartitions=True)
    assert not Path("out/city=New%20York").exists()
    [part] = parts("out/city=New York")
    assert [leaf.physical_type for leaf in pq.ParquetFile(part).schema] == ["INT32", "INT96"]
    assert read_table().to_pylist() == [row, old.to_pylist()[0] | {"city": "Oslo"}]
    assert pd.read_parquet("out")["n"].tolist() == [2, 1]
    with fails(Reason.OUTPUT_EXISTS, "the column 'n'"):
        write([row | {"n": 2**40}], **options, append=True)


@pytest.mark.parametrize(
    ("path", "content", "problem"),
    [
        ("day=01/part-00000.csv", "n\n1\n", "day=01 is not how kreduce spells"),
        ("day=1/part-00000.csv", "5\n6\n", "it has no header"),
        ("day=1/000000_0", "n\n1\n", "holds day=1/000000_0"),
        ("old/part-00000.csv", "n\n1\n", "no folder of a partition"),
        ("_delta_log/0.json", "", "is a Delta table"),
        ("_metadata", "", "_metadata"),
        ("_temporary/0", "", "another job is writing it"),
    ],
)
def test_a_folder_whose_readers_would_go_wrong_is_refused(path, content, problem):
    Path("out", path).parent.mkdir(parents=True)
    Path("out", path).write_text(content)
    with fails(Reason.OUTPUT_EXISTS, problem):
        write(days((1, 2)), arguments=BY_DAY, format="csv", append=True)


def test_a_job_may_read_the_partitions_that_it_does_not_replace(tmp_path):
    write(days((1, 5)), arguments=BY_DAY, format="jsonl")
    code = f"""
        from kreduce import Input, Output, Step
        next_day = lambda _, row: [(None, {{"n": row["n"] + 1, "day": 2}})]
        outputs = [Output(Step(next_day, source=Input(format="rows")), format="jsonl", {BY_DAY})]
    """
    options = {"input": {"paths": ["out"]}, "output": {"overwritePartitions": True}}
    Job(tmp_path, code, **options).run()
    with fails(Reason.OUTPUT_EXISTS, "holds the input day=2/", "would destroy it"):
        Job(tmp_path, code, **options).run()
    assert read_table().to_pylist() == days((1, 5), (2, 6))


def test_other_named_outputs_and_earlier_bad_records_stay():
    for name in "aba":
        write(
            [{"n": 1}],
            [{"n": {1j}}],
            arguments=repr(name),
            append=True,
            fields={"maxBadRecords": 1},
        )
    assert Path("out/_SUCCESS").read_text() == "a\nb\n"
    assert [len(parts(f"out/{name}")) for name in "ab"] == [2, 1]
    assert Path("out/b/_SUCCESS").exists()
    assert len(Path("out/_skipped.jsonl").read_text().splitlines()) == 3


@pytest.mark.parametrize("format", ["parquet", "delta"])
def test_a_receipt_gives_the_parts_of_its_own_job(tmp_path, format):
    for number in 1, 2:
        job = job_of(days((number, 0)), arguments=f"'a', {BY_DAY}", format=format, append=True)
        job.settings.receipt = f"{tmp_path}/receipt-{number}"
        job.run()
    receipt, [first, _] = read_receipt(f"{tmp_path}/receipt-1"), parts()
    own = own_output(f"{tmp_path}/out", receipt, "")
    assert list(own) == [f"a/day=1/{first.name}", "a/_SUCCESS", "_SUCCESS"]
    named = own_output(f"{tmp_path}/out/a", receipt, "a")
    assert Path(named["_SUCCESS"].path).read_text() == '{"partitionTypes":{"day":"int64"}}\n'
    assert sum("part-" in path for path in own_output(f"{tmp_path}/out", None, "")) == 2
    first.unlink()
    with pytest.raises(TransferError, match="was replaced or changed"):
        own_output(f"{tmp_path}/out", receipt, "")


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_nightly_commit_reads_one_old_part_unless_others_have_written(format):
    options = {"arguments": BY_DAY, "format": format, "overwritePartitions": True}
    write([{"n": 1, "first": 1, "day": 0}], **options)
    write(days(*((day, 1) for day in range(1, 20))), **options)
    write([], **options)
    with (
        mock.patch.object(old_parts, "columns_of", wraps=old_parts.columns_of) as reads,
        mock.patch.object(Disk, "walk", autospec=True, side_effect=Disk.walk) as walks,
    ):
        write(days((19, 2), (20, 2)), **options)
    assert reads.call_count == 1
    assert sum(call.args[1].endswith("/day=0") for call in walks.call_args_list) == 2
    with fails(Reason.OUTPUT_EXISTS, "is spelled 'first' there"):
        write([{"n": 1, "First": 1, "day": 21}], **options)
    write([{"n": 1, "late": 1}], format=format, path="other")
    parts("other")[0].rename(f"out/day=7/other.{format}")
    with fails(Reason.OUTPUT_EXISTS, "is spelled 'late' there"):
        write([{"n": 1, "Late": 1, "day": 21}], **options)


@pytest.mark.parametrize(
    ("options", "row", "problem"),
    [
        ({"format": "jsonl"}, {"n": "2"}, "'n' holds text in this job, and numbers there"),
        ({"format": "jsonl", "compression": "gzip"}, {"s": {"a": 1}}, "'s.a' holds numbers"),
        ({"format": "xlsx"}, {"n": "two"}, "'n' holds text in this job, and numbers there"),
    ],
)
def test_values_of_another_kind_are_refused_where_files_declare_no_types(options, row, problem):
    write([{"n": 1, "s": {"a": "x"}, "none": None}], **options)
    before = files()
    with fails(Reason.OUTPUT_EXISTS, problem):
        write([row], **options, append=True)
    assert files() == before
    write([{"n": 2.5, "s": None, "none": "x"}], **options, append=True)
    assert read_table()["n"].to_pylist() == [1, 2.5]


def test_json_that_is_mixed_already_takes_either_kind():
    write([{"n": 1}, {"n": "one"}], format="jsonl")
    write([{"n": "two"}], format="jsonl", append=True)
    write([{"n": 3}], format="jsonl", append=True)
    assert len(parts()) == 3


def test_appended_csv_has_the_old_columns_in_their_places():
    write([{"a": 1, "b": 2, "c": 3}], format="csv")
    write([{"new": 7, "c": 6, "a": 4}], format="csv", append=True)
    assert [part.read_text() for part in parts()] == ["a,b,c\n1,2,3\n", "a,b,c,new\n4,,6,7\n"]
