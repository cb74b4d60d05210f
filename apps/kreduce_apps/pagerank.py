"""PageRank: a step repeats until the ranks settle, and counters carry totals between rounds.

A line is a page and the pages that it links to, with spaces between. A line that starts with # is a
comment. Parameters: `damping` (0.85), `tolerance` (1e-6, for the sum of all changes in a round),
and `rounds` (100, at most).
"""

import math
from collections.abc import Iterable, Iterator, Mapping

import kreduce

DAMPING = float(kreduce.params.get("damping", "0.85"))
TOLERANCE = float(kreduce.params.get("tolerance", "1e-6"))

Page = tuple[float, list[str]]  # its rank, scaled so that the mean is 1, and its links


def read_links(path: str, line: str) -> Iterator[tuple[str, list[str]]]:
    if line.strip() and not line.startswith("#"):
        name, *links = line.split()
        yield name, links
        for link in links:
            yield link, []


def first_rank(name: str, lists: Iterable[list[str]]) -> Iterator[tuple[str, Page]]:
    yield name, counted(1.0, sorted({link for links in lists for link in links}))


def share(name: str, page: Page) -> Iterator[tuple[str, Page | float]]:
    rank, links = page
    yield name, page
    for link in links:
        yield link, rank / len(links)


def next_rank(name: str, values: Iterable[Page | float]) -> Iterator[tuple[str, Page]]:
    # Pages without links share their rank among all.
    shares = [kreduce.counters["dangling"] / kreduce.counters["pages"]]
    for value in values:
        if isinstance(value, tuple):
            old, links = value
        else:
            shares.append(value)
    rank = 1 - DAMPING + DAMPING * math.fsum(shares)
    kreduce.count("change", abs(rank - old))
    yield name, counted(rank, links)


def counted(rank: float, links: list[str]) -> Page:
    kreduce.count("pages")
    if not links:
        kreduce.count("dangling", rank)
    return rank, links


def settled(counters: Mapping[str, float]) -> bool:
    return counters["change"] <= TOLERANCE * counters["pages"]


def report(name: str, page: Page) -> Iterator[tuple[str, float]]:
    # The last digits depend on the order in which tasks' counters were added.
    yield name, float(f"{page[0] / kreduce.counters['pages']:.10g}")


steps = [
    kreduce.Step(mapper=read_links, reducer=first_rank),
    kreduce.Repeat(
        kreduce.Step(mapper=share, reducer=next_rank),
        until=settled,
        at_most=int(kreduce.params.get("rounds", "100")),
    ),
    kreduce.Step(mapper=report),
]
