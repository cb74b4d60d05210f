"""The format `orc`, by way of pyarrow."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import accumulate, islice
from typing import Any, BinaryIO

from kreduce.arrow.misfit import MisfitError
from kreduce.formats.binary_table import BinaryTable, TableFile
from kreduce.formats.damage import WatchedFile
from kreduce.formats.decompression import for_random_access
from kreduce.formats.interface import Cut
from kreduce.formats.source import Batch, Source
from kreduce.model.place import row_places
from kreduce.model.reasons import Reason, TaskError

_MOST_ROWS = 32_768  # in a batch
_ACID_COLUMNS = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]
_ACID_FOLDER = re.compile(r"(^|/)(base|(delete_)?delta_\d{7,})_\d{7,}(_v?\d+)*/")

# The numbers of fields in orc_proto.proto, for what pyarrow does not tell.
_TAIL_FOOTER = 2
_STRIPES, _STATISTICS, _ENCRYPTION, _CALENDAR = 3, 7, 10, 11
_STRIPE_OFFSET, _STRIPE_ROWS = 1, 5
_VALUE_COUNT, _STRING_STATISTICS, _STRING_SUM, _BINARY_STATISTICS, _BINARY_SUM = 1, 4, 3, 8, 1
_JULIAN = 1


class Orc(BinaryTable):
    title = "ORC"
    extensions = (".orc",)
    magic = b"ORC"

    def cut(self, encoding: str) -> Cut:
        return Cut.ANYWHERE

    def content(
        self, name: str, file: BinaryIO, decompress: Callable[[], BinaryIO], stack: ExitStack
    ) -> BinaryIO:
        return for_random_access(decompress(), stack)

    def open_table(self, source: Source, file: WatchedFile) -> TableFile:
        return _OrcFile(source, file)


class _OrcFile(TableFile):
    def __init__(self, source: Source, file: WatchedFile) -> None:
        from pyarrow import orc

        self.source = source
        self._file = orc.ORCFile(file)
        self.schema = self._file.schema.remove_metadata()
        self.row_count = self._file.nrows
        self.has_rows = self.row_count > 0
        tail = _fields(self._file.reader.serialized_file_tail())
        self._footer = _fields(tail[_TAIL_FOOTER][0])
        if self.schema.names == _ACID_COLUMNS or _ACID_FOLDER.search(source.name):
            raise MisfitError(
                "is part of a transactional Hive table, whose files also hold rows that were"
                " replaced or deleted: export it with INSERT OVERWRITE DIRECTORY, and read that"
            )
        if self._footer[_ENCRYPTION]:
            raise MisfitError(
                "has encrypted columns, of which only masks could be read: export it with its keys"
            )

    def batches(self, names: list[str], size: int) -> Iterator[Batch]:
        piece = self.source.piece
        stripes = [_fields(stripe) for stripe in self._footer[_STRIPES]]
        counts = [sum(stripe[_STRIPE_ROWS]) for stripe in stripes]
        offsets = [sum(stripe[_STRIPE_OFFSET]) for stripe in stripes]
        chosen = [number for number, offset in enumerate(offsets) if piece.holds(offset)]
        if not chosen:
            return
        self.source.position.rows = sum(counts[number] for number in chosen)
        before = [0, *accumulate(counts)][chosen[0]]
        # By index, since pyarrow takes a name with a point for a nested field's.
        columns = [at for at, name in enumerate(self.schema.names) if name in names]
        rows = max(1, min(size * self.row_count // max(1, self._size_of(columns)), _MOST_ROWS))
        for batch in _explained(self._file.iter_batches(rows, chosen, columns)):
            batch = self._in_our_calendar(batch.replace_schema_metadata())
            yield Batch(piece.name, [batch], row_places(piece.name, before))
            before += len(batch)

    def _size_of(self, columns: list[int]) -> int:
        """About the bytes that these columns take when decoded, by the file's statistics."""
        sizes = map(_decoded_size, self._footer[_STATISTICS][1:])  # the first are the whole row's
        by_column = [sum(islice(sizes, _count_types(dtype))) for dtype in self.schema.types]
        return sum(by_column[at] for at in columns)

    def _in_our_calendar(self, batch: Any) -> Any:
        from kreduce.formats.parquet.legacy_calendar import as_gregorian

        noted = self._footer[_CALENDAR]
        # Java's writer counted old dates as Julian ones before it began to note its calendar.
        if noted == [_JULIAN] or (not noted and self._file.writer == "ORC_JAVA"):
            for at, field in enumerate(batch.schema):
                try:
                    batch = batch.set_column(at, field, as_gregorian(batch.column(at)))
                except MisfitError:
                    raise MisfitError(
                        f"the column {field.name!r} has a time before 1900, or a nested date, in"
                        " Java's old calendar: leave it out of the Input's `columns`, or write the"
                        " table as Parquet"
                    ) from None
        return batch


def _explained(batches: Iterator[Any]) -> Iterator[Any]:
    """The same batches. Two of pyarrow's errors are about files that are whole."""
    try:
        yield from batches
    except Exception as error:
        if "out of range for nanosecond" in str(error):
            raise MisfitError(
                f"pyarrow reads only times from 1677 to 2262 ({error}): leave that column out of"
                " the Input's `columns`, or write the table as Parquet"
            ) from None
        if re.search("time ?zone file|IANA time zone", str(error), re.IGNORECASE):
            way_out = "install tzdata and tzdata-legacy, or set TZDIR to a folder of time zones"
            problem = f"the time zone of an ORC file's writer is not known here ({error})"
            raise TaskError(Reason.INVALID_JOB, f"{problem}: {way_out}") from None
        raise


def _fields(message: bytes) -> dict[int, list[Any]]:
    """The values in a protobuf message, by the number of their field."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet

    fields = defaultdict(list)
    found: Any = UnknownFieldSet(Empty.FromString(message))
    for field in found:
        fields[field.field_number].append(field.data)
    return fields


def _decoded_size(statistics: bytes) -> int:
    fields = _fields(statistics)
    sums = [
        sum(_fields(each)[total]) // 2  # it is stored with its sign in the lowest bit
        for kind, total in ((_STRING_STATISTICS, _STRING_SUM), (_BINARY_STATISTICS, _BINARY_SUM))
        for each in fields[kind]
    ]
    return int(8 * sum(fields[_VALUE_COUNT]) + sum(sums))


def _count_types(dtype: Any) -> int:
    """ORC has statistics for a column and each type in it, but not for a map's pairs."""
    inner = (dtype.field(at).type for at in range(dtype.num_fields))
    return sum(map(_count_types, inner)) + (not hasattr(dtype, "key_type"))
