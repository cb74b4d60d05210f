"""Word count, with a combiner."""

from collections.abc import Iterable, Iterator


def mapper(path: str, line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def reducer(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


combiner = reducer
