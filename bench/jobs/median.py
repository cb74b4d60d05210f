"""A median for each user: no combiner can shrink the shuffle."""

from collections.abc import Iterable, Iterator
from statistics import median_low


def mapper(path: str, line: str) -> Iterator[tuple[str, int]]:
    user, number = line.split(",")
    yield user, int(number)


def reducer(user: str, numbers: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield user, median_low(numbers)
