"""Dask with its local schedulers: Python functions on bags, and pandas on data frames."""

from functools import partial
from statistics import median_low

from bench.jobs import books, clicks
from bench.peers import CORES, PARTITIONS, TABLES, show, user_number


def dask_bag(job: str, source: str, out: str) -> None:
    import dask.bag

    lines = dask.bag.read_text(f"{source}/*")
    if job == "median":
        rows = lines.map(user_number)
        groups = rows.groupby(lambda row: row[0], npartitions=PARTITIONS, shuffle="disk")
        pairs = groups.starmap(lambda user, rows: (user, median_low(n for _, n in rows)))
    elif job == "clicks":
        rows = lines.map(partial(clicks.mapper, "")).flatten()
        totals = rows.foldby(0, lambda a, b: (a[0], clicks.add(a[1], b[1])))
        pairs = totals.pluck(1).starmap(clicks.show)
    else:
        split = str.split if job == "words" else books.WORD.findall
        pairs = lines.map(split).flatten().frequencies()
    pairs.map(show).to_textfiles(f"{out}/part-*", num_workers=CORES)


def dask_frame(job: str, source: str, out: str) -> None:
    import dask
    import dask.dataframe

    dask.config.set({"num_workers": CORES, "dataframe.shuffle.method": "tasks"})
    separator, columns = TABLES[job]
    rows = dask.dataframe.read_csv(
        f"{source}/*", sep=separator, names=list(columns), dtype=columns, na_filter=False
    )
    if job == "median":
        table = rows.shuffle("user", npartitions=PARTITIONS).map_partitions(
            lambda part: part.groupby("user").n.quantile(0.5, interpolation="lower")
        )
    elif job == "clicks":
        table = rows.groupby(["page", "country"]).agg({"size": ["count", "sum"], "ms": "max"})
    else:
        table = rows.sort_values("key")
    table.to_csv(f"{out}/part-*", sep="\t", header=False, index=job != "sort")
