import pyarrow as pa
import pytest

from kreduce.shuffle.narrowing import least_widths, narrow_schema, resized


@pytest.mark.parametrize("start", [0, 3, 8, 13])
def test_a_slice_with_nulls_is_narrowed_and_comes_back_equal(start):
    numbers = [None if row % 3 else 100 * row - 900 for row in range(40)]
    whole = pa.record_batch({"n": numbers, "d": pa.array(numbers, pa.decimal128(20, 2))})
    batch = whole[start:30]
    narrow = resized(batch, narrow_schema(batch.schema, least_widths(batch)))
    assert narrow.schema.types == [pa.int16(), pa.int32()]
    assert resized(narrow[2:], batch.schema).equals(batch[2:])
