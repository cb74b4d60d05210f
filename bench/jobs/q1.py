"""TPC-H's query 1: each map task makes a few sums, and one reducer adds those up."""

import duckdb
from duckdb import DuckDBPyRelation as Relation

from kreduce import Input, Output, TableStep


def sums(items: Relation) -> Relation:
    return duckdb.sql("""
        select l_returnflag, l_linestatus, sum(l_quantity) as quantity,
            sum(l_extendedprice) as price, sum(l_discount) as discount,
            sum(l_extendedprice * (1 - l_discount)) as net,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as charge, count(*) as items
        from items where l_shipdate <= date '1998-09-02' group by all""")


def report(parts: Relation) -> Relation:
    return duckdb.sql("""
        select l_returnflag, l_linestatus, sum(quantity) as quantity, sum(price) as price,
            sum(net) as net, sum(charge) as charge,
            sum(quantity)::double / sum(items) as mean_quantity,
            sum(price)::double / sum(items) as mean_price,
            sum(discount)::double / sum(items) as mean_discount, sum(items)::bigint as items
        from parts group by all order by all""")


amounts = ["l_quantity", "l_extendedprice", "l_discount", "l_tax"]
items = Input("lineitem", columns=["l_returnflag", "l_linestatus", "l_shipdate", *amounts])
outputs = [Output(TableStep(sums, report, source=items, by=[], engine="duckdb"))]
