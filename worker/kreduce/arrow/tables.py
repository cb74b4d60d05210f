"""Batches of rows: their one type, a plain layout, and a size that suits the memory.

A batch's columns are a struct type here, so that they unify and conform as nested fields do.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.carried import pack
from kreduce.arrow.conform import conform
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.nesting import map_fields
from kreduce.arrow.types import is_bytes, is_text, plain_layout, unify

_MOST_GATHERED = 1000  # batches: each takes some memory beside its values
_HUGE = 1 << 30
_CELLS = 32_768  # that are Python's objects at once
_VIEWS = {pa.string_view().id, pa.binary_view().id}
_ENCODED = {*_VIEWS, pa.dictionary(pa.int32(), pa.string()).id}
_NARROWER = {pa.large_string().id: pa.string(), pa.large_binary().id: pa.binary()}


class Columns(NamedTuple):
    """The columns of a set of rows, such as those of a file."""

    dtype: Any
    all_null: frozenset[str] = frozenset()  # the types of these are only guesses
    has_rows: bool = True

    @classmethod
    def of(cls, batch: Any) -> "Columns":
        named = zip(batch.schema.names, batch.columns, strict=True)
        all_null = frozenset(name for name, column in named if column.null_count == len(batch))
        return cls(pa.struct(batch.schema), all_null, len(batch) > 0)


def common_columns(each: Iterable[Columns]) -> Columns:
    """The columns that hold all, or MisfitError. Tables with no rows count only if all are so."""
    found = list(dict.fromkeys(each))
    found = [one for one in found if one.has_rows] or [one for one in found if len(one.dtype)][:1]
    sure = reduce(common_type, map(_without_guesses, found)) if found else pa.struct([])
    guesses = {f.name: f.type for one in reversed(found) for f in one.dtype if f.type != pa.null()}
    all_null = frozenset(field.name for field in sure if field.type == pa.null())
    fields = [f.with_type(guesses.get(f.name, f.type)) if f.name in all_null else f for f in sure]
    return Columns(pa.struct(fields), all_null, any(one.has_rows for one in found))


def common_type(one: Any, other: Any) -> Any:
    """Decimals keep to 38 digits if both do, since Polars and DuckDB take no more."""
    dtype = unify(one, other)
    return dtype if "decimal256" in f"{one} {other}" else _within_38_digits(dtype)


def _within_38_digits(dtype: Any) -> Any:
    if pa.types.is_decimal256(dtype):
        return pa.decimal128(38, dtype.scale)
    return map_fields(dtype, _within_38_digits)


def _without_guesses(columns: Columns) -> Any:
    return pa.struct(
        [(f.name, pa.null()) if f.name in columns.all_null else f for f in columns.dtype]
    )


def as_type(batch: Any, dtype: Any) -> Any:
    """The batch with these columns, in this order. Raises MisfitError."""
    if pa.struct(batch.schema) == dtype:
        return batch
    return pa.RecordBatch.from_struct_array(conform(batch.to_struct_array(), dtype))


def no_rows(dtype: Any) -> Any:
    return pa.RecordBatch.from_struct_array(pa.nulls(0, dtype))


def table_of(batches: list[Any], dtype: Any = None) -> Any:
    """The batches as one table, for job code. Raises MisfitError."""
    if dtype is None:
        dtype = common_columns(map(Columns.of, batches)).dtype
    if sum(batch.nbytes for batch in batches) > _HUGE:
        dtype = _with_wide_offsets(dtype)  # or sorting or joining it would overflow them at 2 GiB
    batches = [as_type(batch, dtype) for batch in batches if len(batch)]
    return pa.Table.from_batches(batches or [no_rows(dtype)])


def _with_wide_offsets(dtype: Any) -> Any:
    wider = {pa.string().id: pa.large_string(), pa.binary().id: pa.large_binary()}
    return wider.get(dtype.id) or map_fields(dtype, _with_wide_offsets)


def table_layout(dtype: Any) -> Any:
    """The columns in a plain layout, with one type for strings, as pyarrow's join needs."""
    plain = plain_layout(pa.struct(dtype))
    return pa.struct([field.with_type(_NARROWER.get(field.type.id, field.type)) for field in plain])


