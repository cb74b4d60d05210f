"""KeyGroups, sorting and merging, against a dict and `sorted`."""

import bisect
import gc
import multiprocessing
import random
import sys
from datetime import UTC, datetime
from decimal import Decimal

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreduce.core import (
    BlockSink,
    Caller,
    Grouper,
    Groups,
    Merge,
    PairError,
    Pairs,
    TextSink,
    encode_key,
)
from tests.core import model


class Shuffle:
    """Both sides of a shuffle, with lists for files."""

    def __init__(self, memory=1 << 30, partitions=1, combiner=None, grouping=(), **placing):
        self.runs = [[] for _ in range(partitions)]
        self.sink = Grouper(memory, self.spill, **dict.fromkeys(grouping, True))
        self.combiner = combiner
        self.placing = placing

    def spill(self, grouper):
        cursor = grouper.sort(len(self.runs), **self.placing)
        while (partition := cursor.next_partition()) is not None:
            self.runs[partition].append(run := [])
            blocks = BlockSink(run.append)
            if self.combiner:
                Caller(memoryview(bytearray(8))).combine(self.combiner, cursor, blocks)
            else:
                blocks.copy(cursor)
            blocks.flush()

    def partitions(self, pairs=()):
        self.sink.extend(pairs)
        self.spill(self.sink)
        del self.sink
        return [[(key, list(values)) for key, values in Groups(Merge(r))] for r in self.runs]


def check(partitions, pairs):
    for groups in partitions:
        keys = [model.order(key) for key, _ in groups]
        assert keys == sorted(keys)
    found = sorted((g for groups in partitions for g in groups), key=lambda g: model.order(g[0]))
    for (key, values), (spellings, expected) in zip(found, model.grouped(pairs), strict=True):
        assert model.spelling(key) in spellings
        assert list(map(model.spelling, values)) == expected


@given(
    model.pairs(),
    st.sampled_from([0, 2000, 1 << 30]),
    st.integers(1, 4),
    st.sampled_from([(), ("always",), ("never",)]),
    st.booleans(),
)
def test_groups_are_those_of_a_dict_in_sorted_order(pairs, memory, count, grouping, combines):
    combiner = (lambda key, values: ((key, value) for value in values)) if combines else None
    check(Shuffle(memory, count, combiner, grouping).partitions(pairs), pairs)


@pytest.mark.parametrize("grouping", [(), ("never",)])
@pytest.mark.parametrize("start", ["", "a long start that all keys share"])
def test_keys_that_tie_for_long_are_sorted(start, grouping):
    choose = random.Random(1).choices
    keys = [start + "".join(choose("\0\0\0\0\0a", k=n % 30)) for n in range(6000)]
    pairs = [(key, n) for n, key in enumerate(keys + ["b" * n for n in range(2000)])]
    check(Shuffle(grouping=grouping).partitions(pairs), pairs)


def test_keys_that_begin_to_repeat_late_still_form_one_group():
    pairs = [(n % 70_000 * 7919 % 70_001, n) for n in range(80_000)]
    check(Shuffle(partitions=3).partitions(pairs), pairs)


@pytest.mark.parametrize("usual", [1, None, "text"])
@pytest.mark.parametrize("other", [1, True, 1.0, 257, "texts"])
@pytest.mark.parametrize("place", [0, 50, 99])
def test_one_value_that_differs_from_all_the_rest_stays_with_its_key(usual, other, place):
    pairs = [(n % 7, other if n == place else usual) for n in range(100)]
    expected = [(key, [value for own, value in pairs if own == key]) for key in range(7)]
    assert repr(Shuffle().partitions(pairs)) == repr([expected])


def test_a_key_with_many_values_spans_blocks_of_bounded_size():
    shuffle = Shuffle()
    pairs = [(key, n) for n in range(60_000) for key in "ab"]
    assert shuffle.partitions(pairs) == [[(key, list(range(60_000))) for key in "ab"]]
    assert max(map(len, shuffle.runs[0][0])) < 140_000


def test_the_partition_of_a_key_never_changes():
    """Tasks of one job may run on different machines and releases."""
    keys = ["a", "word", "a key of more than sixteen bytes", 1, (1, "b"), None]
    partitions = Shuffle(partitions=1000).partitions((key, 0) for key in keys)
    found = {key: n for n, groups in enumerate(partitions) for key, _ in groups}
    assert [found[key] for key in keys] == [298, 651, 723, 758, 663, 681]


