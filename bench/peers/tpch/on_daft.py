import daft

from bench.peers.tpch import SQL, TABLES


def run(job: str, source: str, out: str) -> None:
    tables = {table: daft.read_parquet(f"{source}/{table}") for table in TABLES[job]}
    daft.sql(SQL[job], **tables).write_parquet(out, compression="snappy")
