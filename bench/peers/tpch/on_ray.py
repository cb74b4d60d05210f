"""Ray Data: its own join, sort and shuffle, and pyarrow on whole batches for the rest."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import ray
from ray.data.expressions import col

from bench.peers import CORES
from bench.peers.tpch import Q1_UNTIL, Q3_DAY

PARTITIONS = 16 * CORES
WHOLE: dict[str, Any] = {"batch_format": "pyarrow", "batch_size": None}
FLAGS = ["l_returnflag", "l_linestatus"]
SUMS = ["quantity", "price", "discount", "net", "charge", "items"]


def run(job: str, source: str, out: str) -> None:
    def read(table: str, columns: str = "", where: Any = None) -> Any:
        rows = ray.data.read_parquet(f"{source}/{table}")
        rows = rows if where is None else rows.filter(expr=where)
        return rows.select_columns(columns.split()) if columns else rows

    if job == "join":
        rows = _join(read("lineitem"), read("orders"))
    elif job == "by_date":
        rows = read("lineitem").sort("l_shipdate")
    elif job == "by_part":
        items = read("lineitem", "l_partkey l_quantity l_extendedprice")
        rows = items.repartition(PARTITIONS, keys=["l_partkey"]).map_batches(_by_part, **WHOLE)
    elif job == "q1":
        columns = "l_returnflag l_linestatus l_quantity l_extendedprice l_discount l_tax"
        items = read("lineitem", columns, col("l_shipdate") <= Q1_UNTIL)
        rows = ray.data.from_arrow(_q1_report(_collect(items.map_batches(_q1_sums, **WHOLE))))
    else:
        builders = _collect(read("customer", "c_custkey", col("c_mktsegment") == "BUILDING"))
        columns = "o_orderkey o_custkey o_orderdate o_shippriority"
        orders = read("orders", columns, col("o_orderdate") < Q3_DAY).map_batches(
            lambda rows: rows.filter(pc.is_in(rows["o_custkey"], builders["c_custkey"])), **WHOLE
        )
        chosen = ray.put(_collect(orders))
        items = read(
            "lineitem", "l_orderkey l_extendedprice l_discount", col("l_shipdate") > Q3_DAY
        )
        joined = items.map_batches(lambda rows: _q3_items(rows, ray.get(chosen)), **WHOLE)
        rows = ray.data.from_arrow(_q3_report(_collect(joined)))
    rows.write_parquet(out)


def _join(items: Any, orders: Any) -> Any:
    keys = {"on": ("l_orderkey",), "right_on": ("o_orderkey",)}
    return items.join(orders, "inner", num_partitions=PARTITIONS, **keys)


def _collect(rows: Any) -> Any:
    return pa.concat_tables([table for table in ray.get(rows.to_arrow_refs()) if len(table)])


def _net(items: Any) -> Any:
    return pc.multiply(items["l_extendedprice"], pc.subtract(1, items["l_discount"]))


def _by_part(items: Any) -> Any:
    sums = [("l_quantity", "sum"), ("l_extendedprice", "sum"), ([], "count_all")]
    table = items.group_by("l_partkey").aggregate(sums)
    return table.rename_columns(["l_partkey", "quantity", "price", "items"])


def _q1_sums(items: Any) -> Any:
    net = _net(items)
    kept = items.select([*FLAGS, "l_quantity", "l_extendedprice", "l_discount"])
    table = pa.table([*kept, net, pc.multiply(net, pc.add(1, items["l_tax"]))], FLAGS + SUMS[:-1])
    sums = [*((name, "sum") for name in SUMS[:-1]), ([], "count_all")]
    return table.group_by(FLAGS).aggregate(sums).rename_columns(FLAGS + SUMS)


def _q1_report(parts: Any) -> Any:
    table = parts.group_by(FLAGS).aggregate([(name, "sum") for name in SUMS])
    table = table.rename_columns(FLAGS + SUMS)
    for name in SUMS[:3]:
        table = table.append_column(f"mean_{name}", pc.divide(table[name], table["items"]))
    return table.drop_columns("discount")


def _q3_items(items: Any, orders: Any) -> Any:
    rows = items.join(orders, "l_orderkey", "o_orderkey", join_type="inner")
    return rows.append_column("net", _net(rows))


def _q3_report(rows: Any) -> Any:
    keys = ["l_orderkey", "o_orderdate", "o_shippriority"]
    table = rows.group_by(keys).aggregate([("net", "sum")]).rename_columns([*keys, "revenue"])
    return table.sort_by([("revenue", "descending"), ("o_orderdate", "ascending")]).slice(0, 10)
