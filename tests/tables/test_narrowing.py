import pyarrow as pa
import pytest

from kreduce.shuffle.narrowing import least_widths, narrow_schema, resized
from kreduce.shuffle.spills import Spills
from kreduce.shuffle.table_file import TableWriter, read_all


@pytest.mark.parametrize("start", [0, 3, 8, 13])
def test_a_slice_with_nulls_is_narrowed_and_comes_back_equal(start):
    numbers = [None if row % 3 else 100 * row - 900 for row in range(40)]
    whole = pa.record_batch({"n": numbers, "d": pa.array(numbers, pa.decimal128(20, 2))})
    batch = whole[start:30]
    narrow = resized(batch, narrow_schema(batch.schema, least_widths(batch)))
    assert narrow.schema.types == [pa.int16(), pa.int32()]
    assert resized(narrow[2:], batch.schema).equals(batch[2:])


def test_the_columns_of_narrowed_blocks_are_aligned_as_arrow_needs(tmp_path):
    batch = pa.record_batch({"a": range(300), "b": range(300), "price": [0.5] * 300})
    with Spills(str(tmp_path), lambda: None).writer(2) as file:
        writer = TableWriter(file)
        for _ in range(8):
            writer.put(batch)
        writer.finish()
    found = [each for _, each in read_all(file.path)]
    assert found == [batch] * 8
    assert {each["price"].buffers()[1].address % 8 for each in found} == {0}
