"""Sorts lines, as `LC_ALL=C sort` does. With `total_order`, the parts in name order are sorted."""

from collections.abc import Iterator

total_order = True


def mapper(path: str, line: str) -> Iterator[tuple[str, None]]:
    yield line, None
