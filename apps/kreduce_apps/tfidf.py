"""Weighs each word of each file by TF-IDF, and keeps a file's heaviest words.

A word's weight is its share of the file's words, times the logarithm of how rare files with it
are. Parameter: `top` (10), the number of words for each file.
"""

import heapq
import math
from collections.abc import Iterable, Iterator
from typing import Any

import kreduce
from kreduce import Output, Step, to
from kreduce_apps.wordcount import words

TOP = int(kreduce.params.get("top", "10"))


def split(path: str, line: str) -> Iterator[Any]:
    found = words(line.lower())
    for word in found:
        yield (word, path), 1
    if found:
        yield to("lengths", path, len(found))


def add(key: Any, counts: Iterable[int]) -> Iterator[tuple[Any, int]]:
    yield key, sum(counts)


def measure(path: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    kreduce.count("files")
    yield path, sum(counts)


def by_word(key: tuple[str, str], count: int) -> Iterator[tuple[str, tuple[str, int]]]:
    yield key[0], (key[1], count)


def weigh(word: str, uses: Iterable[tuple[str, int]]) -> Iterator[tuple[str, tuple[float, str]]]:
    counts, length = dict(uses), kreduce.side["lengths"]
    rarity = math.log(lengths.counters["files"] / len(counts))
    for path, count in counts.items():
        yield path, (-count / length[path] * rarity, word)


def heaviest(path: str, weighed: Iterable[tuple[float, str]]) -> Iterator[tuple[None, Any]]:
    for weight, word in heapq.nsmallest(TOP, weighed):
        yield None, {"file": path, "word": word, "weight": abs(weight)}


counts = Step(split, add, combiner=add)
lengths = Step(reducer=measure, combiner=add, source=counts["lengths"], reducers=1)
weights = Step(by_word, weigh, source=counts, side={"lengths": lengths})
best = Step(reducer=heaviest, source=weights)
outputs = [Output(best, format="jsonl")]
