"""Random keys and values, and the contract's order and equality in plain Python."""

import enum
import math
import pickle
from collections import OrderedDict, namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

from hypothesis import strategies as st

from kreduce.core.nanoseconds import with_nanoseconds

Point = namedtuple("Point", "x y")


class Name(str):
    pass


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2**70


def order(key):
    """Equal for equal keys, and in their order."""
    if key is None:
        return (0,)
    if isinstance(key, int | float | Decimal):
        return (2,) if key != key else (1, Fraction(key) if abs(key) != math.inf else float(key))
    if isinstance(key, str):
        return 3, key
    if isinstance(key, bytes):
        return 4, key
    if isinstance(key, datetime):
        return (7 if key.tzinfo else 6), key
    if isinstance(key, date):
        return 5, key
    if isinstance(key, time):
        return (9 if key.tzinfo else 8), key
    if isinstance(key, timedelta):
        return 10, key
    if isinstance(key, UUID):
        return 11, key
    return 12, tuple(map(order, key))


def spelling(thing):
    """Equal only for things of the same types throughout."""
    if isinstance(thing, dict):
        return type(thing), tuple(map(spelling, thing.items()))
    if isinstance(thing, tuple | list):
        return type(thing), tuple(map(spelling, thing))
    return type(thing), repr(thing)


def grouped(pairs):
    """[(all spellings of a key, its values)], in key order."""
    groups = {}
    for key, value in pairs:
        spellings, values = groups.setdefault(order(key), (set(), []))
        spellings.add(spelling(key))
        values.append(spelling(value))
    return [groups[key] for key in sorted(groups)]


def dump(thing):
    return pickle.dumps(thing).hex()


BORDERS = [
    sign * 2**power + step
    for power in (0, 6, 7, 8, 15, 31, 52, 53, 55, 61, 62, 63, 64, 71, 72, 200)
    for sign in (1, -1)
    for step in (-1, 0, 1)
]
ZONES = [UTC, timezone(timedelta(hours=2)), timezone(timedelta(hours=-9, minutes=-30), "far")]
NOON = datetime(2024, 2, 29, 12, tzinfo=UTC)

# Few letters and a shared start, so that keys often tie for long or differ only in length.
texts = st.one_of(
    st.text("\0\1\2a", max_size=4),
    st.tuples(st.integers(0, 40), st.text("\0aé\ud800\udfff\U0001f600", max_size=3)).map(
        lambda parts: "a" * parts[0] + parts[1]
    ),
    st.text(max_size=20),
)
numbers = st.one_of(
    st.sampled_from([0, 1, False, True, 0.0, -0.0, 1.0, 0.5, -0.5, math.nan, -math.nan, *Level]),
    st.sampled_from(BORDERS),
    st.sampled_from(BORDERS).map(float),
    st.integers(-300, 300).map(lambda n: n / 2),
    st.integers(),
    st.floats(),
    st.sampled_from(BORDERS).map(Decimal),
    st.floats().map(Decimal),
    st.decimals(-3, 3, places=1),
    st.decimals(allow_nan=False),
)
times = st.one_of(
    st.dates(),
    st.datetimes(timezones=st.sampled_from([None, *ZONES])),
    st.sampled_from([NOON.date(), NOON.replace(tzinfo=None), *map(NOON.astimezone, ZONES)]),
    st.times(timezones=st.sampled_from([None, *ZONES])),
    st.timedeltas(),
    st.builds(
        with_nanoseconds,
        st.sampled_from([NOON, NOON.time(), NOON.timetz(), timedelta(), timedelta(0, 0, -1)]),
        st.sampled_from([0, 1, 255, 256, 999]),
    ),
)
scalars = st.one_of(
    st.none(),
    numbers,
    texts,
    texts.map(Name),
    texts.map(lambda text: text.encode(errors="surrogatepass")),
    times,
    st.uuids(),
)
keys = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map(tuple),
        st.lists(inner, max_size=3),
        st.builds(Point, inner, inner),
    ),
    max_leaves=4,
)
values = st.recursive(
    st.one_of(
        scalars,
        st.sampled_from([Decimal("1.50"), {1}, bytearray(b"x"), OrderedDict(a=1), 1j]),
        st.sampled_from([7, 8, 1020, 1024, 70_000]).map(lambda size: "v" * size),
    ),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map(tuple),
        st.lists(inner, max_size=3),
        st.dictionaries(texts | st.integers(), inner, max_size=3),
    ),
    max_leaves=4,
)


@st.composite
def pairs(draw, most=300):
    """Drawn from a few keys and values, so that long lists are cheap and keys repeat."""
    some_keys = draw(st.lists(keys, min_size=1, max_size=12))
    some_values = draw(st.lists(values, min_size=1, max_size=3))
    random = draw(st.randoms(use_true_random=True))
    return [
        (random.choice(some_keys), random.choice(some_values) if random.random() < 0.1 else n)
        for n in range(draw(st.sampled_from([0, 1, 5, most // 6, most])))
    ]
