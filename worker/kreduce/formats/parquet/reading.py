"""Reads Parquet files, as rows or as batches."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from kreduce.arrow.carried import pack
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.names import recased
from kreduce.arrow.tables import Columns, in_steps, no_rows, table_layout
from kreduce.arrow.to_python import rows_of
from kreduce.formats.interface import FileColumns, TableRequest
from kreduce.formats.parquet import int96
from kreduce.formats.parquet.batches import BATCH, BatchReader
from kreduce.formats.parquet.meanings import Meanings, refusal
from kreduce.formats.source import Batch, DamagedFileError, Piece, Source, bad_input, from_row
from kreduce.model.place import row_places

_EVERYTHING = TableRequest(None, None, BATCH)
_FIRST_ROWS = 64 << 10  # bytes
# The rows before a batch, the batch, and its INT96 columns in microseconds, if it has any.
_Stored = tuple[int, Any, Any]


def read_columns(source: Source, request: TableRequest) -> FileColumns:
    with _opened(source, request._replace(columns=None, size=_FIRST_ROWS), False) as file:
        reader, rows = file.reader, sum(file.reader.group_sizes)
        # The unit of INT96 and the order of categories show only in the rows.
        needs_rows = file.has_int96 or any(getattr(t, "ordered", 0) for t in reader.schema.types)
        first = (file.first if needs_rows else None) or (0, file.no_rows, None)
        layout = table_layout(pack(file.exact(*first)).schema)
        own = Columns(layout, reader.all_null_columns(), rows > 0)
    problems = {name: refusal(name, what) for name, what in file.meanings.refusals.items()}
    return FileColumns({own: source.name}, rows, problems=problems)


def stored_schema(source: Source) -> Any:
    """The columns as the file has them, with the ids that its writer gave its fields."""
    with _opened(source, _EVERYTHING, False) as file:
        return file.reader.whole_schema


def read_rows(source: Source) -> Iterator[Batch]:
    with _opened(source, _EVERYTHING, any_layout=True) as file:
        for stored in file.batches():
            yield from file.as_rows(*stored)


def read_batches(source: Source, request: TableRequest | None = None) -> Iterator[Batch]:
    """A file with no rows is one empty batch. With no request, columns keep the file's layout."""
    with _opened(source, request or _EVERYTHING, any_layout=request is not None) as file:
        for stored in file.batches():
            yield Batch(source.name, [file.exact(*stored)], row_places(source.name, stored[0]))


def groups_in(piece: Piece, sizes: list[int]) -> list[int]:
    """A row group lies where its first row would, were rows of one size: planning reads nothing."""
    starts = list(accumulate(sizes, initial=0))
    return [
        number
        for number, size in enumerate(sizes)
        if size and piece.start <= piece.size * starts[number] // starts[-1] < piece.end
    ]


@contextmanager
def _opened(source: Source, request: TableRequest, any_layout: bool) -> Iterator["_File"]:
    """pyarrow's errors within the block are the file's."""
    try:
        yield _File(source, request, any_layout)
    except MisfitError as error:
        raise bad_input(source.name, str(error)) from None
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        cause = str(error).partition("\n")[0]
        problem = (
            f"not a whole Parquet file, or an invalid one ({cause}): replace it or leave it out"
        )
        if "more than 64 bits" in cause:
            names = ", ".join(map(repr, _columns_of_16_bytes(source.file)))
            problem = f"Arrow has no integers of 128 bits, as in {names}: cast them to Decimal"
            raise bad_input(source.name, problem) from None
        raise DamagedFileError(source.name, problem) from None


def _columns_of_16_bytes(file: BinaryIO) -> list[str]:
    """Reads the footer without the Arrow schema that Polars noted there, which pyarrow refuses."""
    file.seek(-8, io.SEEK_END)
    file.seek(-8 - int.from_bytes(file.read(4), "little"), io.SEEK_END)
    footer = file.read().replace(b"ARROW:schema", b"ARROW:unused")
    leaves = pq.read_metadata(io.BytesIO(footer)).schema
    return [each.path for each in leaves if each.length == 16 and each.logical_type.type == "NONE"]


