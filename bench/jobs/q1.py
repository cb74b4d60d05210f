"""TPC-H's query 1: each mapper call makes a few sums, and one reducer adds those up."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from kreduce import Input, Output, TableStep

KEYS = ["l_returnflag", "l_linestatus"]
AMOUNTS = ["l_quantity", "l_extendedprice", "l_discount", "l_tax"]
SUMS = ["quantity", "price", "discount", "net", "charge", "items"]


def sums(items: pa.Table) -> pa.Table:
    quantity, price, discount, tax = (items[name].cast(pa.float64()) for name in AMOUNTS)
    net = pc.multiply(price, pc.subtract(1, discount))
    charge = pc.multiply(net, pc.add(1, tax))
    columns = [*items.select(KEYS), quantity, price, discount, net, charge]
    groups = pa.table(columns, [*KEYS, *SUMS[:-1]]).group_by(KEYS)
    table = groups.aggregate([*((name, "sum") for name in SUMS[:-1]), ([], "count_all")])
    return table.rename_columns([*KEYS, *SUMS])


def report(parts: pa.Table) -> pa.Table:
    table = parts.group_by(KEYS).aggregate([(name, "sum") for name in SUMS])
    table = table.rename_columns([*KEYS, *SUMS]).sort_by([(key, "ascending") for key in KEYS])
    for name in SUMS[:3]:
        table = table.append_column(f"mean_{name}", pc.divide(table[name], table["items"]))
    return table.drop_columns("discount")


shipped = pc.field("l_shipdate") <= date(1998, 9, 2)
items = Input("lineitem", columns=[*KEYS, *AMOUNTS], where=shipped)
outputs = [Output(TableStep(sums, report, source=items, by=[]))]
