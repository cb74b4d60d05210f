"""Keys and values as bytes."""

import contextlib
import io
import math
import sys
import types
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal, localcontext
from itertools import pairwise

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kreduce.arrow.map_items import MapItems
from kreduce.core import (
    BlockSink,
    DamagedError,
    Grouper,
    Groups,
    Merge,
    PairError,
    Pairs,
    TextSink,
    encode_key,
    split_lines,
)
from kreduce.core.errors import CellError
from tests.core import model


def blocks_of(pairs):
    blocks = []
    sink = BlockSink(blocks.append)
    sink.extend(pairs)
    sink.flush()
    return blocks


def sorted_blocks_of(pairs):
    grouper, blocks = Grouper(1 << 30, None), []
    grouper.extend(pairs)
    cursor, sink = grouper.sort(1), BlockSink(blocks.append)
    cursor.next_partition()
    sink.copy(cursor)
    sink.flush()
    return blocks


def read(blocks):
    return list(Pairs(Merge([blocks])))


def nested(depth, inner=0):
    for _ in range(depth):
        inner = (inner,)
    return inner


def check_order(keys):
    for a, b in pairwise(sorted(keys, key=model.order)):
        if model.order(a) == model.order(b):
            assert encode_key(a) == encode_key(b)
        else:
            assert encode_key(a) < encode_key(b)


@given(st.lists(model.keys, max_size=12))
def test_the_bytes_of_keys_compare_as_the_keys_do(keys):
    check_order(keys + [(key, "x") for key in keys] + [(key,) for key in keys])


def test_ints_and_floats_interleave_at_every_change_of_width():
    numbers = [*model.BORDERS, *map(float, model.BORDERS), *(n + 0.5 for n in model.BORDERS)]
    numbers += [10**400, -(10**400), 1e308, -1e308, 5e-324, -5e-324, float("inf"), -float("inf")]
    check_order(numbers)
    for number in numbers:
        assert model.spelling(read(sorted_blocks_of([(number, 0)]))[0][0]) == model.spelling(number)


def test_decimals_lie_exactly_among_the_ints_and_floats_next_to_them():
    plain = [*model.BORDERS, *(n + 0.5 for n in model.BORDERS), 0.1, -0.1, 5e-324, -5e-324]
    plain += [math.nextafter(n, side) for n in plain for side in (math.inf, -math.inf)]
    steps = [0, *(Decimal(f"{n}e-{places}") for n in (1, -1, 11) for places in (1, 17, 400))]
    with localcontext(prec=2000):
        numbers = plain + [Decimal(n) + step for n in plain[::3] for step in steps]
    check_order([*numbers, *((n, last) for n in numbers for last in (None, ()))])


@pytest.mark.parametrize(
    ("key", "encoded"),
    [
        (None, "02"),
        (-1.5, "1ffd4007ffffffffffff"),
        (2**70, "2d00000009400000000000000000"),
        (("a", [True], b"\0"), "503061005021020031010100" + "00"),
        (date(2024, 2, 29), "400fd05d"),
        (datetime(1970, 1, 1, tzinfo=UTC), "4240000000000000000000"),
    ],
)
def test_keys_have_the_bytes_that_kept_files_hold(key, encoded):
    assert encode_key(key).hex() == encoded


@given(model.keys, model.values)
def test_a_pair_comes_back_with_the_same_types(key, value):
    for encode in (blocks_of, sorted_blocks_of):
        assert model.spelling(read(encode([(key, value)]))) == model.spelling([(key, value)])


def test_very_long_keys_and_values_come_back():
    pairs = [(("k\0" * 300_000, b"\1" * 300_000), ["é" * 3_000_000, list(range(100_000))])]
    assert read(sorted_blocks_of(pairs)) == pairs


def test_deep_and_cyclic_values_come_back():
    cycle = []
    cycle += [cycle, cycle]
    deep = [(nested(100), nested(depth)) for depth in (31, 32, 33, 200)]
    assert read(sorted_blocks_of(deep)) == deep
    [(_, value)] = read(blocks_of([(0, cycle)]))
    assert value[0] is value[1] is value


def test_a_later_change_to_an_object_does_not_alter_its_pair():
    def reused():
        key, value = [], {}
        for n in range(3):
            key.append(n)
            value["n"] = n
            yield key, value

    assert read(sorted_blocks_of(reused())) == [([*range(n + 1)], {"n": n}) for n in range(3)]


def test_numpy_and_pandas_keys_equal_their_plain_twins():
    import numpy
    import pandas

    assert encode_key((numpy.int64(3), numpy.float64(0.5))) == encode_key((3, 0.5))
    moment = pandas.Timestamp("2024-01-01")
    assert encode_key(moment) == encode_key(datetime(2024, 1, 1))
    assert encode_key(moment) < encode_key(moment + pandas.Timedelta(1, "ns"))
    twins = [
        (numpy.float32(0.5), 0.5),
        (numpy.float16(2), 2),
        (numpy.True_, 1),
        (numpy.datetime64("2024-01-01"), date(2024, 1, 1)),
        (numpy.datetime64(1001, "ns"), pandas.Timestamp(1001)),
        (numpy.timedelta64(-1, "ns"), pandas.Timedelta(-1)),
        (numpy.timedelta64(36, "h"), timedelta(1.5)),
        *((missing, None) for missing in (pandas.NaT, pandas.NA, numpy.datetime64("NaT", "s"))),
    ]
    for key, twin in twins:
        assert encode_key(key) == encode_key(twin)
        assert model.spelling(read(sorted_blocks_of([(key, 0)]))) == model.spelling([(key, 0)])


