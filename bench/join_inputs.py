"""TPC-H's lineitem and orders for joins that need a shuffle: in random order, and skewed."""

import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.inputs import DATA, whole_or_missing
from bench.tpch_inputs import tpch

HEAVY_KEY = 1  # that of the first order


def shuffled_tpch(factor: float) -> Path:
    """The same rows, types and number of files as `tpch`, with the rows in random order."""
    source, target = tpch(factor), DATA / f"tpch-{factor:g}-shuffled"
    if not target.exists():
        with whole_or_missing(target) as files:
            for table in ("lineitem", "orders"):
                _shuffle(sorted((source / table).iterdir()), files / table)
    return target


def skewed_tpch(factor: float) -> Path:
    """As `shuffled_tpch`, but half of the items are of one order. The join has as many rows."""
    source, target = shuffled_tpch(factor), DATA / f"tpch-{factor:g}-skewed"
    if not target.exists():
        with whole_or_missing(target) as files:
            shutil.copytree(source / "orders", files / "orders")
            (files / "lineitem").mkdir()
            for seed, path in enumerate(sorted((source / "lineitem").iterdir())):
                rows = pq.ParquetFile(path).read()
                is_heavy = pc.less(pc.random(len(rows), initializer=seed), 0.5)
                keys = pc.if_else(is_heavy, HEAVY_KEY, rows["l_orderkey"])
                rows = rows.set_column(0, rows.field("l_orderkey"), keys)
                _write_like(path, rows, files / "lineitem")
    return target


def _shuffle(paths: list[Path], folder: Path) -> None:
    """Each file deals its rows out to all, so only one file's worth is in memory at a time."""
    folder.mkdir()
    count = len(paths)
    with tempfile.TemporaryDirectory(dir=folder.parent) as dealt:
        for giver, path in enumerate(paths):
            rows = _in_random_order(pq.ParquetFile(path).read(), giver)
            for taker in range(count):
                share = rows[len(rows) * taker // count : len(rows) * (taker + 1) // count]
                pq.write_table(share, f"{dealt}/{taker}-{giver}", use_dictionary=False)
        for taker, path in enumerate(paths):
            shares = [pq.ParquetFile(f"{dealt}/{taker}-{giver}").read() for giver in range(count)]
            _write_like(path, _in_random_order(pa.concat_tables(shares), count + taker), folder)


def _in_random_order(rows: pa.Table, seed: int) -> pa.Table:
    """With plain strings, since pyarrow cannot take rows of views."""
    plain = [f.with_type(pa.string()) if f.type == pa.string_view() else f for f in rows.schema]
    order = pc.sort_indices(pc.random(len(rows), initializer=seed))
    return rows.cast(pa.schema(plain)).take(order)


def _write_like(model: Path, rows: pa.Table, folder: Path) -> None:
    file = pq.ParquetFile(model)
    pq.write_table(
        rows.cast(file.schema_arrow),
        folder / model.name,
        row_group_size=file.metadata.row_group(0).num_rows,
        store_decimal_as_integer=True,
    )
