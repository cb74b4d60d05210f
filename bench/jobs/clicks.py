"""Traffic by page and country: tuple keys and dict values."""

from collections.abc import Iterable, Iterator
from functools import reduce as fold

Key = tuple[str, str]
Traffic = dict[str, int]


def mapper(path: str, line: str) -> Iterator[tuple[Key, Traffic]]:
    page, country, ms, size = line.split(",")
    yield (page, country), {"hits": 1, "size": int(size), "slowest": int(ms)}


def add(a: Traffic, b: Traffic) -> Traffic:
    return {
        "hits": a["hits"] + b["hits"],
        "size": a["size"] + b["size"],
        "slowest": max(a["slowest"], b["slowest"]),
    }


def show(key: Key, total: Traffic) -> tuple[str, str]:
    """Plain columns, which every peer can write alike."""
    return "\t".join(key), f"{total['hits']}\t{total['size']}\t{total['slowest']}"


def combiner(key: Key, parts: Iterable[Traffic]) -> Iterator[tuple[Key, Traffic]]:
    yield key, fold(add, parts)


def reducer(key: Key, parts: Iterable[Traffic]) -> Iterator[tuple[str, str]]:
    yield show(key, fold(add, parts))