@pytest.mark.parametrize("key", [lambda n: n << 20, "user{:06}".format, lambda n: (n % 9, n // 9)])
def test_similar_keys_spread_evenly(key):
    partitions = Shuffle(partitions=16).partitions((key(n), 0) for n in range(16_000))
    assert all(850 < len(groups) < 1150 for groups in partitions)


@given(st.lists(model.keys, max_size=8), st.integers(0, 3))
def test_bounds_cut_the_keys_into_ranges(keys, count):
    bounds = sorted(map(encode_key, keys[:count]))
    partitions = Shuffle(partitions=4, bounds=bounds).partitions((key, 0) for key in keys)
    check(partitions, [(key, 0) for key in keys])
    for number, groups in enumerate(partitions):
        assert all(bisect.bisect(bounds, encode_key(key)) == number for key, _ in groups)


def test_an_attempt_that_raises_leaves_no_pair():
    def mapper(_, n):
        yield from ((float(key), n) for key in range(300))
        if n % 2:
            yield object(), n

    shuffle = Shuffle(memory=5000)
    errors = [shuffle.sink.attempt(mapper, None, n) for n in range(5)]
    assert [type(error) for error in errors[1::2]] == [PairError, PairError]
    assert shuffle.partitions() == [[(key, [0, 2, 4]) for key in range(300)]]


def test_values_that_were_left_behind_cannot_be_read_later():
    shuffle = Shuffle()
    shuffle.partitions([("a", 1), ("a", 2), ("b", 3)])
    groups = Groups(Merge(shuffle.runs[0]))
    (_, first), (_, second) = next(groups), next(groups)
    with pytest.raises(PairError, match="after the next key"):
        next(first)
    assert (list(second), next(second, None)) == ([3], None)


def usage_before_and_after_a_long_run():
    shared = "é\ud800 shared"
    keys = [shared, 2**80, -0.5, 1.0, [shared, b"\0"], datetime.now(UTC), model.Point(None, ())]
    values = [shared, {shared: [1.5, (2**70,)]}, {"name": shared}, Decimal(1), "x" * 3000]
    pairs = [(key, value) for key in keys for value in values]

    def run():
        combiner = lambda key, values: [[key, value] for value in values]  # noqa: E731
        shuffle = Shuffle(9000, 2, combiner, partitioner=lambda key, n: 1)
        for bad in ([(object(), 1)], [(1, lambda: 0)], [shared], 5):
            assert shuffle.sink.attempt(lambda *_, bad=bad: bad, shared, shared)
        assert len(shuffle.partitions(pairs)[1]) == len(keys)
        text = TextSink(len, b"\t", lambda field: ascii(field).encode())
        Caller(memoryview(bytearray(8))).map_pairs(None, Pairs(Merge(shuffle.runs[1])), text)
        Grouper(1 << 30, None).extend([(shared, bytes(600_000))] * 2)

    def measure(runs):
        for _ in range(runs):
            run()
        gc.collect()
        # The interpreter's attribute cache keeps up to 4,096 names alive.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        return sys.getrefcount(shared), sys.getallocatedblocks(), psutil.Process().memory_info().rss

    return measure(100), measure(1000)


def test_a_long_run_leaks_nothing():
    # In a new process: this one's memory also moves with what earlier tests left in it.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        before, after = pool.apply(usage_before_and_after_a_long_run)
    assert after[0] == before[0]
    assert after[1] - before[1] < 50
    assert after[2] - before[2] < 2 << 20


class Text(str):
    """A key that takes the general way."""


def test_a_text_key_of_any_length_has_the_same_bytes_by_the_short_way():
    keys = ["abcdefghijklmnopqrstuvwxyz0123456789"[:size] for size in range(36)]
    shuffle = Shuffle(grouping=["always"])
    shuffle.sink.extend((kind(key), 1) for kind in (str, Text) for key in keys)
    cursor = shuffle.sink.sort(1)
    cursor.next_partition()
    assert [(key, list(values)) for key, values in Groups(cursor)] == [(k, [1, 1]) for k in keys]


@pytest.mark.parametrize("grouping", [(), ("never",)])
def test_a_count_that_meets_another_value_late_keeps_all_and_can_take_that_back(grouping):
    def failing(key, value):
        yield from [(key, 1), (key, value), (key, 1)]
        raise ValueError

    pairs, shuffle = [(n % 7, 1) for n in range(1000)], Shuffle(grouping=grouping)
    shuffle.sink.extend(pairs)
    for value in (1, "other"):
        assert isinstance(shuffle.sink.attempt(failing, 3, value), ValueError)
    check(shuffle.partitions([(3, 2), (3, 1)]), [*pairs, (3, 2), (3, 1)])