class _File:
    def __init__(self, source: Source, request: TableRequest, any_layout: bool) -> None:
        self._source = source
        self._request = request
        self.reader = reader = BatchReader(source.file, request.columns, request.size, any_layout)
        if len(set(names := reader.schema.names)) < len(names):
            raise bad_input(source.name, "two columns have one name: rename one")
        declared = pa.schema(request.schema or [])
        cased = dict(zip(names, recased(names, declared.names), strict=True))
        self._declared = {
            n: declared.field(s).type for n, s in cased.items() if s in declared.names
        }
        own = None if request.columns is None else set(recased(request.columns, names))
        self.meanings = Meanings(reader, own, self._declared)

    @property
    def has_int96(self) -> bool:
        leaves = (leaf for name in self.reader.schema.names for leaf in self.reader.leaves_of(name))
        return any(leaf.physical_type == "INT96" for leaf in leaves)

    @property
    def no_rows(self) -> Any:
        return no_rows(pa.struct(list(self.reader.schema)))

    @cached_property
    def first(self) -> _Stored | None:
        """The file's first rows, the same for every piece and request."""
        reader = BatchReader(self._source.file, self.reader.schema.names, _FIRST_ROWS)
        groups = range(len(reader.group_sizes))
        return next(((0, *both) for group in groups for both in reader.with_int96(group)), None)

    @cached_property
    def _fine_columns(self) -> set[str]:
        assert self.first
        declared = {name for name, dtype in self._declared.items() if "[ns" in str(dtype)}
        return declared | int96.fine_columns(*self.first[1:])

    def batches(self) -> Iterator[_Stored]:
        """Those of the piece's row groups."""
        piece, request, reader = self._source.piece, self._request, self.reader
        for name, what in self.meanings.refusals.items():
            raise bad_input(piece.name, refusal(name, what))
        names = {field.name for field in request.where_fields}
        own = {*reader.schema.names} - self.meanings.changed
        can_rule_out = names and names - {c.name for c in self._source.folder_columns} <= own
        groups = _groups_that_may_match(self._source.file, request) if can_rule_out else None
        starts = list(accumulate(reader.group_sizes, initial=0))
        if not starts[-1] and piece.start == 0:
            yield 0, self.no_rows, None
        own_groups = groups_in(piece, reader.group_sizes)
        chosen = [(n, starts[n]) for n in own_groups if groups is None or n in groups]
        self._source.position.rows = sum(reader.group_sizes[number] for number, _ in chosen)
        for number, before in chosen:
            for batch, coarse in reader.with_int96(number):
                yield before, batch, coarse
                before += len(batch)

    def exact(self, before: int, batch: Any, coarse: Any) -> Any:
        if coarse is not None:
            place = row_places(self._source.name, before)(0)
            batch = int96.exact_batch(batch, coarse, self._fine_columns, place)
        return self.meanings.apply(batch, before)

    def as_rows(self, before: int, batch: Any, coarse: Any) -> Iterator[Batch]:
        source, place = self._source, row_places(self._source.name, before)
        fits_a_batch = cache(lambda: coarse is None or int96.has_exact_batch(batch, coarse))
        if coarse is not None:
            self.meanings.change(coarse)  # it refuses old dates, which nanoseconds do not show
        batch = self.meanings.apply(batch, before, () if coarse is None else coarse.schema.names)

        def convert(start: int, end: int) -> list[dict[str, Any]]:
            rows = rows_of(batch[start:end])
            if coarse is not None:
                int96.mend_rows(rows, batch[start:end], coarse[start:end])
            return rows

        def reject(row: int, error: Exception) -> None:
            way_out = "use the format batches, or " if fits_a_batch() else ""
            way_out += "allow such rows with maxBadRecords (--max-bad-records)"
            problem = f"a value has no form in Python ({error}): {way_out}"
            source.skip(bad_input(place(row), problem), "")

        for start, rows in in_steps(batch, convert, reject) if len(batch) else ():
            yield Batch(source.name, rows, from_row(start, place))


def _groups_that_may_match(file: BinaryIO, request: TableRequest) -> set[int] | None:
    """The row groups that may match, by their least and greatest values. None: all."""
    from pyarrow import dataset

    where, fields = request.where, request.where_fields
    # Those values leave NaN out, so they would rule out rows for which `x != 1` holds.
    if any(word in str(field.type) for field in fields for word in ("float", "double")):
        return None
    try:
        fragment = dataset.ParquetFileFormat().make_fragment(file)
        stored = {field.name: field.type for field in table_layout(fragment.physical_schema)}
        if any(stored.get(field.name, field.type) != field.type for field in fields):
            return None  # values that are cast may be in another order
        return {group.id for group in fragment.subset(where, pa.schema(fields)).row_groups}
    except (pa.ArrowException, OSError):
        return None  # the reader will tell what is wrong with the file, if anything
