"""The key columns of tables: what the core compares, and the one type that job code gets."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kreduce.arrow.carried import categories_of, ranks
from kreduce.arrow.conform import conform
from kreduce.arrow.misfit import InField, MisfitError
from kreduce.arrow.names import recased
from kreduce.arrow.tables import Columns, common_type, plain_batches
from kreduce.core import KeyColumns


def keys_of(batch: Any, by: Sequence[str], in_order: bool = True) -> KeyColumns:
    """A column that the batch lacks is null. Raises MisfitError.

    For keys `in_order`, a category counts by its position. A hash needs its text, which other
    sources have too.
    """
    return KeyColumns(pa.RecordBatch.from_arrays(_key_arrays(batch, by, in_order), list(by)))


def with_keys_named(batch: Any, by: Sequence[str]) -> Any:
    """The batch, with key columns of another letter case spelled as in `by`."""
    names = recased(batch.schema.names, by)
    return batch if names == batch.schema.names else batch.rename_columns(names)


def as_keyed(batch: Any, by: Sequence[str]) -> Any:
    """A batch of an input, with the layout and the names that a shuffle would give it."""
    [plain] = plain_batches(batch, 1 << 62)
    return with_keys_named(plain, by)


def encode_numbers(numbers: Iterable[int], unit: str) -> list[bytes]:
    """As keys of one column: of timestamps in `unit` or, with none, of integers or dates."""
    keys = []
    for number in numbers:
        arrow_type = pa.timestamp(unit) if unit else pa.int64() if number < 0 else pa.uint64()
        batch = pa.RecordBatch.from_arrays([array_of_number(number, arrow_type)], ["key"])
        keys += KeyColumns(batch).encoded()
    return keys


def array_of_number(number: int, arrow_type: Any) -> Any:
    """An array with one stored number. `pa.array` would import pandas."""
    data = number.to_bytes(arrow_type.byte_width, "little", signed=number < 0)
    return pa.Array.from_buffers(arrow_type, 1, [None, pa.py_buffer(data)])


def in_key_order(table: Any, by: Sequence[str]) -> Any:
    """Sorts a table as the core would: NaN after all numbers, and null last. It is stable."""
    if not by or len(table) < 2 or not set(by) <= set(table.schema.names):
        return table
    return table.take(key_order(table, by))


def key_order(table: Any, by: Sequence[str]) -> Any:
    """The indexes of the rows, in the order that `in_key_order` gives them."""
    keys = pa.table(_key_arrays(table, by), [str(at) for at in range(len(by))]).combine_chunks()
    return pc.sort_indices(keys, [(name, "ascending") for name in keys.schema.names])


def check_has_keys(names: Sequence[str], by: Sequence[str]) -> None:
    for name in (name for name in by if name not in names):
        raise MisfitError(f"`by` names {name!r}, but the columns are {', '.join(names):.300}")


def with_common_keys(sources: Sequence[Columns], by: Sequence[Sequence[str]]) -> list[Any]:
    """Each source's columns, with one type for each key, since a join needs that.

    Raises MisfitError. A source that had no table at all gets just the keys.
    """
    fields = [{field.name: field for field in source.dtype} for source in sources]
    for source, names in zip(sources, by, strict=True):
        if source.has_rows:
            check_has_keys(source.dtype.names, names)
    for names in zip(*by, strict=True):
        found = [
            (own[name].type, name in source.all_null)
            for own, name, source in zip(fields, names, sources, strict=True)
            if name in own
        ]
        dtypes = [dtype for dtype, is_guess in found if not is_guess] or [
            dtype for dtype, _ in found[:1]
        ]
        with InField(" / ".join(dict.fromkeys(names))):
            dtype = reduce(common_type, dtypes, pa.null())
        for own, name in zip(fields, names, strict=True):
            own[name] = own[name].with_type(dtype) if name in own else pa.field(name, dtype)
    return [pa.struct(list(own.values())) for own in fields]


def _key_arrays(rows: Any, by: Sequence[str], in_order: bool = True) -> list[Any]:
    arrays = []
    for name in by:
        array = rows[name] if name in rows.schema.names else pa.nulls(len(rows))
        with InField(name):
            if in_order and categories_of(array.type) is not None:
                array = ranks(array)
            if pa.types.is_decimal256(array.type):
                array = _within_38_digits(array)
            arrays.append(conform(array, _comparable(array.type)))
    return arrays


def _within_38_digits(array: Any) -> Any:
    """A key's bytes do not depend on its scale, so each batch has one that leaves room for it."""
    ends = (each.as_py() for each in pc.min_max(array).values())
    whole_digits = max((each.adjusted() + 1 for each in ends if each), default=0)
    try:
        return conform(
            array, pa.decimal128(38, max(0, min(array.type.scale, 38, 38 - whole_digits)))
        )
    except MisfitError:
        raise MisfitError(
            "keys may have 38 digits together: round them, or make them text"
        ) from None


def _comparable(dtype: Any) -> Any:
    """The nearest type that the core reads."""
    if isinstance(dtype, pa.BaseExtensionType):
        return _comparable(dtype.storage_type)
    if pa.types.is_floating(dtype):
        return pa.float64()
    if pa.types.is_decimal(dtype):
        is_plain = dtype.bit_width == 128 and 0 <= dtype.scale <= 38
        return dtype if is_plain else pa.decimal128(38, max(0, min(dtype.scale, 38)))
    if pa.types.is_fixed_size_binary(dtype):
        return pa.binary()
    if pa.types.is_nested(dtype):
        raise MisfitError(f"{dtype!s:.60} cannot be a key: make its parts columns of their own")
    return pa.date32() if pa.types.is_date(dtype) else dtype
