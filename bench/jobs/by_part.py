"""Totals of TPC-H's lineitem for each part: many groups, so a combiner would gain nothing."""

from duckdb import DuckDBPyRelation

from kreduce import Input, Output, TableStep


def totals(items: DuckDBPyRelation) -> DuckDBPyRelation:
    return items.aggregate(
        "l_partkey, sum(l_quantity) as quantity, sum(l_extendedprice) as price, count(*) as items"
    )


items = Input("lineitem", columns=["l_partkey", "l_quantity", "l_extendedprice"])
outputs = [Output(TableStep(reducer=totals, source=items, by=["l_partkey"], engine="duckdb"))]
