"""A Parquet file's row groups as batches of a few MiB, whatever they take in the file.

A dictionary or delta encoding can make a column a thousand times its stored size, and a few rows
may hold most of it. pyarrow takes a number of rows, not of bytes. So columns that could overflow
a batch are read some rows at a time until it is full, and the others follow in one go.
"""

import io
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kreduce.arrow.names import respelled
from kreduce.arrow.tables import table_layout

BATCH = 4 << 20
_LEAST_ROW = 64  # bytes that a row counts for, however small it is
_WORST_CASE = 4  # batches' worth: what the columns that are read in one go might take together
_STEP = 16 << 10  # bytes of average rows in a step: a row may be a thousand times the average
_LEAST_STEP = 32  # rows, unless they have shown to be large
_BUFFERS = 16 << 20  # for reading, of all columns together


@dataclass
class _Column:
    """A column of a row group, with all that is nested in it."""

    leaves: list[int]
    stored: int = 0  # bytes, decompressed and with each value at its full width
    uneven: float = 0  # the most bytes that could lie in a single stretch of rows
    repeated: int = 0  # the most bytes that a row takes from dictionaries


class BatchReader:
    def __init__(
        self,
        file: BinaryIO,
        columns: Collection[str] | None = None,
        size: int = BATCH,
        any_layout: bool = False,
    ) -> None:
        """Of `columns` it reads those that the file has, or else its first, to count the rows.

        With `any_layout`, a column of views may come as plain strings, which is twice as fast.
        """
        self._file = file
        self._size = size
        self._metadata = metadata = pq.read_metadata(file)
        self._reader = self._open()
        if any_layout and "_view" in str(self._reader.schema_arrow.types):
            self._leave_views_out()
        self.metadata = metadata
        self.schema = self.whole_schema = self._reader.schema_arrow
        self.group_sizes = [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)]
        self._leaves = list(map(metadata.schema.column, range(metadata.num_columns)))
        self._leaves_of: dict[str, list[int]] = {}
        for leaf, path in enumerate(self._reader.column_paths):
            self._leaves_of.setdefault(path[0], []).append(leaf)
        if columns is not None:
            names = zip(self.schema, respelled(self.schema.names, columns), strict=True)
            fields = [field for field, name in names if name in columns]
            self.schema = pa.schema(fields or list(self.schema)[:1])
            self._leaves_of = {name: self._leaves_of[name] for name in self.schema.names}
        self._int96 = [
            leaf
            for leaves in self._leaves_of.values()
            if any(self._leaves[leaf].physical_type == "INT96" for leaf in leaves)
            for leaf in leaves
        ]
        strings = [n for n, leaf in enumerate(self._leaves) if leaf.physical_type == "BYTE_ARRAY"]
        self._dictionaries = self._open(read_dictionary=strings)
        self._microseconds = self._open(coerce_int96_timestamp_unit="us") if self._int96 else None

    def __iter__(self) -> Iterator[Any]:
        for group in range(len(self.group_sizes)):
            yield from self.batches(group)

    def batches(self, group: int) -> Iterator[Any]:
        rows = self.group_sizes[group]
        if not rows:
            return
        columns = self._measure(group)
        size = sum(column.stored for column in columns) / rows
        # Batches that keep a dictionary look small, but are not when job code has decoded them.
        for column, dtype in zip(columns, self.schema.types, strict=True):
            size += column.repeated / 4 if "dictionary<" in str(dtype) else 0
        most = max(1, min(int(self._size / max(size, _LEAST_ROW)), rows))
        steady: list[_Column] = []
        unsteady: list[_Column] = []
        room: float = _WORST_CASE * self._size
        for column in sorted(columns, key=lambda column: column.uneven + most * column.repeated):
            room -= column.uneven + most * column.repeated
            (steady if room >= 0 else unsteady).append(column)
        take = _taker(self._reader, group, [n for column in steady for n in column.leaves])
        if not unsteady:
            yield from (take(min(most, rows - start)) for start in range(0, rows, most))
            return
        for batch in self._in_steps(group, unsteady, most):
            found = dict(zip(batch.schema.names, batch.columns, strict=True))
            if steady:
                rest = take(len(batch))
                found.update(zip(rest.schema.names, rest.columns, strict=True))
            arrays = [found[name] for name in self.schema.names]
            yield pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def leaves_of(self, name: str) -> list[Any]:
        return [self._leaves[leaf] for leaf in self._leaves_of[name]]

    def with_int96(self, group: int) -> Iterator[tuple[Any, Any]]:
        """Each batch, and its columns with INT96 timestamps again in microseconds, or None."""
        take = _taker(self._microseconds, group, self._int96) if self._int96 else None
        for batch in self.batches(group):
            yield batch, take(len(batch)) if take else None

    def all_null_columns(self) -> frozenset[str]:
        """The columns that are null in every row, as far as the footer tells."""

        def is_all_null(group: int, leaf: int) -> bool:
            statistics = self._metadata.row_group(group).column(leaf).statistics
            return bool(statistics and statistics.null_count == self.group_sizes[group])

        return frozenset(
            field.name
            for field in self.schema
            if not field.type.num_fields
            and all(
                is_all_null(n, self._leaves_of[field.name][0]) for n in range(len(self.group_sizes))
            )
        )

    def _leave_views_out(self) -> None:
        """Views come from a note in the footer, which pyarrow has no option to pass over."""
        noted, footer = self._metadata, io.BytesIO()
        noted.write_metadata_file(footer)
        # The note comes after the row groups, whose least and greatest values may be any bytes.
        before, _, after = footer.getvalue().rpartition(b"ARROW:schema")
        self._metadata = pq.read_metadata(io.BytesIO(before + b"ARROW:unused" + after))
        plain = self._open()
        if pa.struct(plain.schema_arrow) == table_layout(self._reader.schema_arrow):
            self._reader = plain
        else:  # the note says more than that, such as a time zone
            self._metadata = noted

    def _open(self, **options: Any) -> Any:
        return pq.ParquetFile(
            self._file,
            metadata=self._metadata,
            buffer_size=max(8 << 10, min(_BUFFERS // (self._metadata.num_columns + 1), 256 << 10)),
            pre_buffer=False,
            page_checksum_verification=True,
            **options,
        ).reader

    def _in_steps(self, group: int, columns: list[_Column], most: int) -> Iterator[Any]:
        left = rows = self.group_sizes[group]
        take = _taker(self._reader, group, [n for column in columns for n in column.leaves])
        average = sum(column.stored / rows + column.repeated for column in columns)
        is_bounded = all(column.uneven < math.inf for column in columns)
        longest = max(_LEAST_STEP, int(_STEP / average) if is_bounded else 0)
        step = 1
        while left:
            steps, length, size = [], 0, 0
            while length < min(most, left) and size < self._size:
                steps.append(take(min(step, most - length, left - length)))
                added = steps[-1].get_total_buffer_size()
                length, size = length + len(steps[-1]), size + added
                step = max(1, min(2 * step, longest, len(steps[-1]) * self._size // max(added, 1)))
            left -= length
            batch = steps[0] if len(steps) == 1 else pa.concat_batches(steps)
            steps.clear()
            yield batch

    def _measure(self, group: int) -> list[_Column]:
        chunks, columns = self._metadata.row_group(group), []
        for leaves in self._leaves_of.values():
            columns.append(column := _Column(leaves))
            for number in leaves:
                chunk, leaf = chunks.column(number), self._leaves[number]
                size = chunk.total_uncompressed_size + chunk.num_values * max(8, leaf.length)
                column.stored += size
                is_string, in_list = leaf.physical_type == "BYTE_ARRAY", leaf.max_repetition_level
                if in_list:
                    column.uneven += size
                elif is_string:
                    column.uneven += chunk.total_uncompressed_size
                if is_string and "DELTA_BYTE_ARRAY" in chunk.encodings:
                    column.uneven = math.inf
                if is_string and any("DICTIONARY" in encoding for encoding in chunk.encodings):
                    if in_list or (longest := self._longest_entry(group, number)) is None:
                        column.uneven = math.inf
                    else:
                        column.repeated += longest
        return columns

    def _longest_entry(self, group: int, leaf: int) -> int | None:
        """The longest entry of a leaf's dictionary, if that comes whole with its first row."""
        array = _taker(self._dictionaries, group, [leaf])(1).column(0)
        while isinstance(array, pa.StructArray):
            array = array.field(0)
        if not isinstance(array, pa.DictionaryArray):
            return None
        longest: int | None = pc.max(pc.binary_length(array.dictionary)).as_py()
        return longest


def _taker(reader: Any, group: int, leaves: list[int]) -> Callable[[int], Any]:
    """A function that gives the next so many rows of these leaves."""
    batches = None

    def take(rows: int) -> Any:
        nonlocal batches
        if batches is None:
            batches = reader.iter_batches(rows, [group], sorted(leaves), use_threads=False)
        reader.set_batch_size(rows)
        pieces = []
        for piece in batches:
            pieces.append(piece)
            rows -= len(piece)
            if not rows:
                return piece if len(pieces) == 1 else pa.concat_batches(pieces)
        raise pa.ArrowInvalid("a row group does not have the rows that its footer counts")

    return take
