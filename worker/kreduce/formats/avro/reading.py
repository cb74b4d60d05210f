"""Reads the blocks of an Avro file that start in a piece."""

import io
import json
import zlib
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from types import SimpleNamespace
from typing import Any, cast

import fastavro
import pyarrow as pa

from kreduce.arrow.conform import conform
from kreduce.arrow.misfit import InField
from kreduce.arrow.nesting import map_fields
from kreduce.arrow.tables import by_halves
from kreduce.arrow.to_python import rows_of
from kreduce.formats.avro.schema import NoArrowTypeError, Translation
from kreduce.formats.binary_table import TableFile
from kreduce.formats.damage import WatchedFile
from kreduce.formats.parquet import legacy_calendar
from kreduce.formats.source import Batch, Source, from_row, places_after

_HEADER: Any = fastavro.read.HEADER_SCHEMA
_SYNC_SIZE = 16
_SEARCH_STEP = 64 << 10
# Stored bytes in a batch. As Python's values they take ten or twenty times as much.
_ROWS_BATCH, _TABLE_BATCH = 64 << 10, 256 << 10
_LEAST_ROW = 32  # bytes that a row counts for, however small it is


class AvroFile(TableFile):
    def __init__(self, source: Source, file: WatchedFile) -> None:
        self.source = source
        self._file = file
        if file.read(4) != b"Obj\x01":
            raise ValueError("it lacks Avro's first bytes")
        file.seek(0)
        self._header = cast(Any, fastavro.schemaless_reader(cast(Any, file), _HEADER))
        self._notes = {key.encode(): value for key, value in self._header["meta"].items()}
        self._first_block = file.tell()
        self.has_rows = bool(file.read(1))

    @property
    def schema(self) -> Any:
        return self._translation.columns

    @cached_property
    def _translation(self) -> Translation:
        return Translation(self._notes[b"avro.schema"])

    def batches(self, names: list[str], size: int) -> Iterator[Batch]:
        for batch in self._records(self._translation.for_arrow, min(size, _TABLE_BATCH)):
            yield batch._replace(values=[self._as_table(batch.values, names)])

    def rows(self) -> Iterator[Batch]:
        """Only the columns whose values fastavro gives in another form go through Arrow."""
        try:
            translation = self._translation
        except NoArrowTypeError as error:
            yield from self._records(error.written, _ROWS_BATCH)
            return
        names = [field.name for field in self.schema if not translation.is_as_in_arrow(field.type)]
        for batch in self._records(translation.for_arrow, _ROWS_BATCH):
            yield from self._converted(batch, names) if names else [batch]

    def _converted(self, batch: Batch, names: list[str]) -> Iterator[Batch]:
        table, reject = self._as_table(batch.values, names), partial(self.skip_row, batch.place)
        stretches = by_halves(lambda start, end: rows_of(table[start:end]), 0, len(table), reject)
        for start, changes in stretches:
            rows = batch.values[start : start + len(changes)]
            for row, change in zip(rows, changes, strict=True):
                row.update(change)
            yield Batch(batch.key, rows, from_row(start, batch.place))

    def _as_table(self, records: list[Any], names: list[str]) -> Any:
        dtype = pa.struct([self.schema.field(name) for name in names])
        stored = pa.array(records, _without_extensions(dtype))
        table = pa.RecordBatch.from_struct_array(conform(stored, dtype))
        is_julian = self._notes.get(b"writer.proleptic") == b"false"  # which Hive notes
        if is_julian or legacy_calendar.is_used(self._notes, is_int96=False):
            for at, name in enumerate(names):
                with InField(name):
                    table = table.set_column(at, name, legacy_calendar.as_gregorian(table[at]))
        return table

    def _records(self, schema: Any, size: int) -> Iterator[Batch]:
        """Batches of about `size` stored bytes, however large or small the blocks are."""
        held: list[Any] = []
        room, before, piece = size, 0, self.source.piece
        for block in self._blocks(schema):
            length, records = len(block.bytes_.getvalue()), iter(block)
            each = max(_LEAST_ROW, length // max(1, block.num_records))
            while some := list(islice(records, room // each + 1)):
                held += some
                if (room := room - each * len(some)) < 0:
                    yield Batch(piece.name, held, places_after(piece, before))
                    held, room, before = [], size, before + len(held)
            if block.bytes_.tell() != length:
                raise ValueError("a block is longer than its records")
        if held:
            yield Batch(piece.name, held, places_after(piece, before))

    def _blocks(self, schema: Any) -> Iterator[Any]:
        file, codec = self._file, self._notes.get(b"avro.codec", b"null")
        meta = {"avro.schema": json.dumps(schema).encode(), "avro.codec": codec}
        fastavro.schemaless_writer(header := io.BytesIO(), _HEADER, self._header | {"meta": meta})
        header.seek(0)
        # fastavro reads our header, and goes on with the file's blocks.
        joined: Any = SimpleNamespace(read=header.read, tell=file.tell)
        blocks = fastavro.block_reader(joined)
        joined.read = file.read
        if not self._seek_block():
            return
        while self.source.piece.holds(offset := file.tell()):
            block: Any = next(blocks, None)
            if block is None:
                if file.tell() > offset:  # fastavro takes half a number for the file's end
                    raise EOFError
                return
            # fastavro passes over this checksum.
            checksum = int.from_bytes(file.tail[-_SYNC_SIZE - 4 : -_SYNC_SIZE])
            if codec == b"snappy" and zlib.crc32(block.bytes_.getvalue()) != checksum:
                raise ValueError("a block fails its checksum")
            yield block

    def _seek_block(self) -> bool:
        """Goes to the first block from the piece's start on. Each follows the file's own marker."""
        file, piece = self._file, self.source.piece
        offset = file.seek(max(piece.start, self._first_block) - _SYNC_SIZE)
        window = b""
        while piece.holds(offset + _SYNC_SIZE) and (more := file.read(_SEARCH_STEP)):
            window += more
            if (at := window.find(self._header["sync"])) >= 0:
                file.seek(offset + at + _SYNC_SIZE)
                return True
            offset, window = offset + len(window) - _SYNC_SIZE, window[-_SYNC_SIZE:]
        return False


def _without_extensions(dtype: Any) -> Any:
    """pyarrow makes no array of Python's values that has an extension type inside."""
    if isinstance(dtype, pa.BaseExtensionType):
        return dtype.storage_type
    return map_fields(dtype, _without_extensions)
