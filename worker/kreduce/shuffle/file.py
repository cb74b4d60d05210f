"""The intermediate file: blocks with a checksum each, then an index by partition.

docs/data-path.md gives the layout. Readers hold no file open: each read stands by itself.
"""

import struct
from array import array
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from io import BufferedIOBase
from typing import Any, BinaryIO, NamedTuple, cast

from zlib_ng.zlib_ng import crc32  # the same as that of zlib, and ten times as fast

from kreduce.core import BlockSink, Merge, Pairs
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import is_remote
from kreduce.storage import storage_at
from kreduce.storage.errors import storage_errors
from kreduce.storage.threads import MOST_AHEAD, REQUEST_SIZE, Fetches

MAGIC = b"krpair\x00\x01"  # the last byte is the version
TABLE_MAGIC = b"krtabl\x00\x02"
_TABLE_MAGIC_V1 = b"krtabl\x00\x01"  # such a file is one of today's with no narrowed block
MIN_CHUNK = 64 << 10
LARGE_BLOCK = 256 << 10  # from a disk, such a block is read by itself
_LANDMARKS = 16
_BLOCK = struct.Struct("<2I")  # size, checksum
BLOCK_HEADER = _BLOCK.size
_RANGE = struct.Struct("<2QI")  # start, size, largest block; its checksum follows
_TRAILER = struct.Struct(f"<{_LANDMARKS}QI8s")  # starts of blocks, partitions, MAGIC
_ENTRY_SIZE = _RANGE.size + 4

Create = Callable[[str], AbstractContextManager[BinaryIO]]


class UnreadableError(TaskError):
    """An intermediate file is missing or damaged."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(Reason.STORAGE_ERROR, f"the intermediate file {path} {problem}")
        self.path = path
        self.problem = problem


class Segment(NamedTuple):
    """One partition of one file."""

    path: str
    start: int
    size: int
    largest: int  # the size of its largest block
    wanted: range | None = None  # of tables: only the rows that lie at these offsets are read

    @property
    def content_size(self) -> int:
        """About the size of its blocks, without their headers."""
        return self.size and self.size - _BLOCK.size * -(-self.size // (_BLOCK.size + self.largest))


class FileWriter(ExitStack):
    """Makes its file at the first block, or at `open`. The file is whole when `with` ends."""

    def __init__(
        self, path: str, partitions: int, create: Create, advance: Callable[[], None]
    ) -> None:
        super().__init__()
        self.path = path
        self.partition = 0  # where blocks go; it may only rise
        self.partitions = partitions
        self.magic = MAGIC
        self._create = create
        self._advance = advance
        self._file: BinaryIO | None = None
        self._ranges: dict[int, tuple[int, int, int]] = {}
        self._starts = array("Q")
        self._size = len(MAGIC)

    @property
    def exists(self) -> bool:
        return self._file is not None

    @property
    def size(self) -> int:
        """So far, which is where the next block begins."""
        return self._size

    def open(self) -> BinaryIO:
        if self._file is None:
            self.enter_context(storage_errors(self.path))
            self._file = self.enter_context(self._create(self.path))
            self.push(self._write_index)
            self._file.write(self.magic)
        return self._file

    def add(self, *parts: bytes | memoryview) -> None:
        """One block."""
        size, checksum = 0, self._size & 0xFFFFFFFF
        for part in parts:
            size, checksum = size + len(part), crc32(part, checksum)
        with storage_errors(self.path):
            file = self.open()
            for part in (_BLOCK.pack(size, checksum), *parts):
                file.write(part)
        start, _, largest = self._ranges.get(self.partition, (self._size, 0, 0))
        self._starts.append(self._size)
        self._size += _BLOCK.size + size
        self._ranges[self.partition] = start, self._size - start, max(largest, size)
        self._advance()

    def _write_index(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if error is not None:
            return
        partitions, starts = self.partitions, self._starts or [0]
        size = self._size + partitions * _ENTRY_SIZE + _TRAILER.size
        index = bytearray()
        for partition in range(partitions):
            entry = _RANGE.pack(*self._ranges.get(partition, (0, 0, 0)))
            index += entry + _entry_checksum(entry, partition, size)
        landmarks = (starts[i * len(starts) // _LANDMARKS] for i in range(_LANDMARKS))
        self.open().write(index + _TRAILER.pack(*landmarks, partitions, self.magic))


@contextmanager
def in_order(file: FileWriter) -> Iterator[BlockSink]:
    """A sink whose pairs go to the file's current partition as they come."""
    yield (sink := BlockSink(file.add))
    sink.flush()


