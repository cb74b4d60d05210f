"""The core's bytes for the keys of a table: equal for equal values, and in their order."""

import math
from bisect import bisect_right
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreduce.shuffle.table_keys import keys_of
from tests.tables.jobs import job_on, run, table_in

INTEGERS = {pa.int8(): (-128, 127), pa.uint16(): (0, 65535), pa.int64(): (-(2**63), 2**63 - 1)}
INTEGERS[pa.uint64()] = 0, 2**64 - 1
DECIMALS = st.integers(-(10**38) + 1, 10**38 - 1) | st.integers(-500, 500)


def arrays(kind, values):
    """Slices, so that their first row is not that of their buffers."""
    return st.lists(st.none() | values, max_size=12).map(lambda v: pa.array([None, *v], kind)[1:])


def decimals(scale):
    return arrays(pa.decimal128(38, scale), DECIMALS.map(lambda n: Decimal(f"{n}e-{scale}")))


WHOLE = st.one_of([arrays(kind, st.integers(*ends)) for kind, ends in INTEGERS.items()])
FAMILIES = [
    WHOLE | decimals(0) | decimals(2) | decimals(38),
    WHOLE | arrays(pa.float64(), st.floats()) | arrays(pa.float32(), st.floats(width=32)),
    st.one_of(
        [arrays(kind, st.text("\0\1aé", max_size=20)) for kind in ("string", "large_string")]
    ),
]


def rank(value):
    is_nan = isinstance(value, float) and math.isnan(value)
    return (2, 0) if value is None else (1, 0) if is_nan else (0, value)


@given(st.sampled_from(FAMILIES).flatmap(lambda family: st.lists(family, max_size=3)))
def test_keys_of_any_two_types_compare_as_their_values(columns):
    keys = []
    for column in columns:
        batch = pa.record_batch({"first": column, "second": pa.arange(0, len(column))})
        encoded = keys_of(batch, ["first", "second"]).encoded()
        keys += [((rank(v), n), encoded[n]) for n, v in enumerate(column.to_pylist())]
    for value, key in keys:
        for other_value, other_key in keys:
            assert (key < other_key, key == other_key) == (
                value < other_value,
                value == other_value,
            )


@given(st.one_of(FAMILIES), st.integers(1, 4))
def test_rows_go_to_the_range_of_their_key_and_keep_their_order(column, every):
    keys = keys_of(pa.record_batch({"key": column}), ["key"])
    encoded, bounds = keys.encoded(), sorted(set(keys.encoded(every)))
    order, starts = keys.split(len(bounds) + 1, bounds)
    ranges = [bisect_right(bounds, key) for key in encoded]
    assert list(memoryview(order).cast("I")) == sorted(range(len(column)), key=ranges.__getitem__)
    assert starts == [sum(each < n for each in ranges) for n in range(len(bounds) + 2)]


@pytest.mark.parametrize("rows", [31, 32, 33, 200])
def test_a_rows_partition_does_not_depend_on_the_rows_around_it(rows):
    batch = pa.record_batch({"text": ["x" * (n * 7 % 40) for n in range(rows)], "n": range(rows)})
    bounds = sorted(keys_of(batch, ["text", "n"]).encoded(10))

    def partitions_of(batch, bounds):
        order, starts = keys_of(batch, ["text", "n"]).split(50, bounds)
        places = list(memoryview(order).cast("I"))
        return [bisect_right(starts, places.index(row)) for row in range(len(batch))]

    for each in (None, bounds):
        alone = [partitions_of(batch.slice(row, 1), each)[0] for row in range(rows)]
        assert partitions_of(batch, each) == alone
        assert len(set(alone)) > 3


def test_an_integer_has_one_partition_whatever_else_its_batch_holds():
    numbers = [sign * 2**bits + near for bits in range(62) for sign in (1, -1) for near in (-1, 0)]

    def partitions_of(*more):
        order, starts = keys_of(pa.record_batch({"k": [*numbers, *more]}), ["k"]).split(1000)
        places = {row: place for place, row in enumerate(memoryview(order).cast("I"))}
        return [bisect_right(starts, places[row]) for row in range(len(numbers))]

    assert partitions_of() == partitions_of(None) == partitions_of(2**62)


