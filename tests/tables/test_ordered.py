"""Parquet inputs that lie in order are not shuffled, and give what a shuffle would."""

import struct
import zipfile
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import Reason, TaskError
from tests.tables.jobs import HEAD, table_in
from tests.tasks.driver import Job

JOIN = """
def join(a, b):
    kreduce.count("rows", len(a))
    return a.join(b, "k", join_type="full outer", right_suffix="_b")
a, b = Input("a", {a}), Input("b")
outputs = [Output(TableStep({mapper}, join, source=[a, b], by="k", {options}))]
"""
KEYS = [n // 7 for n in range(2100)]  # so that keys span row groups and files


def write(path, keys, arrow_type=None, rows=100, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    keys = pa.array(keys).cast(arrow_type) if isinstance(keys, list) and arrow_type else keys
    pq.write_table(pa.table({"k": keys, "n": range(len(keys))}), path, rows, **options)


def run(folder, code, out="out", paths=None, **fields):
    inputs = {name: {"paths": [(paths or {}).get(name, name)]} for name in "ab"}
    fields = {"reducers": 4, **fields}
    return Job(folder, HEAD + code, inputs=inputs, output={"path": out}, **fields).run()


def rows_of(job):
    table = table_in(job.output)
    return table.schema, Counter(
        zip(*(c.cast(pa.string()).to_pylist() for c in table), strict=True)
    )


def shuffled_sources(folder, a="", options="", **fields):
    """Checks the join against one with a mapper, and returns the sources that had a map stage."""
    job = run(folder, JOIN.format(a=a, mapper=None, options=options), **fields)
    code = JOIN.format(a=a, mapper="lambda t: t", options=options)
    assert rows_of(job) == rows_of(run(folder, code, "shuffled", **fields))
    return "".join("ab"[int(stage[-1]) - 1] for stage in job.results if stage.startswith("map"))


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "a/1.parquet", KEYS[1000:])  # the files need not be in order by name
    write(tmp_path / "a/2.parquet", KEYS[:1000], pa.int16())
    write(tmp_path / "b/1.parquet", [*range(-20, 330, 2)], rows=60)
    return tmp_path


@pytest.mark.parametrize(
    ("a", "options", "fields", "shuffled"),
    [
        ("", "", {}, ""),
        ("", "", {"reducers": 13}, ""),
        ("", "total_order=True", {"memory": 40 << 10, "reducers": 1}, ""),
        ("where=pc.field('n') > 900, columns=['k']", "", {}, ""),
        ("where=pc.field('k') < 0", "", {}, ""),
        ("schema=pa.schema({'k': pa.uint16()})", "", {}, ""),
        ("schema=pa.schema({'k': pa.float64()})", "", {}, "ab"),
        ("", "divisible=a", {}, ""),
        ("", "", {"limit": 50}, "ab"),
        ("", "", {"maxBadRecords": 1}, "ab"),
        ("", "", {"maxBadFiles": 1}, "ab"),
    ],
)
def test_a_join_of_ordered_inputs_is_that_of_a_shuffle(folder, a, options, fields, shuffled):
    assert shuffled_sources(folder, a, options, **fields) == shuffled


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ([n * 37 % 400 - 50 for n in range(400)], {}),
        ([*range(300), None], {}),
        ([*range(300)], {"write_statistics": False}),
        ([n / 2 for n in range(-9, 700)], {}),
    ],
)
def test_a_source_in_doubt_is_shuffled_into_the_ranges_of_the_other(folder, keys, options):
    write(folder / "b/1.parquet", keys, **options)
    assert shuffled_sources(folder) == "b"