def plain_batches(batch: Any, size: int) -> Iterator[Any]:
    """The rows in a plain layout, about `size` bytes at a time. At least one batch."""
    if len(set(batch.schema.names)) < batch.num_columns:
        twice = next(name for name in batch.schema.names if batch.schema.names.count(name) > 1)
        raise MisfitError(f"two columns have the name {twice!r}")
    batch = pack(batch.replace_schema_metadata())
    dtype = table_layout(batch.schema)
    step = rows_in_a_slice(batch, size)
    for start in range(0, max(1, len(batch)), step):
        piece = batch.slice(start, step)
        # A slice keeps the offsets of the whole, which may not fit in 32 bits.
        yield as_type(copy_of(piece) if piece.get_total_buffer_size() > _HUGE else piece, dtype)


def rows_in_a_slice(batch: Any, size: int) -> int:
    """For slices of equal length, each of about `size` bytes once it is decoded."""
    # The exact size is slow to find, and only an encoded column can outgrow its buffers.
    if batch.get_total_buffer_size() <= size and _ENCODED.isdisjoint(
        dtype.id for dtype in batch.schema.types
    ):
        return max(1, len(batch))
    slices = max(1, round(sum(map(_decoded_size, batch.columns)) / size))
    return max(1, -(-len(batch) // slices))


def _decoded_size(array: Any) -> int:
    if array.type.id in _VIEWS and len(array):
        # Views may share their bytes. Each is four integers, of which the first is its length.
        validity, views = array.buffers()[:2]
        words = pa.Array.from_buffers(pa.int32(), 4 * (array.offset + len(array)), [None, views])
        fours = pa.Array.from_buffers(
            pa.list_(pa.int32(), 4), len(array), [validity], offset=array.offset, children=[words]
        )
        return int(4 * len(array) + (pc.sum(pc.list_element(fours, 0)).as_py() or 0))
    if not (isinstance(array, pa.DictionaryArray) and len(array.dictionary)):
        return int(array.nbytes)
    entries = array.dictionary
    if is_text(entries.type) or is_bytes(entries.type):
        lengths = pc.binary_length(conform(entries, plain_layout(entries.type)))
        return int(8 * len(array) + (pc.sum(lengths.take(array.indices)).as_py() or 0))
    return int(len(array) * entries.nbytes // len(entries))


def copy_of(batch: Any) -> Any:
    """Job code may go on to change the NumPy array that a column was made from."""
    return pa.concat_batches([batch])


class BatchJoiner:
    """Joins small batches with equal columns into ones of about `size` bytes, in their order."""

    def __init__(self, emit: Callable[[Any], None], size: int) -> None:
        self._emit = emit
        self._most = size
        self._held: list[Any] = []
        self._size = 0

    def put(self, batch: Any) -> None:
        size = batch.nbytes
        is_large = size >= self._most // 2
        if is_large or (self._held and batch.schema != self._held[0].schema):
            self.flush()
        if is_large:
            self._emit(batch)
            return
        self._held.append(copy_of(batch))
        self._size += size
        if self._size >= self._most or len(self._held) == _MOST_GATHERED:
            self.flush()

    def flush(self) -> None:
        held, self._held, self._size = self._held, [], 0
        if held:
            self._emit(held[0] if len(held) == 1 else pa.concat_batches(held))


def gathered(batches: Iterable[Any], size: int) -> Iterator[Any]:
    ready: list[Any] = []
    joiner = BatchJoiner(ready.append, size)
    for batch in batches:
        joiner.put(batch)
        while ready:
            yield ready.pop(0)
    joiner.flush()
    yield from ready


def by_halves(
    convert: Callable[[int, int], Any], start: int, end: int, reject: Callable[[int, Any], None]
) -> Iterator[tuple[int, Any]]:
    """Each stretch of rows that `convert` takes: its start, and the result. Rejects the others."""
    try:
        converted = convert(start, end)
    except (ValueError, OverflowError) as error:
        if end - start <= 1:
            reject(start, error)
            return
    else:
        yield start, converted
        return
    yield from by_halves(convert, start, (start + end) // 2, reject)
    yield from by_halves(convert, (start + end) // 2, end, reject)


def in_steps(
    batch: Any, convert: Callable[[int, int], Any], reject: Callable[[int, Any], None]
) -> Iterator[tuple[int, Any]]:
    """Applies `by_halves` to a whole batch, in stretches that are small as Python's values."""
    step = max(16, min(_CELLS // max(1, batch.num_columns), 1024))
    for start in range(0, max(1, len(batch)), step):
        yield from by_halves(convert, start, min(start + step, len(batch)), reject)
