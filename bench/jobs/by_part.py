"""Totals of TPC-H's lineitem for each part: many groups, so a combiner would gain nothing."""

import pyarrow as pa

from kreduce import Input, Output, TableStep


def totals(items: pa.Table) -> pa.Table:
    sums = [("l_quantity", "sum"), ("l_extendedprice", "sum"), ([], "count_all")]
    table = items.group_by("l_partkey").aggregate(sums)
    return table.rename_columns(["l_partkey", "quantity", "price", "items"])


items = Input("lineitem", columns=["l_partkey", "l_quantity", "l_extendedprice"])
outputs = [Output(TableStep(reducer=totals, source=items, by=["l_partkey"]))]
