"""TPC-H's lineitem joined with orders, with all columns of both.

With the parameter `divisible`, very many items may belong to one order.
"""

import pyarrow as pa
import pyarrow.compute as pc

import kreduce
from kreduce import Input, Output, TableStep


def join(items: pa.Table, orders: pa.Table) -> pa.Table:
    """An inner join. Where each item has one order at most, its columns need no copy."""
    keys = orders["o_orderkey"]
    if pc.count_distinct(keys, "all").as_py() < len(keys):
        return items.join(orders, "l_orderkey", "o_orderkey", join_type="inner")
    found = pc.index_in(items["l_orderkey"], keys, skip_nulls=True)
    if found.null_count:
        items, found = items.filter(found.is_valid()), found.drop_null()
    matches = orders.drop_columns("o_orderkey").combine_chunks().take(found)
    return pa.table(items.columns + matches.columns, items.column_names + matches.column_names)


sources, by = [Input("lineitem"), Input("orders")], [["l_orderkey"], ["o_orderkey"]]
divisible = sources[0] if "divisible" in kreduce.params else None
outputs = [Output(TableStep(reducer=join, source=sources, by=by, divisible=divisible))]
