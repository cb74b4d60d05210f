"""What runs again when the input changes."""

import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import Reason
from tests.cache.runs import checked, run, write
from tests.jobs.tasks import fails
from tests.tables.jobs import HEAD, table_in

COPY = "def mapper(path, line):\n    yield None, line\n"
IN_ORDER = """
def mapper(path, line):
    yield 0, line

def reducer(key, lines):
    yield key, " ".join(lines)
"""


def test_a_map_only_job_maps_only_the_files_that_are_new_or_changed(tmp_path):
    write(tmp_path, {f"in/{name}": f"{name}\n" for name in "bdf"})
    run(tmp_path, COPY)
    write(tmp_path, {"in/a": "a\n", "in/c": "c\n", "in/f": "F\n"})
    (tmp_path / "in/d").unlink()

    job = run(tmp_path, COPY)

    assert job.lines() == {".": list("abcF")}
    assert job.ran == [("map-1", 0), ("map-1", 2), ("map-1", 3)]
    assert job.stages["map-1"].why == "2 new files, 1 changed file, 1 removed file"


def test_a_change_that_keeps_the_size_and_the_time_is_seen(tmp_path):
    write(tmp_path, {"in/a": "a\n"})
    before = (path := tmp_path / "in/a").stat()
    run(tmp_path, COPY)
    path.write_text("b\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(tmp_path, COPY).lines() == {".": ["b"]}


def test_another_file_of_the_same_size_and_age_is_seen(tmp_path):
    for attempt in range(100):  # until both are written within one tick of the clock
        one, other = paths = [tmp_path / f"{name}{attempt}/x" for name in "ab"]
        write(tmp_path, {one: "1\n", other: "2\n"})
        if len({(path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in paths}) == 1:
            break
    for path in paths:
        (tmp_path / "in").unlink(missing_ok=True)
        (tmp_path / "in").symlink_to(path.parent)
        job = run(tmp_path, COPY)
    assert job.lines() == {".": ["2"]}


def test_a_failed_run_on_other_files_does_not_make_the_job_forget_its_splits(tmp_path):
    write(tmp_path, {f"in/{n}": f"{n}\n" for n in range(10, 20)})
    first = run(tmp_path, COPY, input={"splitSize": 12})
    with fails(Reason.JOB_ERROR):
        run(tmp_path, COPY + "    1 / 0", input={"splitSize": 12, "paths": ["in/10"]})
    write(tmp_path, {"in/0": "0\n"})
    job = checked(tmp_path, COPY, input={"splitSize": 12})
    assert job.stages["map-1"].reused == first.stages["map-1"].total


def test_packed_and_cut_files_keep_their_splits_and_the_order_of_values(tmp_path):
    write(tmp_path, {f"in/{n}": f"{n}\n" for n in range(10, 50, 2)})
    write(tmp_path, {"in/25": "".join(f"big{n}\n" for n in range(20))})
    options = {"input": {"splitSize": 12}}
    first = run(tmp_path, IN_ORDER, **options)
    write(tmp_path, {"in/13": "13\n", "in/99": "99\n"})

    job = checked(tmp_path, IN_ORDER, workers=7, **options)

    assert job.stages["map-1"].reused == first.stages["map-1"].total - 1  # 13 fell into a split


def test_partitions_hold_still_until_the_input_has_outgrown_them(tmp_path):
    line = "x" * 1023 + "\n"
    write(tmp_path, {"in/0": line * 1024})
    code = "def mapper(path, line):\n    yield path, 1\n" + IN_ORDER.split("\n\n")[1]
    code = code.replace('" ".join', "sum")
    assert run(tmp_path, code, workers=8).stages["reduce-1"].total == 1
    write(tmp_path, {"in/1": line * 1024})
    held = checked(tmp_path, code, workers=8)
    assert (held.stages["reduce-1"].total, held.stages["map-1"].reused) == (1, 1)
    write(tmp_path, {"in/2": line * 2048})

    grown = checked(tmp_path, code, workers=8)

    assert (grown.stages["reduce-1"].total, grown.stages["map-1"].reused) == (4, 0)
    assert grown.stages["map-1"].why == "the number of partitions changed"
    assert "outgrown the 1 partition" in grown.scheduler.warnings["outgrown partitions"]


def test_a_sort_keeps_its_key_ranges_for_a_new_file(tmp_path):
    code = "def mapper(path, line):\n    yield int(line), None\ntotal_order = True"
    write(tmp_path, {f"in/{n}": "".join(f"{i}\n" for i in range(n, 90, 3)) for n in range(3)})
    run(tmp_path, code, reducers=3)
    write(tmp_path, {"in/9": "99\n-1\n"})
    job = run(tmp_path, code, reducers=3)
    assert job.lines() == {".": list(map(str, [-1, *range(90), 99]))}
    assert job.stages["map-1"].reused == 3


def test_bad_records_of_reused_tasks_are_listed_and_held_against_the_limit(tmp_path):
    code = "def mapper(path, line):\n    yield int(line), 1"
    write(tmp_path, {"in/a": "1\nx\n", "in/b": "y\n"})
    run(tmp_path, code, maxBadRecords=5)
    job = checked(tmp_path, code, maxBadRecords=2)
    assert (job.ran, [each["record"] for each in job.outcome()[2]]) == ([], ["x", "y"])
    with fails(Reason.TOO_MANY_BAD_RECORDS, "2 of 3 records"):
        run(tmp_path, code, maxBadRecords=1)
    with fails(Reason.JOB_ERROR):
        run(tmp_path, code)


TABLES = """
def same(table):
    return table

def names(table):
    return pa.table({"names": [",".join(table.schema.names)]})

first = TableStep(same, source=Input(), name="first")
outputs = [Output(TableStep(names, source=first, name="names"))]
"""


def put_table(folder, name, **columns):
    (folder / "in").mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), folder / "in" / name)


