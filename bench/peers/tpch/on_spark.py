from bench.peers import CORES
from bench.peers.on_spark import session
from bench.peers.tpch import SQL, TABLES


def run(job: str, source: str, out: str) -> None:
    spark = session()
    spark.conf.set("spark.sql.shuffle.partitions", 16 * CORES)  # Spark merges those that are small
    for table in TABLES[job]:
        spark.read.parquet(f"{source}/{table}").createTempView(table)
    spark.sql(SQL[job]).write.parquet(out)
