"""The `top` most frequent words (10), in two steps: count, then rank."""

import heapq
from collections.abc import Iterable, Iterator

import kreduce
from kreduce_apps import wordcount

TOP = int(kreduce.params.get("top", "10"))

Rank = tuple[int, str]  # the count negated, so that the smallest is the most frequent


def best_of_task(counts: Iterable[tuple[str, int]]) -> Iterator[tuple[None, Rank]]:
    """Only a task's own best can be among the best of all."""
    for rank in heapq.nsmallest(TOP, ((-count, word) for word, count in counts)):
        yield None, rank


def best_of_all(_: None, ranks: Iterable[Rank]) -> Iterator[tuple[str, int]]:
    for negated, word in heapq.nsmallest(TOP, ranks):
        yield word, -negated


steps = [
    kreduce.Step(mapper=wordcount.mapper, combiner=wordcount.combiner, reducer=wordcount.reducer),
    kreduce.Step(map_task=best_of_task, reducer=best_of_all),
]
