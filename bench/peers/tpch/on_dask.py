"""Dask's data frames, with threads. Its optimizer pushes columns and filters into the reads."""

import dask
import dask.dataframe

from bench.peers import CORES
from bench.peers.tpch import Q1_UNTIL, Q3_DAY, TABLES


def run(job: str, source: str, out: str) -> None:
    # Its shuffle by tasks holds all rows in memory, which is too little for the largest jobs.
    method = "disk" if job in ("join", "by_date") else "tasks"
    dask.config.set({"num_workers": CORES, "dataframe.shuffle.method": method})
    items, *others = (
        dask.dataframe.read_parquet(f"{source}/{table}", dtype_backend="pyarrow")
        for table in TABLES[job]
    )
    if job == "join":
        rows = items.merge(others[0].rename(columns={"o_orderkey": "l_orderkey"}), on="l_orderkey")
    elif job == "by_date":
        # Unless their number changes, Dask takes the partitions for sorted and does not shuffle.
        items = items.astype({"l_shipdate": "datetime64[ms]"})
        rows = items.sort_values("l_shipdate", npartitions=2 * items.npartitions)
    elif job == "by_part":
        totals = {"quantity": ("l_quantity", "sum"), "price": ("l_extendedprice", "sum")}
        rows = items.groupby("l_partkey").agg(**totals, items=("l_quantity", "count")).reset_index()
    elif job == "q1":
        items = items[items.l_shipdate <= Q1_UNTIL]
        items = items.assign(net=items.l_extendedprice * (1 - items.l_discount))
        groups = items.assign(charge=items.net * (1 + items.l_tax)).groupby(
            ["l_returnflag", "l_linestatus"]
        )
        rows = groups.agg(
            quantity=("l_quantity", "sum"),
            price=("l_extendedprice", "sum"),
            net=("net", "sum"),
            charge=("charge", "sum"),
            mean_quantity=("l_quantity", "mean"),
            mean_price=("l_extendedprice", "mean"),
            mean_discount=("l_discount", "mean"),
            items=("l_quantity", "count"),
        ).reset_index()
    else:
        orders, customers = others
        builders = customers[customers.c_mktsegment == "BUILDING"]
        early = orders[orders.o_orderdate < Q3_DAY]
        chosen = early.merge(builders, left_on="o_custkey", right_on="c_custkey")
        rows = items[items.l_shipdate > Q3_DAY].merge(
            chosen, left_on="l_orderkey", right_on="o_orderkey"
        )
        rows = rows.assign(revenue=rows.l_extendedprice * (1 - rows.l_discount))
        groups = rows.groupby(["l_orderkey", "o_orderdate", "o_shippriority"])
        rows = groups.revenue.sum().reset_index().nlargest(10, "revenue")
    rows.to_parquet(out, write_index=False, name_function="part-{:05}.parquet".format)
