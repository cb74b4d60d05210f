"""Spark in local mode: Python functions on RDDs, and SQL that never leaves the JVM."""

from functools import partial
from operator import add
from statistics import median_low
from typing import Any

from pyspark.sql import SparkSession

from bench.jobs import books, clicks
from bench.peers import CORES, PARTITIONS, TABLES, show, user_number

SETTINGS = [
    ("spark.master", f"local[{CORES}]"),
    ("spark.ui.enabled", "false"),
    ("spark.ui.showConsoleProgress", "false"),
    ("spark.driver.memory", "12g"),  # with the default of 1g, the sorts spill
    ("spark.sql.shuffle.partitions", str(PARTITIONS)),
]


def start() -> None:
    session().range(CORES).count()  # the first query loads most of Spark's classes


def session() -> Any:
    return SparkSession.builder.config(map=dict(SETTINGS)).getOrCreate()


def spark_rdd(job: str, source: str, out: str) -> None:
    lines = session().sparkContext.textFile(source)
    if job == "median":
        pairs = lines.map(user_number).groupByKey(PARTITIONS).mapValues(median_low)
    elif job == "sort":
        pairs = lines.map(lambda line: (line[:10], line[11:])).sortByKey(numPartitions=PARTITIONS)
    elif job == "clicks":
        totals = lines.flatMap(partial(clicks.mapper, "")).reduceByKey(clicks.add, PARTITIONS)
        pairs = totals.map(lambda pair: clicks.show(*pair))
    else:
        words = lines.flatMap(str.split if job == "words" else books.WORD.findall)
        pairs = words.map(lambda word: (word, 1)).reduceByKey(add, PARTITIONS)
    pairs.map(show).saveAsTextFile(out)


def spark_sql(job: str, source: str, out: str) -> None:
    spark = session()
    if job in TABLES:
        separator, columns = TABLES[job]
        schema = ", ".join(map(" ".join, columns.items()))
        rows = spark.read.csv(source, sep=separator, schema=schema)
    else:
        rows = spark.read.text(source)
    rows.createTempView("input")
    count = "select w, count(*) from (select explode({}) w from input) group by w"
    query = {
        "words": count.format("split(value, ' ')"),
        "books": count.format(f"regexp_extract_all(value, '{books.WORD.pattern}', 0)"),
        "median": "select user, int(percentile_disc(0.5) within group (order by n))"
        " from input group by user",
        "sort": "select * from input order by key",
        "clicks": "select page, country, count(*), sum(size), max(ms) from input group by 1, 2",
    }[job]
    spark.sql(query).write.csv(out, sep="\t")
