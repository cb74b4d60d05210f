"""Random Arrow types and arrays, and what their values mean, worked out by pyarrow alone."""

import struct
from decimal import Decimal

import pyarrow as pa
from hypothesis import strategies as st

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
INTEGERS = [pa.type_for_alias(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)]
FAMILIES = [
    [
        *INTEGERS,
        *(pa.float16(), pa.float32(), pa.float64()),
        *(pa.decimal32(5, 2), pa.decimal128(38, 0), pa.decimal128(38, 30), pa.decimal256(60, 9)),
    ],
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())],
    [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(3)],
    [pa.timestamp(unit) for unit in NANOSECONDS],
    [
        pa.timestamp(unit, zone)
        for unit in NANOSECONDS
        for zone in ("UTC", "Europe/Paris", "-09:30")
    ],
    [pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")],
    [pa.duration(unit) for unit in NANOSECONDS],
    [pa.date32(), pa.date64()],
    [pa.bool_(), pa.null(), pa.uuid(), pa.json_()],
]
scalar_types = st.sampled_from(FAMILIES).flatmap(st.sampled_from)


def _structs(inner):
    return st.dictionaries(st.sampled_from(["a", "b", "é.c"]), inner, min_size=1).map(pa.struct)


def _nested(inner):
    keys = st.sampled_from([pa.string(), pa.int32(), pa.date32(), pa.timestamp("ns")])
    return st.one_of(
        *map(inner.map, [pa.list_, pa.large_list, pa.list_view, lambda item: pa.list_(item, 2)]),
        _structs(inner),
        st.builds(pa.map_, keys, inner),
    )


types = st.recursive(scalar_types, _nested, max_leaves=4)


def relative(kind, random):
    """Another type that might hold the same values."""
    if isinstance(kind, pa.StructType):
        fields = random.sample(list(kind), random.randint(1, len(kind)))
        return pa.struct([(field.name, relative(field.type, random)) for field in fields])
    if isinstance(kind, pa.MapType):
        return pa.map_(kind.key_type, relative(kind.item_type, random))
    if kind.num_fields:
        layout = random.choice([pa.list_, pa.large_list, pa.list_view])
        return layout(relative(kind.value_type, random))
    return random.choice([pa.null(), *next((f for f in FAMILIES if kind in f), [])])


def array(kind, length, random, nulls=0.2):
    """Sliced, as arrays often are, and with values under the nulls of structs."""
    return _array(kind, length + 1, random, nulls)[1:]


def _array(kind, length, random, nulls):
    missing = [random.random() < nulls for _ in range(length)]
    mask = pa.array(missing, pa.bool_())
    if isinstance(kind, pa.StructType):
        children = [array(field.type, length, random) for field in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
    if isinstance(kind, pa.FixedSizeListType):
        items = array(kind.value_type, length * kind.list_size, random)
        return pa.FixedSizeListArray.from_arrays(items, type=kind, mask=mask)
    if kind.num_fields:
        return _lists(kind, [0 if gone else random.randrange(3) for gone in missing], mask, random)
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(_array(kind.storage_type, length, random, nulls))
    if pa.types.is_float16(kind):
        return _array(pa.float32(), length, random, nulls).cast(kind)
    return pa.array([None if gone else _scalar(kind, random) for gone in missing], kind)


def _lists(kind, sizes, mask, random):
    offsets = [sum(sizes[:at]) for at in range(len(sizes) + 1)]
    if isinstance(kind, pa.MapType):
        keys = array(kind.key_type, offsets[-1], random, nulls=0)
        items = array(kind.item_type, offsets[-1], random)
        return pa.MapArray.from_arrays(offsets, keys, items, kind, mask=mask)
    items = array(kind.value_type, offsets[-1], random)
    if isinstance(kind, pa.ListViewType):
        starts, sizes = pa.array(offsets[:-1], pa.int32()), pa.array(sizes, pa.int32())
        return pa.ListViewArray.from_arrays(starts, sizes, items, kind, mask=mask)
    lists = pa.ListArray if isinstance(kind, pa.ListType) else pa.LargeListArray
    return lists.from_arrays(offsets, items, kind, mask=mask)


def _scalar(kind, random):
    def between(low, high):
        return random.choice([low, high, max(low, 0), 1, random.randint(low, high)])

    check = pa.types
    if check.is_integer(kind):
        low = -(2 ** (kind.bit_width - 1)) if check.is_signed_integer(kind) else 0
        return between(low, low + 2**kind.bit_width - 1)
    if check.is_floating(kind):
        bits = struct.unpack("d", random.randbytes(8))[0] if kind == pa.float64() else 0.1
        return random.choice([bits, 1.0, -0.0, float("nan"), float("inf"), random.random()])
    if check.is_decimal(kind):
        return Decimal(f"{between(1 - 10**kind.precision, 10**kind.precision - 1)}e-{kind.scale}")
    if check.is_date(kind):
        return between(-719162, 2932896) * (86_400_000 if kind == pa.date64() else 1)
    if check.is_time(kind):
        return between(0, 86_400 * 10**9 // NANOSECONDS[kind.unit] - 1)
    if check.is_temporal(kind):
        low, high = (-(2**63), 2**63 - 1) if kind.unit == "ns" else (-6 * 10**19, 25 * 10**19)
        return between(low // NANOSECONDS[kind.unit], high // NANOSECONDS[kind.unit])
    if kind in FAMILIES[1]:
        return random.choice(["", "1", "é\0\U0001f600", "longer than a view holds"])
    if check.is_fixed_size_binary(kind):
        return random.randbytes(kind.byte_width)
    if kind in FAMILIES[2]:
        return random.randbytes(random.choice([0, 1, 20]))
    return random.random() < 0.5 if check.is_boolean(kind) else None


def meaning(values):
    """Equal for equal values, whatever their width, unit or layout."""
    return list(map(_meaning, values))


def _meaning(scalar):
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if isinstance(kind, pa.StructType):
        fields = {name: _meaning(value) for name, value in scalar.items()}
        return {name: value for name, value in fields.items() if value is not None}
    if kind.num_fields:
        return "map" if isinstance(kind, pa.MapType) else "list", meaning(scalar.values)
    if hasattr(kind, "unit"):
        family = str(kind)[:5].rstrip("36")
        return family, bool(getattr(kind, "tz", None)), scalar.value * NANOSECONDS[kind.unit]
    value = scalar.as_py()
    return "NaN" if value != value else (isinstance(value, bool), value)
