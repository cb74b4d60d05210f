"""Wide tables, and results that are far larger than their inputs, stay within the memory."""

import random

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.tables.jobs import HEAD, run, table_in
from tests.tasks.driver import write_input
from tests.tasks.test_bounds import peak_memory

LIMIT = 256 << 20


@pytest.mark.parametrize(("columns", "rows"), [(80, 130_000), (1000, 10_000)])
def test_a_wide_row_group_is_read_within_the_limit(tmp_path, columns, rows):
    (tmp_path / "in").mkdir()
    values = pc.random(rows, initializer=1)
    table = pa.table({f"c{n}": values for n in range(columns)})
    pq.write_table(table, tmp_path / "in/a.parquet")
    code = f"{HEAD}outputs = [Output(TableStep(lambda t: t.select([0, {columns - 1}])))]"
    assert peak_memory(tmp_path, code, LIMIT, split_size=1 << 30) < LIMIT
    assert table_in(tmp_path / "out").equals(table.select([0, columns - 1]))


def test_columns_that_are_read_apart_meet_in_their_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("kreduce.formats.parquet.batches._LEAST_PAGES", 0)
    monkeypatch.setattr("kreduce.formats.parquet.batches._PAGES", 1)
    rows, choose = range(2500), random.Random(1).choice
    table = pa.table(
        {
            "n": rows,
            "skewed": [f"{n:{choose([1] * 50 + [9000])}}" for n in rows],
            "kind": pa.array([choose(["a", "b", None]) for _ in rows]).dictionary_encode(),
            "nested": [{"n": n, "list": [n] * choose([0, 1, 90])} for n in rows],
            "repeated": [str(n % 3) * 500 for n in rows],
        }
    )
    code = "outputs = [Output(TableStep(lambda t: t, source=Input('a')))]"
    found = run(tmp_path, code, {"a/0.parquet": table}, memory=1 << 20)
    assert found.to_pylist() == table.to_pylist()


def test_a_stream_that_is_larger_than_the_memory_is_sorted(tmp_path):
    write_input(tmp_path, "a")
    code = f"""{HEAD}
import duckdb
def grow(t):
    return duckdb.sql("select n * 7919 % 50000 as k, n, repeat('x', 500) from range(500000) t(n)")
keyed = TableStep(lambda t: pa.table({{"k": [1]}}), source=Input(format="lines"))
grown = TableStep(reducer=grow, source=keyed, by="k", total_order=True)
outputs = [Output(grown)]"""
    assert peak_memory(tmp_path, code, LIMIT) < LIMIT + (128 << 20)  # DuckDB has its own share
    found = pq.read_table(tmp_path / "out/part-00000.parquet", columns=["k", "n"])
    assert len(found) == 500_000
    assert found.equals(found.sort_by([("k", "ascending"), ("n", "ascending")]))


def test_a_sort_through_the_disk_keeps_the_order_of_heavy_and_missing_keys(tmp_path):
    code = """
def grow(t):
    return pa.table({"k": [None, 2.0, float("nan"), 2.0, -1.0] * 20_000, "n": range(100_000)})
outputs = [Output(TableStep(reducer=grow, source=Input("a"), by="k", total_order=True))]"""
    found = run(tmp_path, code, {"a/0.parquet": {"k": [1.0]}}, memory=1 << 20)
    expected = sorted(range(100_000), key=lambda n: [3, 1, 2, 1, 0][n % 5])
    assert found["n"].to_pylist() == expected


def test_a_sorted_join_gives_back_the_memory_of_its_copies(tmp_path):
    write_input(tmp_path, "a")
    code = f"""{HEAD}
def rows(_):
    keys = pa.array([n * 7919 % 50_000 for n in range(50_000)])
    return [pa.table({{"k": keys, "text": pa.repeat("x" * 90, len(keys))}})] * 25
def join(t): return t.join(pa.table({{"k": range(50_000), "v": range(50_000)}}), "k")
many = TableStep(rows, source=Input(format="lines"))
outputs = [Output(TableStep(reducer=join, source=many, by="k", total_order=True))]"""
    assert peak_memory(tmp_path, code, LIMIT) < 320 << 20  # the join takes memory of its own
    assert pq.read_metadata(tmp_path / "out/part-00000.parquet").num_rows == 25 * 50_000
