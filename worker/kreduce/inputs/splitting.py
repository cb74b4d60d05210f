"""Cuts big files and packs small ones into splits, and chooses the number of reducers."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from kreduce.formats.compression import compression_of
from kreduce.formats.interface import Cut
from kreduce.formats.source import Piece
from kreduce.inputs.archives import is_zip
from kreduce.inputs.reader import Reader
from kreduce.model.quantity import parse_size, show_size
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import is_remote
from kreduce.model.spec import MAX_REDUCERS, MAX_TASKS

MIN_SPLIT = 1 << 20
MAX_SPLIT = 128 << 20
MAX_DECODED = 384 << 20
MAX_PARTITION = 256 << 20
WAVES = 3  # of map tasks: enough to even out slow ones
COMBINING_WAVES = 2  # a combiner pays for every key in every task, so fewer tasks are cheaper
MOST_SPLITS = 9_000  # packing may leave splits half full, which still makes under 20,000
_COMPRESSION_RATIO = 4
_COST_OF_A_FILE = {False: 1 << 10, True: 256 << 10}  # in bytes of input: on disk, and in S3


def decompressed_size(file: Piece) -> int:
    """A guess at a file's size once it is decompressed."""
    is_packed = file.members and is_zip(file.name)
    return file.size * (_COMPRESSION_RATIO if is_packed else _expansion(file))


def default_reducers(size: int, capacity: int, largest: int = MAX_PARTITION) -> int:
    even_waves = capacity * _divide(size, capacity * largest)
    return max(1, min(even_waves, size // MIN_SPLIT, MAX_REDUCERS))


class Sizing(NamedTuple):
    weigh: Callable[[Piece], int]
    split: int  # what the pieces of one split may weigh
    share: int  # what each task process gets of the whole input
    whole: int = 0  # a file of up to this size is not cut

    def for_an_engine(self) -> "Sizing":
        """It streams, and reads whole files faster than ranges. There must be enough of them."""
        return self._replace(whole=min(2 * MAX_SPLIT, self.share // WAVES))


def size_splits(
    reader: Reader, files: list[Piece], decoded: int, capacity: int, is_combined: bool
) -> Sizing:
    """`decoded` is about the size of all the files' records."""
    asked = reader.options.split_size
    weigh = _size if asked else _work
    total = sum(map(weigh, files))
    # Parquet may grow tenfold as it is read, and a map task's rows should fit in memory.
    largest = max(MIN_SPLIT, min(MAX_SPLIT, MAX_DECODED * total // max(1, decoded)))
    waves = COMBINING_WAVES if is_combined else WAVES
    size = parse_size(asked) if asked else _default_size(total, capacity, waves, largest)
    return Sizing(weigh, size, total // capacity)


def cut_splits(
    reader: Reader, files: list[Piece], sizing: Sizing, advance: Callable[[], None]
) -> list[list[Piece]]:
    """At least one split, in input order."""
    asked, (weigh, size, share, whole) = reader.options.split_size, sizing
    splits: list[list[Piece]] = [[]]
    room, sliver = size, size // 128

    def begin_split() -> None:
        nonlocal room
        if len(splits) == MAX_TASKS:
            raise too_many_splits(size)
        splits.append([])
        room = size

    for file in files:
        cut = reader.cut_of(file)
        pieces: Iterator[Piece] = iter([file])
        if cut is Cut.AT_BORDERS:
            # Finding rows means reading the file, which pays only if it would hold up the job.
            if file.size > size and (asked or file.size > share):
                pieces = _at_borders(reader, file, size, advance)
        elif cut is Cut.ANYWHERE and file.size > (size if asked else max(sliver, whole)):
            while weigh(file) > room and file.start < file.end:
                if room > sliver and not (asked and splits[-1]):
                    end = min(file.start + room, file.end)
                    splits[-1].append(file._replace(end=end))
                    file, room = file._replace(start=end), 0
                else:
                    begin_split()
            pieces = iter([file] if file.start < file.end else [])
        for piece in pieces:
            if splits[-1] and weigh(piece) > room:
                begin_split()
            splits[-1].append(piece)
            room -= weigh(piece)
    return splits


def too_many_splits(size: int) -> TaskError:
    return TaskError(
        Reason.LIMIT_EXCEEDED,
        f"a split size of {show_size(size)} makes over {MAX_TASKS:,} map tasks: "
        "raise input.splitSize (--split-size), or leave it out",
    )


def _default_size(total: int, capacity: int, waves: int, largest: int) -> int:
    waves = max(_divide(total, capacity * largest), min(waves, total // (capacity * MIN_SPLIT)))
    tasks = max(1, min(capacity * waves, total // MIN_SPLIT, MOST_SPLITS))
    # The slack keeps the last bytes from becoming a task, and so a wave, of their own.
    return _divide(total, tasks) * 101 // 100 + 1


def _at_borders(
    reader: Reader, file: Piece, size: int, advance: Callable[[], None]
) -> Iterator[Piece]:
    with reader.open(file) as source:
        borders = reader.format_of(file).borders(source, size, advance)
    for start, end in pairwise(borders):
        yield file._replace(start=start, end=end)


def _size(piece: Piece) -> int:
    return max(1, piece.end - piece.start)


def _work(piece: Piece) -> int:
    opening = 0 if piece.start else _COST_OF_A_FILE[is_remote(piece.name)]
    return _size(piece) * _expansion(piece) + opening


def _expansion(piece: Piece) -> int:
    return _COMPRESSION_RATIO if compression_of(piece.name) else 1


def _divide(total: int, by: int) -> int:
    return -(-total // by)
