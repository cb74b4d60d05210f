"""Globs, and tables with a log, on disk and in S3."""

import pytest

from kreduce.model.reasons import Reason
from kreduce.storage import bucket as buckets
from kreduce.storage import storage_at
from tests.command import kreduce
from tests.jobs.tasks import fails, list_files

TREE = [
    *("d1.txt", "d2.txt", "d3.txt", "d^.txt", "d10.log", "d09.log", "a*b"),
    *("x/export [2024]/a.csv", "x/export 2/b.csv", "x/{id}/c.csv", "x/y/z/d.csv"),
    *("h/_day=1/a", "h/_day=1/_x=1", "h/_tmp/b", "h/.day=2/c", "h/.hoodies"),
    "h/_day=1_$folder$",
    "h/old_$folder$",
]
GLOBS = {
    "d[^1].txt": "d2.txt, d3.txt, d^.txt",
    "d[!1^].txt": "d2.txt, d3.txt",
    "d[[:digit:]].txt": "d1.txt, d2.txt, d3.txt",
    "d{2,1,4}.txt": "d2.txt, d1.txt",
    "d{1}.txt": "d1.txt",
    "d{1{.txt,0.log},3*}": "d1.txt, d10.log, d3.txt",
    "d{08..11}.log": "d09.log, d10.log",
    "{x/y/z,none}/*": "x/y/z/d.csv",
    r"a\**": "a*b",
    "x/export [2024]/*.csv": "x/export [2024]/a.csv",
    "*/export [2024]/*.csv": "x/export [2024]/a.csv",
    r"x/export \[20*": "x/export [2024]/a.csv",
    "x/export [0-9]/*": "x/export 2/b.csv",
    "x/{id}/*.csv": "x/{id}/c.csv",
    "*/{id}/*.csv": "x/{id}/c.csv",
    "**/[^a-c].{csv,tsv}": "x/y/z/d.csv",
    "h": "h/_day=1/a",
    "h/*/*": "h/_day=1/a",
    "h/**/?": "h/_day=1/a",
}
LOGS = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-0f8fad5b-d9cb-469f-a165-70867728950e.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
}


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return str(tmp_path / "a") if request.param == "disk" else request.getfixturevalue("bucket")


def make(folder, *names):
    for name in names:
        storage_at(folder).write(f"{folder}/{name}", name.encode(), parents=True)


def listed(folder, *patterns):
    files = list_files(*(f"{folder}/{pattern}" for pattern in patterns))
    return ", ".join(file.name.removeprefix(f"{folder}/") for file in files)


def test_globs_match_as_in_the_shell_and_in_hadoop(folder):
    make(folder, *TREE)
    assert {glob: listed(folder, glob) for glob in GLOBS} == GLOBS
    with fails(Reason.INPUT_NOT_FOUND, "d{4,5}.txt"):
        listed(folder, "d{4,5}.txt")


def test_braces_that_make_too_many_paths_are_refused(tmp_path):
    with fails(Reason.LIMIT_EXCEEDED, "100,000"):
        listed(str(tmp_path), "{1..99999999999}")


def test_streaming_takes_braces_in_a_list_of_paths(tmp_path):
    make(str(tmp_path), "d1", "d2", "e")
    assert kreduce("streaming", "-input", "d{1,{2,4}},e", cwd=tmp_path).stdout == "d1\nd2\ne\n"


@pytest.mark.parametrize("kind", LOGS)
def test_a_table_with_a_log_is_refused_even_if_the_shell_has_named_its_files(folder, kind):
    data = "lake/t/data" if kind == "Iceberg" else "lake/t"
    file = f"{data}/day=1/a.parquet"
    make(folder, f"lake/t/{LOGS[kind]}", file, "lake/table.csv")
    whole = ["lake", "lake/*", "lake/t/*", "lake/**/*.parquet", f"{data}/*/*.parquet"]
    whole += [file] if kind == "Delta" else [file, "lake/t/"]  # a Delta table's folder is read
    way_out = {"Delta": "this very folder", "Iceberg": "metadata.json", "Hudi": "export"}[kind]
    for pattern in [*whole, f"{data}/day=1", f"{data}/day={{1,2}}/*", f"{data}/day=1/*.parquet"]:
        with fails(Reason.BAD_INPUT, "lake/t/:", kind, way_out):
            listed(folder, pattern)
    assert listed(folder, "lake/**/*.csv") == "lake/table.csv"
    assert listed(folder, f"lake/t/{LOGS[kind].partition('/')[0]}") == f"lake/t/{LOGS[kind]}"


@pytest.mark.parametrize(
    ("mark", "pattern"),
    [(f"t/{LOGS['Delta']}", "*/day=1/*"), ("t/day=1/.hoodie_partition_metadata", "t/day=1/a*")],
)
def test_a_table_is_noticed_on_the_way(folder, mark, pattern):
    make(folder, mark, "t/day=1/a.parquet")
    with fails(Reason.BAD_INPUT, "table"):
        listed(folder, pattern)


def test_folders_called_data_and_metadata_are_no_table(folder):
    make(folder, "data/a", "metadata/a.metadata.json")
    assert listed(folder, "data", "*") == "data/a, metadata/a.metadata.json"


def test_requests_do_not_grow_with_the_files_or_folders(bucket, monkeypatch):
    requests, request = [], buckets.Bucket._request
    monkeypatch.setattr(
        buckets.Bucket, "_request", lambda *a, **k: requests.append(1) or request(*a, **k)
    )

    def count(days):
        make(bucket, *(f"data/year=1/day={day}/a" for day in range(days)))
        requests.clear()
        assert listed(bucket, "data/year=1", "data/**/a").count("day=") == days
        return len(requests)

    assert count(1) == count(20)
