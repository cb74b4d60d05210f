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

from kreduce.arrow.names import recased
from kreduce.arrow.tables import table_layout
from kreduce.formats.parquet.bands import Band, stitched

BATCH = 4 << 20
_LEAST_ROW = 64  # bytes that a row counts for, however small it is
_COLUMN = 4 << 10  # bytes of a batch that make a column's fixed cost small
_WORST_CASE = 4  # batches' worth: what the columns that are read in one go might take together
_STEP = 16 << 10  # bytes of average rows in a step: a row may be a thousand times the average
_LEAST_STEP = 32  # rows, unless they have shown to be large
_BUFFERS = 16 << 20  # for reading, of all columns together
_PAGE = 1 << 20  # the size at which most writers end a page or a dictionary
_PAGES = 16  # batches' worth: what the pages of the columns that are read at once may take
_LEAST_PAGES = 48 << 20


@dataclass
class _Column:
    """A column of a row group, with all that is nested in it."""

    field: Any
    leaves: list[int]
    pages: int = 0  # bytes that pyarrow holds while it reads the column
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
            wanted = set(columns)
            names = zip(self.schema, recased(self.schema.names, wanted), strict=True)
            fields = [field for field, name in names if name in wanted]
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
        for column in columns:
            size += column.repeated / 4 if "dictionary<" in str(column.field.type) else 0
        # Thousands of columns need more rows to share their fixed costs. `stored` errs high anyway.
        full = min(max(self._size, _COLUMN * len(columns)), 2 * self._size)
        most = max(1, min(int(full / max(size, _LEAST_ROW)), rows))
        if len(bands := _in_bands(columns, max(_PAGES * self._size, _LEAST_PAGES))) == 1:
            found = self._read(group, columns, most, self._size)
        else:
            found = stitched(
                [self._band(group, band, most, len(bands)) for band in bands], rows, most
            )
        yield from (_side_by_side(pieces, self.schema) for pieces in found)

    @property
    def leaf_numbers(self) -> list[int]:
        return [leaf for leaves in self._leaves_of.values() for leaf in leaves]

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

    def _band(self, group: int, columns: list[_Column], most: int, count: int) -> Band:
        """One of `count` bands."""
        expected = most * sum(column.stored for column in columns) // self.group_sizes[group]
        size = max(expected, self._size // count, 1)
        schema = pa.schema([column.field for column in columns])
        found = self._read(group, columns, most, size)
        return Band((_side_by_side(pieces, schema) for pieces in found), size)

    def _read(
        self, group: int, columns: list[_Column], most: int, size: int
    ) -> Iterator[list[Any]]:
        """Up to `most` rows or about `size` bytes at a time, as batches that have the columns."""
        rows = self.group_sizes[group]
        steady: list[_Column] = []
        unsteady: list[_Column] = []
        room: float = _WORST_CASE * size
        for column in sorted(columns, key=lambda column: column.uneven + most * column.repeated):
            room -= column.uneven + most * column.repeated
            (steady if room >= 0 else unsteady).append(column)
        take = self._taker(group, steady)
        if not unsteady:
            yield from ([take(min(most, rows - start))] for start in range(0, rows, most))
            return
        for batch in self._in_steps(group, unsteady, most, size):
            yield [batch, take(len(batch))] if steady else [batch]

    def _taker(self, group: int, columns: list[_Column]) -> Callable[[int], Any]:
        return _taker(self._reader, group, [n for column in columns for n in column.leaves])

    def _in_steps(self, group: int, columns: list[_Column], most: int, full: int) -> Iterator[Any]:
        left = rows = self.group_sizes[group]
        take = self._taker(group, columns)
        average = sum(column.stored / rows + column.repeated for column in columns)
        is_bounded = all(column.uneven < math.inf for column in columns)
        longest = max(_LEAST_STEP, int(_STEP / average) if is_bounded else 0)
        step = 1
        while left:
            steps, length, size = [], 0, 0
            while length < min(most, left) and size < full:
                steps.append(take(min(step, most - length, left - length)))
                added = steps[-1].get_total_buffer_size()
                length, size = length + len(steps[-1]), size + added
                step = max(1, min(2 * step, longest, len(steps[-1]) * full // max(added, 1)))
            left -= length
            batch = steps[0] if len(steps) == 1 else pa.concat_batches(steps)
            steps.clear()
            yield batch

    def _measure(self, group: int) -> list[_Column]:
        chunks, columns = self._metadata.row_group(group), []
        for field in self.schema:
            leaves = self._leaves_of[field.name]
            columns.append(column := _Column(field, leaves))
            for number in leaves:
                chunk, leaf = chunks.column(number), self._leaves[number]
                size = chunk.total_uncompressed_size + chunk.num_values * max(8, leaf.length)
                column.stored += size
                column.pages += _pages_of(chunk)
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


def _pages_of(chunk: Any) -> int:
    """A page as it is stored and decompressed, and a dictionary. The footer has no page's size."""
    page = min(chunk.total_uncompressed_size, _PAGE)
    return int(min(chunk.total_compressed_size, _PAGE) + page * (1 + chunk.has_dictionary_page))


def _in_bands(columns: list[_Column], room: int) -> list[list[_Column]]:
    """Runs of columns whose pages fit in `room`. The last, which needs no disk, is a full one."""
    bands: list[list[_Column]] = []
    left = 0
    for column in reversed(columns):
        if not bands or column.pages > left:
            bands.append([])
            left = room
        bands[-1].append(column)
        left -= column.pages
    return [band[::-1] for band in reversed(bands)] or [[]]


def _side_by_side(batches: list[Any], schema: Any) -> Any:
    """One batch with the columns of all, in the schema's order."""
    if len(batches) == 1:
        return batches[0]
    found: dict[str, Any] = {}
    for batch in batches:
        found.update(zip(batch.schema.names, batch.columns, strict=True))
    return pa.RecordBatch.from_arrays([found[name] for name in schema.names], schema=schema)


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