@pytest.mark.parametrize("digits", ["1e999999999", "-1e-999999999", "0." + "1" * 5000])
def test_a_decimal_key_of_absurd_length_is_refused(digits):
    with pytest.raises(PairError, match="1000 digits"):
        encode_key(Decimal(digits))


@pytest.mark.parametrize("key", [{}, {1}, 1j, (1, [object()]), bytearray(), nested(101)])
def test_other_keys_are_refused(key):
    with pytest.raises(PairError, match="key"):
        encode_key(key)


@given(st.lists(st.tuples(*[st.none() | model.texts | st.integers() | model.numbers] * 2)))
@example([("", "\n")])
@example([("\r", 1)])
@example([(None, "a\nb")])
def test_text_leaves_out_none_with_its_separator(pairs):
    def render(field):
        return str(field).encode(errors="replace")

    blocks = []
    sink = TextSink(blocks.append, b"::", render)
    cells = "".join(str(half) for pair in pairs if None not in pair for half in pair)
    if "\n" in cells or "\r" in cells:
        with pytest.raises(CellError, match="line end"):
            sink.extend(pairs)
        return
    sink.extend(pairs)
    sink.flush()
    lines = (b"::".join(render(half) for half in pair if half is not None) for pair in pairs)
    assert b"".join(blocks) == b"".join(line + b"\n" for line in lines)


@settings(max_examples=60)
@given(model.pairs(most=12), st.randoms(use_true_random=True))
def test_a_damaged_block_never_crashes_the_decoder(pairs, random):
    """Pickle is out of the core's hands: the file's checksum is what protects that."""
    sound = b"".join(sorted_blocks_of(pairs))[:2000] or b"\0"
    for _ in range(40):
        block = bytearray(sound[: random.randint(1, len(sound))])
        for _ in range(random.randint(0, 3)):
            block[random.randrange(len(block))] = random.choice([0, 0xFF, random.randrange(256)])
        runs = [[bytes(block).replace(b"\x80\x05", b"\xff\xff")]] * 2  # no pickle gets started
        with contextlib.suppress(Exception):
            for _, values in Groups(Merge(runs)):
                list(values)


@pytest.mark.parametrize(
    "block",
    [
        b"\x80",  # a length that does not end
        b"\xff" * 9 + b"\x01\x00\x00",  # a key of 2**64 - 1 bytes
        b"\x01\x00\x05\x02\x00",  # values past the block's end
        b"\x01\x00\x01\x02\x75",  # a string past the entry's end
        b"\x01\x00\x06\x02\x57\xff\xff\xff\xff\x0f",  # a tuple of 2**32 - 1 items
        b"\x01\x00\x02\x02\x15\xff",  # not UTF-8
        b"\x01\x00\x01\x02\x0f",  # an unknown type of value
        b"\x01\x00\x01\x7f\x00",  # an unknown type of key
        b"\x03\x00\x01\x50\x30a\x00",  # a string in a tuple that does not end
        b"\x05\x00\x01\x2d\xff\xff\xff\xff\x00",  # an int of 4 GB
        b"\xe8\x07\x00\x01" + b"\x50" * 1000 + b"\x00",  # tuples without end
    ],
)
def test_the_decoder_trusts_no_length(block):
    with pytest.raises(DamagedError):
        read([block])


@pytest.mark.parametrize("alphabet", ["a\0\r\x0c\x7f\n", "aé€\u2028\udfff\r\n"])
@given(data=st.data())
def test_only_lf_ends_a_line_and_the_last_needs_none(alphabet, data):
    text = "".join(data.draw(st.lists(st.sampled_from(alphabet), max_size=60)))
    expected = [line.removesuffix("\n") for line in io.StringIO(text, newline="\n")]
    assert split_lines(text) == expected


@pytest.mark.parametrize("odd", ["\0", "\x7f", "\x80", "é", "€", "\udfff"])
def test_short_text_comes_back_whatever_it_has_at_any_place(odd):
    texts = ["a" * before + odd + "z" * after for before in range(18) for after in range(18)]
    pairs = [(text, text) for text in texts]
    assert read(blocks_of(pairs)) == pairs
    assert read(sorted_blocks_of(pairs)) == sorted(pairs)


def test_values_that_begin_as_1_does_are_not_taken_for_it():
    values = [1, -1, 1, 2, 1, 129, 1, 257, True, 1.0, "\x02", b"\x02", 1]
    groups = Groups(Merge([sorted_blocks_of(("key", value) for value in values)]))
    assert [repr(list(found)) for _, found in groups] == [repr(values)]


def test_a_map_that_an_earlier_release_stored_is_still_a_map(monkeypatch):
    old = types.ModuleType("kreduce.formats.columns.map_items")
    old.MapItems = type("MapItems", (list,), {"__module__": old.__name__})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, old.__name__, old)
        (sink := BlockSink((blocks := []).append)).extend([("key", old.MapItems([(1, 2)]))])
        sink.flush()
    [(_, value)] = Pairs(Merge([map(bytes, blocks)]))
    assert (type(value), value) == (MapItems, [(1, 2)])
