"""TPC-H's query 3 with pyarrow: side data, and a join through a shuffle."""

from datetime import date
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

import kreduce
from kreduce import Input, Output, TableStep

DAY = date(1995, 3, 15)


@cache
def flags(side: str) -> pa.Array:
    """For each number, whether it is in the side table's first column. The last one is not."""
    keys = kreduce.side[side][0].combine_chunks()
    last = (pc.max(keys).as_py() or 0) + 1
    return pc.inverse_permutation(keys, max_index=last, output_type=pa.int32()).is_valid()


def is_in(keys: pa.ChunkedArray, side: str) -> pa.ChunkedArray:
    """pc.is_in would make its hash table anew for each call."""
    return flags(side).take(pc.min_element_wise(keys, len(flags(side)) - 1))


def of_builders(orders: pa.Table) -> pa.Table:
    return orders.drop_columns("o_custkey").filter(is_in(orders["o_custkey"], "builders"))


def of_chosen_orders(items: pa.Table) -> pa.Table:
    return items.filter(is_in(items["l_orderkey"], "chosen"))


def top_orders(items: pa.Table, orders: pa.Table) -> pa.Table:
    rows = items.join(orders, "l_orderkey", "o_orderkey", join_type="inner")
    revenue = pc.multiply(rows["l_extendedprice"], pc.subtract(1, rows["l_discount"]))
    keys = ["l_orderkey", "o_orderdate", "o_shippriority"]
    table = rows.append_column("net", revenue).group_by(keys).aggregate([("net", "sum")])
    return top(table.rename_columns([*keys, "revenue"]))


def top(orders: pa.Table) -> pa.Table:
    return orders.sort_by([("revenue", "descending"), ("o_orderdate", "ascending")]).slice(0, 10)


builders = Input("customer", columns=["c_custkey"], where=pc.field("c_mktsegment") == "BUILDING")
orders = Input(
    "orders",
    columns=["o_orderkey", "o_custkey", "o_orderdate", "o_shippriority"],
    where=pc.field("o_orderdate") < DAY,
)
items = Input(
    "lineitem",
    columns=["l_orderkey", "l_extendedprice", "l_discount"],
    where=pc.field("l_shipdate") > DAY,
)
chosen = TableStep(of_builders, source=orders, side={"builders": builders})
candidates = TableStep(
    [of_chosen_orders, None],
    top_orders,
    source=[items, chosen],
    by=[["l_orderkey"], ["o_orderkey"]],
    side={"chosen": chosen},
)
outputs = [Output(TableStep(reducer=top, source=candidates, by=[]))]
