"""TPC-H's query 3: the ten unshipped orders of one market segment with the most revenue."""

import duckdb
from duckdb import DuckDBPyRelation as Relation

import kreduce
from kreduce import Input, Output, TableStep

DAY = "date '1995-03-15'"


def in_segment(customers: Relation) -> Relation:
    return customers.filter("c_mktsegment = 'BUILDING'").select("c_custkey")


def of_builders(orders: Relation) -> Relation:
    duckdb.register("builders", kreduce.side["builders"])
    return duckdb.sql(f"""
        select o_orderkey, o_orderdate, o_shippriority
        from orders semi join builders on o_custkey = c_custkey where o_orderdate < {DAY}""")


def revenues(items: Relation) -> Relation:
    duckdb.register("chosen", kreduce.side["chosen"])
    # Each task hashes only those orders that lie in the range of its own keys.
    [(first, last)] = items.aggregate("min(l_orderkey), max(l_orderkey)").fetchall()
    return duckdb.sql(f"""
        select l_orderkey, sum(l_extendedprice * (1 - l_discount)) as revenue,
            o_orderdate, o_shippriority
        from items join chosen on l_orderkey = o_orderkey
        where l_shipdate > {DAY} and o_orderkey between {first or 0} and {last or 0}
        group by all""")


def top(parts: Relation) -> Relation:
    return duckdb.sql("""
        select l_orderkey, sum(revenue) as revenue, o_orderdate, o_shippriority
        from parts group by all order by revenue desc, o_orderdate limit 10""")


customers = Input("customer", columns=["c_custkey", "c_mktsegment"])
orders = Input("orders", columns=["o_orderkey", "o_custkey", "o_orderdate", "o_shippriority"])
items = Input("lineitem", columns=["l_orderkey", "l_extendedprice", "l_discount", "l_shipdate"])
builders = TableStep(in_segment, source=customers, engine="duckdb")
chosen = TableStep(of_builders, source=orders, side={"builders": builders}, engine="duckdb")
best = TableStep(revenues, top, source=items, by=[], side={"chosen": chosen}, engine="duckdb")
outputs = [Output(best)]
