"""Random keys, layouts, memory limits and mixes of steps give what DuckDB computes."""

import random
import tempfile
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.tables.jobs import run

NAN = float("nan")
ROWS, SMALL = "'rows'", {"splitSize": "4Ki"}
TEXTS = ["", "a", "a\0", "ab", "b", "é", "語", "long " * 9, "long " * 9 + "er"]
START = datetime(1969, 12, 31, 23, 59, 58)
# Values, and the types that hold them all. Any two columns of one family can be compared.
FAMILIES = [
    ([*range(-60, 60)], [pa.int8(), pa.int32(), pa.int64(), pa.decimal128(9, 2)]),
    ([0, 1, 255, 2**31, 2**32 - 1], [pa.uint32(), pa.uint64(), pa.int64()]),
    ([-(2**63), -(2**62), 2**53, 2**53 + 1, 2**63 - 1], [pa.int64(), pa.decimal128(25, 3)]),
    ([-1.5, 0.0, 0.25, 1.0, 2.0**100, float("inf"), NAN], [pa.float32(), pa.float64()]),
    (
        [Decimal(n) / 10 for n in range(-30, 30)],
        [pa.decimal128(5, 1), pa.decimal128(20, 4), pa.decimal128(38, 10)],
    ),
    (
        TEXTS + [f"word {n}" for n in range(50)],
        [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())],
    ),
    ([text.encode() for text in TEXTS], [pa.binary(), pa.large_binary(), pa.binary_view()]),
    (
        [START + timedelta(milliseconds=250 * n) for n in range(40)],
        [pa.timestamp("ms"), pa.timestamp("us"), pa.timestamp("ns")],
    ),
    ([date(1, 1, 1), date(1969, 12, 31), date(2025, 1, 1)], [pa.date32()]),
    ([False, True], [pa.bool_()]),
]
# Those that need no shuffle, if the files lie in order.
ORDERED = [
    (sorted(values), [kind for kind in kinds if not pa.types.is_decimal(kind)])
    for values, kinds in FAMILIES
    if pa.types.is_integer(kinds[0]) or pa.types.is_temporal(kinds[0])
]

# Each gives, for every key: the sum of `n` in a, and the number of rows in b.
PARTS = {
    "as it is": "{source}",
    "table mapper": "TableStep(lambda t: [t[:1], t[1:]], source={source}, batch_rows=70)",
    "step": "Step(lambda _, row: [(None, row)], source={source})",
    "shuffled": "TableStep(source={source}, by=BY[:1])",
    "sorted": "TableStep(source={source}, by=BY, total_order=True)",
}
TOTALS = """
import duckdb
def totals(a, b):
    keys = ", ".join(BY)
    both = f"select {keys}, n, 0 as m from a union all select {keys}, 0, 1 from b"
    sums = "sum(n)::bigint as n, sum(m)::bigint as m"
    return duckdb.sql(f"select {keys}, {sums} from ({both}) group by all")
"""
ENDS = {
    "tables": TOTALS + "last = TableStep(reducer=totals, source=[a, b], by=BY)",
    # Each part of a key of a must meet all of its rows of b, so no part counts fewer than another.
    "divisible": TOTALS
    + """
parts = TableStep(reducer=totals, source=[a, b], by=BY, divisible=a)
def whole(t):
    sums = t.group_by(BY).aggregate([("n", "sum"), ("m", "min")])
    return sums.rename_columns([*BY, "n", "m"])
last = TableStep(reducer=whole, source=parts, by=BY)""",
    "combined": """
NAMES = [*BY, "n", "m"]
def add(*tables):
    groups = pa.concat_tables(tables, promote_options="permissive").group_by(BY)
    return groups.aggregate([("n", "sum"), ("m", "sum")]).rename_columns(NAMES)
def own(n, m):
    return lambda t: pa.table([*t.select(BY), pc.multiply(t["n"], n), pa.repeat(m, len(t))], NAMES)
last = TableStep([own(1, 0), own(0, 1)], add, combiner=add, source=[a, b], by=BY)""",
    "pairs": """
def totals(key, a, b): yield None, dict(zip(BY, key), n=sum(a), m=len(list(b)))
last = Step(lambda _, row: [(tuple(row[k] for k in BY), row["n"])], totals, source=[a, b])""",
}


