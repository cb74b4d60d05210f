import os

import duckdb

from bench.peers import CORES
from bench.peers.tpch import SQL, TABLES


def run(job: str, source: str, out: str) -> None:
    duckdb.execute(f"set threads = {CORES}")
    duckdb.execute(f"set preserve_insertion_order = {job != 'join'}")
    for table in TABLES[job]:
        duckdb.read_parquet(f"{source}/{table}/*").create_view(table)
    os.mkdir(out)
    duckdb.sql(SQL[job]).write_parquet(f"{out}/part-0.parquet")
