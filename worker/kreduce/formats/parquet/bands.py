"""Puts rows together from bands of columns that were read one after another.

pyarrow holds some MiB of pages for each column that it is reading, however few rows it is asked
for. So of a wide row group only one band is read at a time, and the others wait on the local disk.
"""

import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa


class Band(NamedTuple):
    batches: Iterator[Any]  # at least one; it takes no memory before the first or after the last
    size: int  # its share of the bytes of a whole batch


def stitched(bands: Sequence[Band], rows: int, most: int) -> Iterator[list[Any]]:
    """A batch of each band at a time, all of the same `most` rows or fewer."""
    with tempfile.TemporaryFile() as file:
        places = [_spill(band.batches, file) for band in bands[:-1]]
        file.flush()
        spill = pa.PythonFile(file, "r")
        sources = [iter(pa.ipc.open_stream(spill.get_stream(*place))) for place in places]
        sources.append(bands[-1].batches)
        held: list[list[Any]] = [[] for _ in bands]
        while rows:
            length = min(
                _fill(pieces, source, min(most, rows), band.size)
                for pieces, source, band in zip(held, sources, bands, strict=True)
            )
            rows -= length
            yield [_take(pieces, length) for pieces in held]


def _spill(batches: Iterator[Any], file: BinaryIO) -> tuple[int, int]:
    """Returns where they start in the file, and their size."""
    start, first = file.tell(), next(batches)
    with pa.ipc.new_stream(file, first.schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)
    return start, file.tell() - start


def _fill(pieces: list[Any], source: Iterator[Any], rows: int, size: int) -> int:
    """Reads until there are that many rows or bytes. Returns how many of the rows there are."""
    while (length := sum(map(len, pieces))) < rows:
        if pieces and sum(piece.nbytes for piece in pieces) >= size:
            return length
        pieces.append(next(source))
    return rows


def _take(pieces: list[Any], rows: int) -> Any:
    taken = []
    while rows:
        piece = pieces.pop(0)
        if len(piece) > rows:
            pieces.insert(0, piece.slice(rows))
            piece = piece.slice(0, rows)
        taken.append(piece)
        rows -= len(piece)
    return taken[0] if len(taken) == 1 else pa.concat_batches(taken)