def test_numbers_on_each_side_of_a_narrower_type_s_limits_pass_a_shuffle_whole(tmp_path):
    code = """
import pyarrow.compute as pc
def numbers():
    columns = {"k": range(1000)}
    for dtype in [
        pa.int16(), pa.uint32(), pa.int64(), pa.uint64(), pa.date32(), pa.timestamp("us"),
        pa.decimal32(9, 2), pa.decimal64(18, 2), pa.decimal128(38, 2),
    ]:
        width = dtype.byte_width
        limits = [sign * 2**n for n in (7, 15, 31, 63) if n < 8 * width - 1 for sign in (1, -1)]
        for far in [0, *limits, *(limit - 1 for limit in limits)]:
            values = (far if row == 998 else row % 5 - 2 for row in range(1000))
            data = b"".join(each.to_bytes(width, "little", signed=True) for each in values)
            validity = pa.array([row % 3 > 0 for row in range(1000)]).buffers()[1]
            column = pa.Array.from_buffers(dtype, 1000, [validity, pa.py_buffer(data)])
            columns[f"{dtype} {far}"] = column
    return pa.table(columns)
def rows(_): return [numbers()[:3], numbers()[3:]]
def check(got):
    wanted = numbers().take(got["k"])
    assert [name for name in got.schema.names if not got[name].equals(wanted[name])] == []
    return got.select(["k"])
outputs = [Output(TableStep(rows, check, source=Input("a"), by="k"))]"""
    found = run(tmp_path, code, {"a/0.parquet": {"k": [1]}}, reducers=2)
    assert sorted(found["k"].to_pylist()) == list(range(1000))


@pytest.mark.parametrize("text", ["-9999999999999999.99", "10000000000000000000000000.00"])
def test_a_decimal_passes_a_shuffle_whole_even_with_more_digits_than_its_type(tmp_path, text):
    code = f"""
from decimal import Decimal
def rows(t):
    wide = pa.array([Decimal("{text}"), *[None] * 999], pa.decimal128(38, 2))
    return pa.table({{"k": range(1000), "d": wide.view(pa.decimal128(18, 2))}})
def show(t): return pa.table({{"d": t["d"].drop_null().cast(pa.string())}})
outputs = [Output(TableStep(rows, show, source=Input("a"), by="k"))]"""
    found = run(tmp_path, code, {"a/0.parquet": {"k": [1]}}, reducers=2)
    assert found["d"].to_pylist() == [text]


def test_decimals_with_38_places_are_keys_if_their_values_have_few_digits(tmp_path):
    values = [Decimal("-12345.5"), Decimal("0.25"), Decimal(1), Decimal(2), None]
    files = {
        f"a/{at}.parquet": {"k": pa.array(values[at::2], pa.decimal256(76, 38))} for at in (0, 1)
    }
    code = 'outputs = [Output(TableStep(source=Input("a"), by="k", total_order=True))]'
    assert run(tmp_path, code, files, reducers=2)["k"].to_pylist() == values


def test_a_shuffle_in_the_first_version_of_the_file_is_still_read(tmp_path):
    code = 'outputs = [Output(TableStep(source=Input("a"), by="k", total_order=True))]'
    job, changed = job_on(tmp_path, code, {"a/0.parquet": {"k": [3, 1, 2]}}, reducers=2), []

    def make_old(stage):
        for path in (job.scratch / "map-1").iterdir() if stage == "map-1" else ():
            data = path.read_bytes()
            changed.append(data.count(b"krtabl\0\2"))
            path.write_bytes(data.replace(b"krtabl\0\2", b"krtabl\0\1"))

    job.after = make_old
    assert table_in(job.run().output)["k"].to_pylist() == [1, 2, 3]
    assert set(changed) == {2}
