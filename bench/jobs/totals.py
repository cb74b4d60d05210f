"""Adds up `key TAB number` lines. It has no combiner, so every value goes through the shuffle."""

from collections.abc import Iterable, Iterator


def mapper(path: str, line: str) -> Iterator[tuple[str, int]]:
    key, number = line.split("\t")
    yield key, int(number)


def reducer(key: str, numbers: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield key, sum(numbers)