def find_segment(path: str, partition: int = 0, partitions: int = 1) -> Segment:
    return find_segments_of(path, range(partition, partition + 1), partitions)[0]


def find_segments_of(path: str, wanted: range, partitions: int) -> list[Segment]:
    """Finds neighbouring partitions with one request, for the file's end from their entries on."""
    index, size = _read_end(path, (partitions - wanted.start) * _ENTRY_SIZE + _TRAILER.size)
    segments = []
    for at, partition in enumerate(wanted):
        entry = index[at * _ENTRY_SIZE : (at + 1) * _ENTRY_SIZE]
        if entry[-4:] != _entry_checksum(entry[:-4], partition, size):
            raise UnreadableError(path, "is cut short, or its index is damaged")
        segments.append(Segment(path, *_RANGE.unpack_from(entry)))
    return segments


def find_landmarks(segment: Segment) -> list[Segment]:
    """The rest of a file of one partition, from each of a few places spread evenly over it."""
    end = segment.start + segment.size
    *starts, _, _ = _read_trailer(segment.path)
    inside = sorted({start for start in starts if segment.start <= start < end})
    return [segment._replace(start=start, size=end - start) for start in inside]


def narrowed(segment: Segment, wanted: range, advance: Callable[[], None]) -> Segment:
    """The blocks of a segment that reach into some of its bytes. It reads their headers alone."""
    start, end = segment.start, segment.start + segment.size
    position, last = start, wanted.stop if wanted.stop < end else wanted.start
    while position < last:
        size, _ = _BLOCK.unpack(read_range(segment.path, position, _BLOCK.size))
        if not 0 < size <= min(segment.largest, end - position - _BLOCK.size):
            raise UnreadableError(segment.path, f"is damaged after byte {position}")
        position += _BLOCK.size + size
        start = position if position <= wanted.start else start
        advance()
    end = position if wanted.stop < end else end
    return segment._replace(start=start, size=end - start, wanted=wanted)


def read_blocks(
    segment: Segment, chunk: int = 1 << 20, advance: Callable[[], None] = lambda: None
) -> Iterator[bytes]:
    """Reads `chunk` bytes at a time. From remote storage it reads a chunk ahead, starting now."""
    return map(bytes, view_blocks(segment, chunk, advance))


def read_alone(segment: Segment, advance: Callable[[], None] = lambda: None) -> Iterator[bytes]:
    """Reads blocks far ahead, for which a task that reads one segment at a time has the memory."""
    return read_blocks(segment, MOST_AHEAD if is_remote(segment.path) else 1 << 20, advance)


def view_blocks(
    segment: Segment,
    chunk: int,
    advance: Callable[[], None] = lambda: None,
    allocate: Callable[[int], Any] = bytearray,
) -> Iterator[memoryview]:
    """Reads blocks without a copy. A block keeps the whole chunk that it lies in alive.

    `allocate` gives the memory for a chunk of a local file.
    """
    return _checked_blocks(segment, _Stream(segment, chunk, allocate), advance)


def read_head(path: str) -> tuple[bytes, int]:
    """What a file holds, as MAGIC or TABLE_MAGIC, and its number of partitions."""
    *_, partitions, magic = _read_trailer(path)
    return magic, partitions


def read_pairs(path: str) -> Iterator[tuple[int, Any, Any]]:
    """Every (partition, key, value) of a file. This unpickles values: trust the file's maker."""
    *_, partitions, _ = _read_trailer(path)
    for partition in range(partitions):
        for key, value in Pairs(Merge([read_blocks(find_segment(path, partition, partitions))])):
            yield partition, key, value


