"""The join of `join.py`, for items of which very many may belong to one order."""

import pyarrow as pa

from kreduce import Input, Output, TableStep


def join(items: pa.Table, orders: pa.Table) -> pa.Table:
    return items.join(orders, "l_orderkey", "o_orderkey", join_type="inner")


items, orders = Input("lineitem"), Input("orders")
by = [["l_orderkey"], ["o_orderkey"]]
outputs = [Output(TableStep(reducer=join, source=[items, orders], by=by, divisible=items))]
