"""Tells whether two outputs hold the same lines or rows, in little memory."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow.parquet as pq

_NUMBER = "decimal(18, 4)"


class OutputError(Exception):
    pass


def digest_of_lines(folder: Path, ordered: bool = False) -> str:
    lines = read_lines(folder)
    return digest(in_order(lines) if ordered else lines)


def digest_of_rows(folder: Path, ordered_by: str = "", number: str = _NUMBER) -> str:
    """Of Parquet files. Columns go by name, and decimals and floats are compared as `number`."""
    paths = sorted(str(path) for path in folder.glob("[!_.]*.parquet"))
    if not paths:
        raise OutputError("the output is empty")
    if ordered_by:
        _check_order(paths, ordered_by)
    return _digest_of_relation(duckdb.connect().read_parquet(paths), number)


def digest_of_query(query: str, tables: dict[str, Path]) -> str:
    """That of its result as Parquet files."""
    connection = duckdb.connect()
    for name, folder in tables.items():
        connection.read_parquet(f"{folder}/*").create_view(name)
    return _digest_of_relation(connection.sql(query), _NUMBER)


def _digest_of_relation(rows: Any, number: str) -> str:
    casts = {"decimal": number, "double": number, "varchar": "varchar"}
    casts |= dict.fromkeys(["date", "timestamp", "timestamp_ms"], "date")
    columns = sorted(zip(rows.columns, rows.types, strict=True))
    cells = ", ".join(f"{name}::{casts.get(kind.id, 'bigint')}" for name, kind in columns)
    ((count, total),) = rows.aggregate(f"count(*), sum(hash({cells}))").fetchall()
    return _digest(count, total)


def _check_order(paths: list[str], column: str) -> None:
    """Some peers give their files random names, so each file is taken by its least value."""
    spans = []
    for path in paths:
        values = pq.read_table(path, columns=[column])[0].to_numpy()
        if np.any(values[1:] < values[:-1]):
            raise OutputError("the output is not in key order")
        spans += [(values[0], values[-1])] if len(values) else []
    ends = [end for span in sorted(spans) for end in span]
    if ends != sorted(ends):
        raise OutputError("the output's files overlap in their keys")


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
    return _digest(count, total)


def _digest(count: int, total: int) -> str:
    if not count:
        raise OutputError("the output is empty")
    return f"{count}:{total:x}"


def in_order(batches: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
    """Passes the lines on, and raises unless their keys ascend."""
    keys = [b""]
    for lines in batches:
        keys = [keys[-1], *[line.partition(b"\t")[0] for line in lines]]
        if keys != sorted(keys):
            raise OutputError("the output is not in key order")
        yield lines