@pytest.mark.parametrize(
    ("a", "b", "options", "shuffled"),
    [
        ((pa.uint32(), 2**31 - 150, 1), (pa.int64(), 2**31 - 150, 1), {}, ""),
        ((pa.uint64(), 2**63 - 150, 1), (pa.uint64(), 2**63 - 99, 1), {}, ""),
        ((pa.date32(), -150, 1), (pa.date32(), -99, 1), {}, ""),
        ((pa.timestamp("s"), -150, 1), (pa.timestamp("ns"), -(10**11), 10**9 // 2), {}, ""),
        ((pa.timestamp("ms", "Asia/Tokyo"), 0, 1), (pa.timestamp("us", "UTC"), 1, 333), {}, ""),
        (
            (pa.timestamp("ns"), 0, 10**15),
            (pa.timestamp("ns"), 0, 10**15),
            {"use_deprecated_int96_timestamps": True},
            "ab",
        ),
    ],
)
def test_keys_count_by_their_value_however_they_are_stored(tmp_path, a, b, options, shuffled):
    for name, (arrow_type, first, step) in zip("ab", (a, b), strict=True):
        keys = pa.array([first + key * step for key in KEYS[::3]], arrow_type)
        write(tmp_path / name / "1.parquet", keys, **options)
    assert shuffled_sources(tmp_path) == shuffled


def test_dates_of_the_old_calendar_are_shuffled(tmp_path):
    for name in "ab":
        table = pa.table({"k": pa.array([key - 200_000 for key in KEYS], pa.date32())})
        notes = {"org.apache.spark.legacyDateTime": ""} if name == "a" else {}
        (tmp_path / name).mkdir()
        pq.write_table(table.replace_schema_metadata(notes), tmp_path / name / "1.parquet", 100)
    assert "a" in shuffled_sources(tmp_path)


def test_an_archive_and_a_key_in_folders_are_shuffled(folder):
    with zipfile.ZipFile(folder / "b.zip", "w") as archive:
        archive.write(folder / "b/1.parquet", "1.parquet")
    for key in range(3):
        (place := folder / f"hive/k={key}").mkdir(parents=True)
        pq.write_table(pa.table({"n": range(300)}), place / "1.parquet", 100)
    assert shuffled_sources(folder, paths={"a": "hive", "b": "b.zip"}) == "ab"


def test_a_delta_table_is_read_by_ranges(folder):
    deltalake = pytest.importorskip("deltalake")
    for start in (0, 700, 1400):
        rows = pa.table({"k": KEYS[start : start + 700], "n": range(700)})
        deltalake.write_deltalake(folder / "lake", rows, mode="append")
    deltalake.DeltaTable(folder / "lake").delete("k = 150")
    assert shuffled_sources(folder, paths={"a": "lake"}) == ""


def test_a_heavy_key_still_goes_through_the_combiner(tmp_path):
    write(tmp_path / "a/1.parquet", [0] * 20_000 + [1, 2], rows=500)
    write(tmp_path / "b/1.parquet", [0, 1])
    code = """
def add(*tables):
    sums = pa.concat_tables(tables).group_by("k").aggregate([("n", "sum")])
    return sums.rename_columns(["k", "n"])
step = TableStep(reducer=add, combiner=add, source=[Input("a"), Input("b")], by="k")
outputs = [Output(step)]"""
    job = run(tmp_path, code, memory=400 << 10)
    assert not any(stage.startswith("map") for stage in job.results)
    assert sorted(table_in(job.output)["n"].to_pylist()) == [20_001, 20_001, sum(range(20_000))]


def test_wrong_statistics_lose_no_row_in_silence(folder):
    write(path := folder / "b/1.parquet", [*range(99), 123_456_789, *range(100, 300)])
    data = path.read_bytes()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    lie = data[footer:].replace(struct.pack("<q", 123_456_789), struct.pack("<q", 99))
    path.write_bytes(data[:footer] + lie)
    with pytest.raises(TaskError, match=r"1.parquet: its statistics of the column 'k' are wrong"):
        run(folder, JOIN.format(a="", mapper=None, options=""))


def test_a_file_that_changes_after_the_plan_fails_the_job(folder):
    inputs = {name: {"paths": [name]} for name in "ab"}
    job = Job(folder, HEAD + JOIN.format(a="", mapper=None, options=""), inputs=inputs)
    job.after = lambda stage: write(folder / "b/1.parquet", [1])
    with pytest.raises(TaskError) as raised:
        job.run()
    assert raised.value.reason == Reason.INPUT_CHANGED


def test_a_cache_redoes_only_the_ranges_that_a_file_reaches_into(folder):
    def tasks_run(out, **fields):
        code = JOIN.format(a="", mapper=None, options="")
        job = run(folder, code, out, cache="cache", **fields)
        assert rows_of(job) == rows_of(run(folder, code, f"{out}-fresh"))
        return len(job.results["reduce-1"])

    assert tasks_run("first") == 4
    assert tasks_run("same", workers=9, memory=1 << 20) == 0
    write(folder / "a/3.parquet", [*range(400, 500)])
    assert tasks_run("appended") == 1
    write(folder / "a/3.parquet", [5, 6])
    assert tasks_run("replaced") == 2
    (folder / "a/3.parquet").unlink()
    assert tasks_run("removed") == 1
