"""Word count of real text, where a word is a run of ASCII letters."""

import re
from collections.abc import Iterable, Iterator

WORD = re.compile("[A-Za-z]+")


def mapper(path: str, line: str) -> Iterator[tuple[str, int]]:
    for word in WORD.findall(line):
        yield word, 1


def reducer(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


combiner = reducer