def test_tables_are_reused_until_a_file_brings_a_new_column(tmp_path):
    put_table(tmp_path, "b.parquet", x=[1])
    run(tmp_path, HEAD + TABLES)
    put_table(tmp_path, "a.parquet", x=[2])
    assert run(tmp_path, HEAD + TABLES).ran == [("map-first", 0), ("map-names", 0)]
    put_table(tmp_path, "c.parquet", x=[3], y=[4])
    assert table_in(run(tmp_path, HEAD + TABLES).output)["names"].to_pylist() == ["x,y"] * 3


def test_a_column_that_another_task_s_mapper_adds_is_seen_by_all_readers(tmp_path):
    code = HEAD + TABLES.replace("return table", "return pa.table({f'c{table[0][0]}': [0]})")
    put_table(tmp_path, "a.parquet", x=[1])
    run(tmp_path, code)
    put_table(tmp_path, "b.parquet", x=[2])
    assert table_in(run(tmp_path, code).output)["names"].to_pylist() == ["c1,c2"] * 2


@pytest.mark.parametrize("last", [7, 99])
def test_a_where_counts_by_its_value(tmp_path, monkeypatch, last):
    put_table(tmp_path, "a.parquet", x=[7, 99])
    code = """
import pathlib
wanted = [*range(100, 150), int(pathlib.Path("last").read_text()), *range(200, 250)]
outputs = [Output(TableStep(source=Input(where=pc.field("x").isin(wanted))))]
"""
    for value in (7, last):
        write(tmp_path, {"last": str(value)})
        job = run(tmp_path, HEAD + code)
    assert (table_in(job.output)["x"].to_pylist(), len(job.ran)) == ([last], last != 7)


def test_a_partitioned_output_is_put_together_from_old_and_new_tasks(tmp_path):
    code = """
from kreduce import Input, Output, Step
rows = Step(lambda path, line: [(None, {"day": line, "n": 1})], source=Input())
outputs = [Output(rows, format="jsonl", partition_by=["day"])]
"""
    write(tmp_path, {"in/b": "1\n2\n"})
    run(tmp_path, code)
    write(tmp_path, {"in/a": "2\n3\n"})
    job = checked(tmp_path, code)
    assert (len(job.ran), sorted(job.lines())) == (1, ["day=1", "day=2", "day=3"])


def test_results_of_two_stages_are_not_taken_for_each_other(tmp_path):
    code = """
from kreduce import Input, Output, Step
both = Step(lambda path, line: [(line, 1)], source=[Input("a"), Input("b")])
outputs = [Output(Step(lambda line, one: [(line, one)], source=both))]
"""
    inputs = {name: {"paths": [name]} for name in "ab"}
    for text in ("old", "new"):
        write(tmp_path, {"a": text} if text == "new" else {"a": text, "b": "b"})
        job = checked(tmp_path, code, inputs=inputs)
    assert job.lines() == {".": ["new\t1", "b\t1"]}
