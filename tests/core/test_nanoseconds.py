"""Times with nanoseconds behave as those of pandas do."""

import operator
import pickle
from datetime import UTC, datetime, time, timedelta

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from kreduce.core.nanoseconds import split_nanoseconds, with_nanoseconds
from tests.core.model import ZONES

COUNTS = st.integers(-2000, 2000) | st.integers(-(10**18), 10**18)


def ours(theirs):
    return with_nanoseconds(*split_nanoseconds(theirs))


@given(COUNTS, COUNTS)
def test_they_compare_add_and_subtract_exactly(one, other):
    moments = pd.Timestamp(one), pd.Timestamp(other)
    lengths = pd.Timedelta(one), pd.Timedelta(other)
    for a, b in moments, lengths:
        for compare in operator.eq, operator.ne, operator.lt, operator.ge:
            assert compare(ours(a), ours(b)) == compare(a, b)
        assert len({ours(a), ours(b), pickle.loads(pickle.dumps(ours(a)))}) == len({one, other})
        assert split_nanoseconds(ours(a) - ours(b)) == split_nanoseconds(a - b)
        assert split_nanoseconds(ours(lengths[1]) + ours(a)) == split_nanoseconds(lengths[1] + a)
    assert split_nanoseconds(abs(ours(lengths[0]))) == split_nanoseconds(abs(lengths[0]))
    assert bool(ours(lengths[0])) == bool(one)


def test_they_print_and_change_zone_with_all_their_digits():
    moment = with_nanoseconds(datetime(2024, 1, 1), 7)
    assert str(moment) == "2024-01-01 00:00:00.000000007"
    moved = moment.replace(tzinfo=UTC).astimezone(ZONES[1])
    assert moved.isoformat() == "2024-01-01T02:00:00.000000007+02:00"
    assert moment.isoformat(timespec="seconds") == "2024-01-01T00:00:00"
    assert moment.replace(microsecond=0) == datetime(2024, 1, 1)
    assert str(with_nanoseconds(time(1), 999)) == "01:00:00.000000999"
    assert with_nanoseconds(timedelta(0, 0, -1), 999).isoformat() == "-P0DT0.000000001S"
