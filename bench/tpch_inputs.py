"""TPC-H's tables as Parquet, from tpchgen-cli."""

import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench.inputs import DATA, whole_or_missing
from bench.launch import PEERS, peer_versions

FACTOR = 10  # TPC-H's scale factor, where the benchmark's own scale is 1


def tpch(factor: float) -> Path:
    """A folder for each table. Money is decimal, and the footers ask for `string_view`."""
    target = DATA / f"tpch-{factor:g}"
    if not target.exists():
        peer_versions()
        with whole_or_missing(target) as files:
            flags = [f"--scale-factor={factor}", f"--parts={max(2, round(1.6 * factor))}"]
            flags += ["--tables=lineitem,orders,customer", f"--output-dir={files}"]
            subprocess.run([PEERS / "bin" / "tpchgen-cli", "parquet", *flags], check=True)
    return target


def plain_tpch(factor: float) -> Path:
    """With floats and plain strings, as Daft, Dask and Ray fail or are slow on the others."""
    source, target = tpch(factor), DATA / f"tpch-{factor:g}-floats"
    if not target.exists():
        with whole_or_missing(target) as files:
            for path in source.glob("*/*"):
                table = pq.ParquetFile(path).read()
                table = table.cast(pa.schema(map(_plain, table.schema)))
                (files / path.parent.name).mkdir(exist_ok=True)
                pq.write_table(table, files / path.relative_to(source))
    return target


def _plain(field: pa.Field) -> pa.Field:
    if pa.types.is_decimal(field.type):
        return field.with_type(pa.float64())
    return field.with_type(pa.string()) if pa.types.is_string_view(field.type) else field
