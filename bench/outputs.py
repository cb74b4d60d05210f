"""Tells whether two outputs hold the same lines, in little memory."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path


class OrderError(Exception):
    pass


def read_lines(folder: Path) -> Iterator[list[bytes]]:
    """Batches of lines, from the files in name order."""
    for path in sorted(folder.glob("[!_.]*")):
        with path.open("rb") as file:
            while block := file.read(1 << 22) + file.readline():
                yield block.removesuffix(b"\n").split(b"\n")


def digest(batches: Iterable[list[bytes]]) -> str:
    """The number of lines and the sum of their checksums, which no order changes."""
    count = total = 0
    for lines in batches:
        count += len(lines)
        total += sum(map(zlib.crc32, lines))
    return f"{count}:{total:x}"


def in_order(batches: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
    """Passes the lines on, and raises unless their keys ascend."""
    keys = [b""]
    for lines in batches:
        keys = [keys[-1], *[line.partition(b"\t")[0] for line in lines]]
        if keys != sorted(keys):
            raise OrderError("the output is not in key order")
        yield lines
