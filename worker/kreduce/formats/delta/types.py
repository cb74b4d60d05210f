"""The types that a Delta table has. deltalake would take some others for the wrong one."""

from typing import Any

import pyarrow as pa

from kreduce.arrow.carried import categories_of
from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.nesting import fields_of, is_list
from kreduce.arrow.types import is_bytes, is_text, plain_layout

WAY_OUT = "cast or rename it in the job, or write parquet"
_MOST_DIGITS = 38
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.null(): pa.string(),  # few readers know Delta's `void`
}
_KEPT = pa.bool_(), pa.float32(), pa.float64(), pa.date32()


def stored_type(dtype: Any) -> Any:
    """The type of Delta's that holds this one's values. Raises MisfitError."""
    dtype = plain_layout(dtype)
    if isinstance(dtype, pa.StructType) or is_list(dtype):
        return _nested(dtype)
    if isinstance(dtype, pa.JsonType) or is_text(dtype) or categories_of(dtype) is not None:
        return pa.string()
    if is_bytes(dtype):
        return pa.binary()
    if pa.types.is_timestamp(dtype):  # finer values are refused when a part is rewritten
        return pa.timestamp("us", dtype.tz and "UTC")
    if pa.types.is_decimal(dtype) and 0 <= dtype.scale <= dtype.precision <= _MOST_DIGITS:
        return pa.decimal128(dtype.precision, dtype.scale)
    if pa.types.is_signed_integer(dtype) or dtype in _KEPT:
        return dtype
    if not isinstance(dtype, pa.BaseExtensionType) and dtype in _WIDER:
        return _WIDER[dtype]
    raise MisfitError(f"Delta has no type for {dtype!s:.60}")


def _nested(dtype: Any) -> Any:
    fields, seen = [], set()
    for field in fields_of(dtype):
        with InField(field.name):
            if field.name.lower() in seen:
                raise MisfitError("Delta takes no two names that differ only in letter case")
            seen.add(field.name.lower())
            fields.append(pa.field(field.name, stored_type(field.type), field.nullable))
    if isinstance(dtype, pa.MapType):
        return pa.map_(*fields)
    return pa.list_(fields[0]) if is_list(dtype) else pa.struct(fields)
