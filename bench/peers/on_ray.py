"""Ray Data, on whole batches."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import pandas
import pyarrow
import ray
from pyarrow import csv

from bench.jobs import books
from bench.peers import CORES, PARTITIONS, TABLES


def start() -> None:
    ray.init(num_cpus=CORES, include_dashboard=False, logging_level="ERROR")
    ray.data.DataContext.get_current().enable_progress_bars = False
    ray.data.range(CORES).materialize()  # starts the workers, which import Ray Data


def ray_data(job: str, source: str, out: str) -> None:
    if job in TABLES:
        separator, columns = TABLES[job]
        rows = ray.data.read_csv(
            source,
            read_options=csv.ReadOptions(column_names=list(columns)),
            parse_options=csv.ParseOptions(delimiter=separator),
        )
    else:
        split = str.split if job == "words" else books.WORD.findall

        def count(batch: Any) -> Any:
            counts = Counter(word for line in batch["text"] for word in split(line))
            return pyarrow.table({"word": list(counts), "n": list(counts.values())})

        rows = ray.data.read_text(source).map_batches(count, batch_size=None)
    if job == "sort":
        rows = rows.sort("key")
    elif job == "median":
        rows = _reduce(rows, ["user"], lambda g: g.n.quantile(0.5, interpolation="lower"))
    elif job == "clicks":
        totals = {"hits": ("ms", "count"), "size": ("size", "sum"), "slowest": ("ms", "max")}
        rows = _reduce(rows, ["page", "country"], lambda g: g.agg(**totals))
    else:
        rows = _reduce(rows, ["word"], lambda g: g.n.sum())
    plain = {"include_header": False, "delimiter": "\t", "quoting_style": "none"}
    rows.write_csv(out, arrow_csv_args_fn=lambda: {"write_options": csv.WriteOptions(**plain)})


def _reduce(rows: Any, keys: list[str], aggregate: Callable[[Any], Any]) -> Any:
    """Ray pays for each group, so it shuffles a few buckets and pandas groups within each."""

    def add_bucket(frame: Any) -> Any:
        hashes = pandas.util.hash_pandas_object(frame[keys[0]], index=False)
        return frame.assign(bucket=(hashes % PARTITIONS).astype("int8"))

    buckets = rows.map_batches(add_bucket, batch_format="pandas", batch_size=None)
    return buckets.groupby("bucket").map_groups(
        lambda frame: aggregate(frame.groupby(keys)).reset_index(), batch_format="pandas"
    )
