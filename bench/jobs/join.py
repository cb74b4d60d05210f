"""TPC-H's lineitem joined with orders, with all columns of both."""

import pyarrow as pa

from kreduce import Input, Output, TableStep


def join(items: pa.Table, orders: pa.Table) -> pa.Table:
    return items.join(orders, "l_orderkey", "o_orderkey", join_type="inner")


sources = [Input("lineitem"), Input("orders")]
outputs = [Output(TableStep(reducer=join, source=sources, by=[["l_orderkey"], ["o_orderkey"]]))]
