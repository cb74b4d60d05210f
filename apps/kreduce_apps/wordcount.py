"""Counts words. A combiner adds up each task's counts, so that little is left to shuffle.

A word is a run of letters, in any script, and case is kept.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

_ASCII_WORDS = re.compile(r"[A-Za-z]+")


def words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORDS.findall(text)
    return ["".join(run) for is_letter, run in groupby(text, str.isalpha) if is_letter]


def mapper(path: str, line: str) -> Iterator[tuple[str, int]]:
    for word in words(line):
        yield word, 1


def reducer(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


combiner = reducer
