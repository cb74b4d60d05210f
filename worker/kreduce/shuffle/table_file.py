"""Tables in an intermediate file: each block is a record batch, in Arrow's IPC form.

One more partition, the last, lists the columns that the batches have. So a reader knows the
columns of all rows, also of those that go to other readers.
"""

import struct
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from kreduce.arrow.tables import Columns
from kreduce.model.settings import is_remote
from kreduce.shuffle.file import (
    BLOCK_HEADER,
    LARGE_BLOCK,
    TABLE_MAGIC,
    FileWriter,
    Segment,
    find_segment,
    read_blocks,
    read_head,
    view_blocks,
)
from kreduce.shuffle.narrowing import least_widths, narrow_schema, resized

# After a batch: the index of its columns in the list, and its size if it is compressed, or else 0.
_TAIL = struct.Struct("<2I")
_NARROWED = 1 << 31  # added to that index, if the widths of the batch's columns come before it
_LEAST_NARROWED = 256  # rows: for fewer it is not worth the time
_CODEC = "lz4_raw"
# A smaller shuffle tends to stay in the kernel's page cache, which is faster than any codec.
_SMALL_SHUFFLE = 4 << 30
_CHUNK = 16 << 20
_Stored = tuple[bytes, list[str], bool]


class Layout(NamedTuple):
    """How a batch is stored."""

    number: int  # the writer's, for its columns
    widths: bytes  # as `narrowing` has them, or empty


class TableWriter:
    """`file` has one partition more than the rows have."""

    def __init__(self, file: FileWriter, planned_size: int = 0) -> None:
        """`planned_size` is the most that the plan means a partition to get from all tasks."""
        file.magic = TABLE_MAGIC
        self.file = file
        self.partitions = file.partitions - 1
        self._compresses = is_remote(file.path) or self.partitions * planned_size > _SMALL_SHUFFLE
        self._numbers: dict[bytes, int] = {}
        self._columns: list[Columns] = []
        self._widths: dict[int, bytes] = {}  # by the columns' number

    def prepare(self, batch: Any) -> tuple[Layout, Any]:
        """What `write` takes: the batch's layout, and its stored form."""
        number = self.note_columns(Columns.of(batch))
        if len(batch) < _LEAST_NARROWED:
            return Layout(number, b""), batch
        # Widths only grow, since only the rows of one layout can share a block.
        least = least_widths(batch)
        widths = self._widths[number] = bytes(map(max, least, self._widths.get(number, least)))
        return Layout(number, widths), resized(batch, narrow_schema(batch.schema, widths))

    def note_columns(self, own: Columns) -> int:
        key = pa.schema(own.dtype).serialize().to_pybytes()
        if (number := self._numbers.setdefault(key, len(self._columns))) == len(self._columns):
            self._columns.append(own)
        known = self._columns[number]
        has_rows = known.has_rows or own.has_rows
        self._columns[number] = Columns(own.dtype, known.all_null & own.all_null, has_rows)
        return number

    def put(self, batch: Any) -> None:
        layout, batch = self.prepare(batch)
        if len(batch):
            self.write(self.file, layout, batch)

    def write(self, file: FileWriter, layout: Layout, batch: Any) -> None:
        """Writes a batch to its own file, or to a spill whose blocks are copied there later."""
        data, size = batch.serialize(), 0
        if self._compresses and len(data) < 1 << 30:
            # Not as a Buffer: a view of that has the length from before pyarrow shrank it.
            data, size = pa.compress(data, _CODEC, asbytes=True), len(data)
        number, widths = layout
        tail = _TAIL.pack(number + _NARROWED * bool(widths), size)
        file.add(memoryview(data), widths.ljust(_padded(len(widths)), b"\0") + tail)

    def copy(self, block: bytes, numbers: list[int]) -> None:
        """A block of another file. `numbers` has the index here of each of that file's columns."""
        number, size = _TAIL.unpack(block[-_TAIL.size :])
        number = numbers[number & ~_NARROWED] | number & _NARROWED
        self.file.add(memoryview(block)[: -_TAIL.size], _TAIL.pack(number, size))

    def finish(self) -> None:
        notes = zip(self._numbers, self._columns, strict=True)
        if stored := [(schema, sorted(each.all_null), each.has_rows) for schema, each in notes]:
            self.file.partition = self.partitions
            self.file.add(msgspec.msgpack.encode(stored))


def read_columns(path: str, partitions: int) -> tuple[Columns, ...]:
    blocks = read_blocks(find_segment(path, partitions, partitions + 1))
    return _decoded(b"".join(blocks))


@lru_cache(maxsize=256)  # most files of a stage have the same
def _decoded(block: bytes) -> tuple[Columns, ...]:
    return tuple(
        Columns(pa.struct(pa.ipc.read_schema(pa.py_buffer(schema))), frozenset(all_null), has_rows)
        for schema, all_null, has_rows in (
            msgspec.msgpack.decode(block, type=list[_Stored]) if block else ()
        )
    )


def read_batches(
    segment: Segment,
    columns: tuple[Columns, ...],
    advance: Callable[[], None] = lambda: None,
    note: Callable[[int, int], None] = lambda size, rows: None,
) -> Iterator[Any]:
    """A segment's batches. From remote storage it reads ahead, starting now.

    `note` is told the stored size and the rows of each.
    """

    end = segment.start

    @cache
    def schemas(number: int, widths: bytes) -> tuple[Any, Any]:
        """That of a block's rows, and that in which they are stored."""
        schema = pa.schema(columns[number].dtype)
        return schema, narrow_schema(schema, widths) if widths else schema

    def decode(block: memoryview) -> Any:
        nonlocal end
        number, size = _TAIL.unpack(block[-_TAIL.size :])
        is_narrowed, number = divmod(number, _NARROWED)
        count = is_narrowed * len(columns[number].dtype)
        length = len(block) - _TAIL.size - _padded(count)
        data = pa.py_buffer(block[:length])
        data = pa.decompress(data, size, _CODEC) if size else data
        schema, stored = schemas(number, bytes(block[length : length + count]))
        batch = pa.ipc.read_record_batch(data, stored)
        start, end = end, end + BLOCK_HEADER + len(block)
        if wanted := segment.wanted:  # a row lies where it would, were all of one size
            first, last = (
                len(batch) * (min(max(offset, start), end) - start) // (end - start)
                for offset in (wanted.start, wanted.stop)
            )
            batch = batch[first:last]
        note(len(block), len(batch))
        return resized(batch, schema)

    # Arrow reuses memory that was freed. Python would get new pages, which the kernel must zero.
    chunk = min(_CHUNK if is_remote(segment.path) else LARGE_BLOCK, 4 * segment.largest + 64)
    return map(decode, view_blocks(segment, chunk, advance, pa.allocate_buffer))


def _padded(size: int) -> int:
    """Arrow needs the next block of a chunk to begin at a multiple of 8."""
    return size + -size % 8


def read_all(path: str) -> Iterator[tuple[int, Any]]:
    """Every batch of a file, with its partition."""
    partitions = read_head(path)[1] - 1
    columns = read_columns(path, partitions)
    for partition in range(partitions):
        for batch in read_batches(find_segment(path, partition, partitions + 1), columns):
            yield partition, batch
