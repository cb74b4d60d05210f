"""Tables of unusual shapes go through `kreduce run` to Parquet."""

import resource
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.command import kreduce, write_job

COPY = "def mapper(path, rows): yield None, rows"


def to_parquet(code, *arguments, out="out"):
    job = write_job(Path(), code)
    kreduce("run", job, *arguments, "-o", out, "--output-format", "parquet", "--workers", 1)
    return out


@pytest.mark.parametrize("format", ["rows", "batches"])
def test_a_field_that_is_always_an_empty_object_is_kept(format):
    Path("a.jsonl").write_text('{"id":1,"meta":{}}\n{"id":2,"meta":{}}\n')
    table = pq.read_table(to_parquet(COPY, "a.jsonl", "--input-format", format))
    assert table.to_pylist(maps_as_pydicts="strict") == [{"id": n, "meta": {}} for n in (1, 2)]


def test_two_nights_of_one_decimal_column_can_be_read_together():
    prices, parts = [Decimal("1.50"), Decimal("123456.75")], []
    for night, price in enumerate(prices):
        pq.write_table(pa.table({"price": pa.array([price], pa.decimal128(12, 2))}), "a.parquet")
        out = to_parquet(COPY, "a.parquet", "--input-format", "rows", out=f"night-{night}")
        parts += Path(out).glob("part-*")
    assert pa.concat_tables(map(pq.read_table, parts))["price"].to_pylist() == prices


def test_time_follows_the_cells_and_not_the_square_of_the_columns():
    def cpu_seconds(columns):
        code = f"""
            names = [f"c{{n}}" for n in range({columns})]

            def mapper(path, line):
                for row in range(200_000 // len(names)):
                    yield None, dict.fromkeys(names, row + 0.5)
        """
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        out = to_parquet(code, "in", out=f"out-{columns}")
        assert pq.read_metadata(f"{out}/part-00000.parquet").num_columns == columns
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

    Path("in").write_text("a")
    assert cpu_seconds(2000) < 4 * cpu_seconds(100)
