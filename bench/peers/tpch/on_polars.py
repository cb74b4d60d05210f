"""Polars with its streaming engine, since the join and the sort would not fit otherwise."""

import os

import polars as pl
from polars import col

from bench.peers.tpch import Q1_UNTIL, Q3_DAY


def run(job: str, source: str, out: str) -> None:
    items, orders, customers = (
        pl.scan_parquet(f"{source}/{table}/*") for table in ("lineitem", "orders", "customer")
    )
    # A product of decimals keeps only the larger of their scales, so these are floats.
    net = col("l_extendedprice").cast(float) * (1 - col("l_discount").cast(float))
    if job == "join":
        rows = items.join(orders, left_on="l_orderkey", right_on="o_orderkey")
    elif job == "by_date":
        rows = items.sort("l_shipdate")
    elif job == "by_part":
        rows = items.group_by("l_partkey").agg(
            quantity=col("l_quantity").sum(), price=col("l_extendedprice").sum(), items=pl.len()
        )
    elif job == "q1":
        groups = items.filter(col("l_shipdate") <= Q1_UNTIL).group_by(
            "l_returnflag", "l_linestatus"
        )
        rows = groups.agg(
            quantity=col("l_quantity").sum(),
            price=col("l_extendedprice").sum(),
            net=net.sum(),
            charge=(net * (1 + col("l_tax").cast(float))).sum(),
            mean_quantity=col("l_quantity").sum().cast(float) / pl.len(),
            mean_price=col("l_extendedprice").sum().cast(float) / pl.len(),
            mean_discount=col("l_discount").sum().cast(float) / pl.len(),
            items=pl.len(),
        ).sort("l_returnflag", "l_linestatus")
    else:
        builders = customers.filter(col("c_mktsegment") == "BUILDING")
        early = orders.filter(col("o_orderdate") < Q3_DAY)
        chosen = early.join(builders, left_on="o_custkey", right_on="c_custkey", how="semi")
        rows = (
            items.filter(col("l_shipdate") > Q3_DAY)
            .join(chosen, left_on="l_orderkey", right_on="o_orderkey")
            .group_by("l_orderkey", "o_orderdate", "o_shippriority")
            .agg(revenue=net.sum())
            .sort("revenue", "o_orderdate", descending=[True, False])
            .head(10)
        )
    os.mkdir(out)
    path = f"{out}/part-0.parquet"
    rows.sink_parquet(path, compression="snappy", maintain_order=job != "join")