def _checked_blocks(
    segment: Segment, stream: "_Stream", advance: Callable[[], None]
) -> Iterator[memoryview]:
    position, end = segment.start, segment.start + segment.size
    while position < end:
        size, checksum = _BLOCK.unpack(stream.read(_BLOCK.size))
        block = stream.read(size) if 0 < size <= segment.largest else None
        if block is None or checksum != crc32(block, position & 0xFFFFFFFF):
            raise UnreadableError(segment.path, f"is damaged after byte {position}")
        position += _BLOCK.size + size
        advance()
        yield block


class _Stream:
    def __init__(self, segment: Segment, chunk: int, allocate: Callable[[int], Any]) -> None:
        self._path = segment.path
        self._allocate = allocate
        self._next = segment.start
        self._end = segment.start + segment.size
        self._chunk = chunk
        self._data = memoryview(b"")
        fetch = partial(_view_range, segment.path)
        self._ahead = Fetches(fetch, self._next, self._end) if is_remote(segment.path) else None
        self._read_ahead()

    def read(self, size: int) -> memoryview:
        if size > len(self._data) and size >= LARGE_BLOCK and not self._ahead:
            # Reading its start again is cheaper than joining two chunks. The next header comes too.
            self._next -= len(self._data)
            self._data = self._read_locally(size + _BLOCK.size)
            self._next += len(self._data)
        parts = []
        while size > len(self._data):
            if self._next == self._end:
                raise UnreadableError(self._path, "has a block that is cut short")
            parts += [bytes(self._data)] if self._data else []
            size, self._data = size - len(self._data), memoryview(b"")
            self._data = self._ahead.take() if self._ahead else self._read_locally(self._chunk)
            self._next += len(self._data)
            self._read_ahead()
        last, self._data = self._data[:size], self._data[size:]
        return memoryview(b"".join([*parts, last])) if parts else last

    def _read_locally(self, most: int) -> memoryview:
        path, start, size = self._path, self._next, min(most, self._end - self._next)
        data = memoryview(self._allocate(size)).cast("B")
        with _reading(path), storage_at(path).open(path) as file:
            file.seek(start)
            if cast(BufferedIOBase, file).readinto(data) != size:
                raise UnreadableError(path, "is cut short")
        return data

    def _read_ahead(self) -> None:
        if self._ahead:
            self._ahead.ask_ahead(self._chunk, min(self._chunk, REQUEST_SIZE))


def _view_range(path: str, start: int, size: int) -> memoryview:
    return memoryview(read_range(path, start, size))


def _entry_checksum(entry: bytes, partition: int, file_size: int) -> bytes:
    """It covers the version and the entry's place, so that one small read is enough to trust it."""
    covered = MAGIC + struct.pack("<2Q", partition, file_size) + entry
    return crc32(covered).to_bytes(4, "little")


def _read_trailer(path: str) -> tuple[Any, ...]:
    trailer = _TRAILER.unpack(_read_end(path, _TRAILER.size)[0])
    if trailer[-1] == _TABLE_MAGIC_V1:
        trailer = *trailer[:-1], TABLE_MAGIC
    if trailer[-1] not in (MAGIC, TABLE_MAGIC) or not trailer[-2]:
        raise UnreadableError(path, "is damaged, or is not a file of pairs that this kreduce reads")
    return trailer


def _read_end(path: str, size: int) -> tuple[bytes, int]:
    with _reading(path):
        data, whole = storage_at(path).read_end(path, size)
    if len(data) != size:
        raise UnreadableError(path, "is cut short")
    return data, whole


def read_range(path: str, start: int, size: int) -> bytes:
    with _reading(path):
        data = storage_at(path).read(path, start, size)
    if len(data) != size:
        raise UnreadableError(path, "is cut short")
    return data


@contextmanager
def _reading(path: str) -> Iterator[None]:
    with storage_errors(path):
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            raise UnreadableError(path, "is missing") from None
