"""Total order by a 10-byte key."""

from collections.abc import Iterator

total_order = True


def mapper(path: str, line: str) -> Iterator[tuple[str, str]]:
    yield line[:10], line[11:]
