"""A mapper that is all computation."""

from collections.abc import Iterable, Iterator


def mapper(path: str, line: str) -> Iterator[tuple[int, int]]:
    x = len(line)
    for _ in range(1500):
        x = (x * x + 1) % 1_000_003
    yield x, 1


def reducer(x: int, counts: Iterable[int]) -> Iterator[tuple[int, int]]:
    yield x, sum(counts)
