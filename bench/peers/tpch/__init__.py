"""The jobs on TPC-H's tables, for each peer. INPUT has a folder for each table.

Each module has `run(job, source, out)`, which writes Parquet with Snappy, in any number of files.
"""

from datetime import date

Q1_UNTIL = date(1998, 9, 2)
Q3_DAY = date(1995, 3, 15)
TABLES = {
    "join": ["lineitem", "orders"],
    "by_date": ["lineitem"],
    "by_part": ["lineitem"],
    "q1": ["lineitem"],
    "q3": ["lineitem", "orders", "customer"],
}
SQL = {
    "join": """select lineitem.*, o_custkey, o_orderstatus, o_totalprice, o_orderdate,
        o_orderpriority, o_clerk, o_shippriority, o_comment
        from lineitem join orders on l_orderkey = o_orderkey""",
    "by_date": "select * from lineitem order by l_shipdate",
    "by_part": """select l_partkey, sum(l_quantity) as quantity, sum(l_extendedprice) as price,
        count(*) as items from lineitem group by l_partkey""",
    "q1": f"""select l_returnflag, l_linestatus, sum(l_quantity) as quantity,
        sum(l_extendedprice) as price, sum(l_extendedprice * (1 - l_discount)) as net,
        sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as charge,
        cast(sum(l_quantity) as double) / count(*) as mean_quantity,
        cast(sum(l_extendedprice) as double) / count(*) as mean_price,
        cast(sum(l_discount) as double) / count(*) as mean_discount, count(*) as items
        from lineitem where l_shipdate <= date '{Q1_UNTIL}' group by 1, 2 order by 1, 2""",
    "q3": f"""select l_orderkey, sum(l_extendedprice * (1 - l_discount)) as revenue,
        o_orderdate, o_shippriority from customer, orders, lineitem
        where c_mktsegment = 'BUILDING' and c_custkey = o_custkey and l_orderkey = o_orderkey
        and o_orderdate < date '{Q3_DAY}' and l_shipdate > date '{Q3_DAY}'
        group by 1, 3, 4 order by revenue desc, o_orderdate limit 10""",
}
