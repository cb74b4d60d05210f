"""Stores integers, times and decimals in the fewest bytes that hold a batch's values.

Most need half of their type's width or less, and a shuffle's cost goes by its bytes.
A batch's `widths` have a byte for each column: its stored width, or 0 if it is not such a number.
"""

from typing import Any

import pyarrow as pa

from kreduce.core import change_width, least_width

_INTEGERS = {1: pa.int8(), 2: pa.int16(), 4: pa.int32(), 8: pa.int64()}
_NUMBERS = {
    dtype.id
    for dtype in (
        *(pa.int16(), pa.int32(), pa.int64(), pa.uint16(), pa.uint32(), pa.uint64()),
        *(pa.date32(), pa.date64(), pa.time32("s"), pa.time64("us")),
        *(pa.timestamp("s"), pa.duration("s"), pa.decimal32(1), pa.decimal64(1), pa.decimal128(1)),
    )
}


def least_widths(batch: Any) -> bytes:
    return bytes(
        least_width(_values(batch.column(at)), dtype.byte_width) if dtype.id in _NUMBERS else 0
        for at, dtype in enumerate(batch.schema.types)
    )


def narrow_schema(schema: Any, widths: bytes) -> Any:
    return pa.schema(
        field.with_type(_INTEGERS[width]) if 0 < width < field.type.byte_width else field
        for field, width in zip(schema, widths, strict=True)
    )


def resized(batch: Any, schema: Any) -> Any:
    """Narrows a batch to its `narrow_schema`, or widens it again."""
    if batch.schema == schema:
        return batch
    pairs = zip(batch.columns, schema.types, strict=True)
    arrays = [array if array.type == to else _resized(array, to) for array, to in pairs]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _resized(array: Any, dtype: Any) -> Any:
    skipped, offset = divmod(array.offset, 8)
    values = pa.allocate_buffer((offset + len(array)) * dtype.byte_width)
    change_width(_values(array), array.type.byte_width, values, dtype.byte_width)
    validity = array.buffers()[0][skipped:] if array.null_count else None
    return pa.Array.from_buffers(dtype, len(array), [validity, values], array.null_count, offset)


def _values(array: Any) -> Any:
    """From the row on whose bit begins a byte of the validity, so that a copy can share that."""
    width, first = array.type.byte_width, array.offset - array.offset % 8
    return array.buffers()[1][first * width : (array.offset + len(array)) * width]