@st.composite
def inputs(draw):
    """The files of the inputs a and b, the key columns, each input whole, and those in order."""
    families = draw(st.lists(st.sampled_from(FAMILIES), min_size=1, max_size=2))
    chance, by = random.Random(draw(st.integers(0, 99))), [f"k{n}" for n in range(len(families))]
    in_order = draw(st.sampled_from(["", "", "a", "ab", "ab"]))
    families[0] = draw(st.sampled_from(ORDERED)) if in_order else families[0]
    files, whole = {}, {}
    for name in "ab":
        tables, count = [], draw(st.integers(1, 3))
        for number in range(count):
            rows, nulls = (
                draw(st.sampled_from([0, 1, 40, 1500])),
                draw(st.sampled_from([0, 0.1, 1])),
            )
            columns = {
                key: [
                    None if chance.random() < nulls else chance.choice(values) for _ in range(rows)
                ]
                for key, (values, _) in zip(by, families, strict=True)
            }
            if name in in_order:  # neighbouring files share a key
                values = families[0][0]
                own = values[
                    len(values) * number // count : len(values) * (number + 1) // count + 1
                ]
                columns["k0"] = sorted(chance.choices(own, k=rows))
            columns["n"] = [chance.randrange(1000) for _ in range(rows)]
            kinds = [draw(st.sampled_from(kinds)) for _, kinds in families]
            schema = pa.schema([*zip(by, kinds, strict=True), ("n", pa.int64())])
            files[f"{name}/{number}.parquet"] = pa.table(columns, schema)
            plain = [*(kinds[0] for _, kinds in families), pa.int64()]
            tables.append(pa.table(columns, pa.schema(zip(columns, plain, strict=True))))
        whole[name] = pa.concat_tables(tables)
    return files, by, whole, in_order


def rows_of(table):
    return [tuple("NaN" if v != v else v for v in row.values()) for row in table.to_pylist()]


MEMORY = st.sampled_from([1 << 30, 4 << 20, 600 << 10])


@settings(max_examples=120)
@given(
    inputs(),
    st.tuples(*[st.sampled_from(list(PARTS))] * 2),
    st.sampled_from(list(ENDS)),
    MEMORY,
    st.integers(1, 5),
)
def test_a_join_with_totals_agrees(drawn, parts, end, memory, reducers):
    files, by, whole, in_order = drawn
    code = f"BY = {by}\n"
    end = "tables" if in_order and end == "pairs" else end
    for name, drawn_part in zip("ab", parts, strict=True):
        part = "as it is" if name in in_order else drawn_part
        assume(len(whole[name]) or part != "step")  # where there is no pair, no columns are known
        code += f"{name} = {PARTS[part].format(source=f'Input({name!r}, format={ROWS})')}\n"
    code += ENDS[end] + "\noutputs = [Output(last, format='parquet')]"
    with tempfile.TemporaryDirectory() as folder:
        found = run(Path(folder), code, files, SMALL, memory=memory, reducers=reducers)
    keys, a, b = ", ".join(by), whole["a"], whole["b"]  # noqa: F841
    both = f"select {keys}, n, 0 as m from a union all select {keys}, 0, 1 from b"
    expected = duckdb.sql(f"select {keys}, sum(n), sum(m) from ({both}) group by all")
    assert Counter(rows_of(found)) == Counter(rows_of(expected.to_arrow_table()))


@settings(max_examples=60)
@given(inputs(), st.sampled_from([1 << 30, 100 << 10]), st.integers(1, 5))
def test_a_sort_agrees_and_keeps_the_order_of_equal_keys(drawn, memory, reducers):
    files, by, whole, _ = drawn
    code = (
        f"outputs = [Output(TableStep(source=[Input('a'), Input('b')], by={by}, total_order=True))]"
    )
    with tempfile.TemporaryDirectory() as folder:
        found = run(Path(folder), code, files, SMALL, memory=memory, reducers=reducers)
    rows = pa.concat_tables(whole.values())
    rows = rows.append_column("place", pa.arange(0, len(rows)))
    expected = duckdb.sql(f"select * exclude (place) from rows order by {', '.join(by)}, place")
    assert rows_of(found) == rows_of(expected.to_arrow_table())
