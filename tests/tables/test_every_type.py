"""Every type that pyarrow, pandas, Polars and DuckDB make comes out equal, or is refused by name.

A case is the code of a column `x`, its value in JSON, and the ways that must refuse it.
"""

import json
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from kreduce.model.reasons import TaskError
from tests.tables.jobs import job_on, table_in

NAMES = {"UTC": UTC, "date": date, "datetime": datetime, "time": time, "timedelta": timedelta}
NAMES |= {"D": Decimal, "UUID": UUID, "np": np, "pd": pd, "pl": pl, "pa": pa, "pc": pc}
NAMES |= {"duckdb": duckdb, "NOON": datetime(2025, 1, 31, 12)}
ALL, KEY, JSON = "parquet key jsonl text", "key", "jsonl text"
ID = "00000000-0000-0000-0000-000000000007"
NOON, TOKYO = "2025-01-31T12:00:00", "2025-01-31T21:00:00+09:00"

ARROW = [
    *((f"[7], '{kind}{bits}'", 7, "") for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *((f"[1.5], 'float{bits}'", 1.5, "") for bits in (16, 32, 64)),
    *((f"[D('1.5')], pa.decimal{bits}(5, 1)", 1.5, "") for bits in (32, 64, 128, 256)),
    *((f"['é'], pa.{kind}()", "é", "") for kind in ("string", "large_string", "string_view")),
    *(
        (f"[b'a'], pa.{kind}", "YQ==", "")
        for kind in ("binary()", "binary(1)", "large_binary()", "binary_view()")
    ),
    *((f"[date(2025, 1, 31)], 'date{bits}'", "2025-01-31", "") for bits in (32, 64)),
    *(
        (f"[time(9)], 'time{kind}'", "09:00:00", "")
        for kind in ("32[s]", "32[ms]", "64[us]", "64[ns]")
    ),
    *((f"[NOON], 'timestamp[{unit}]'", NOON, "") for unit in ("s", "ms", "us", "ns")),
    *((f"[timedelta(1)], 'duration[{unit}]'", "P1D", "") for unit in ("s", "ms", "us", "ns")),
    *(
        (f"[[1, None]], pa.{kind}(pa.int8())", [1, None], KEY)
        for kind in ("list_", "large_list", "list_view", "large_list_view")
    ),
    ("[True]", True, ""),
    ("[None]", None, ""),
    ("[float('-inf')]", float("-inf"), "jsonl"),
    ("[NOON], pa.timestamp('us', 'Asia/Tokyo')", TOKYO, ""),
    ("[[1, 2]], pa.list_(pa.int8(), 2)", [1, 2], KEY),
    ("[{'a': [1]}]", {"a": [1]}, KEY),
    ("[{'a': 1}], pa.map_(pa.string(), pa.int8())", [["a", 1]], KEY),
    ("['a'], pa.dictionary(pa.int8(), pa.string())", "a", ""),
    ("['a'], pa.run_end_encoded(pa.int32(), pa.string())", "a", ""),
    ("[(1, 0, 0)], pa.month_day_nano_interval()", None, ALL),
    ("[UUID(int=7).bytes], pa.uuid()", ID, ""),
    ("['[1]'], pa.json_()", "[1]", ""),
    ("[1], pa.bool8()", True, ""),
    ("[[1, 2]], pa.fixed_shape_tensor(pa.int8(), [2, 1])", [[1], [2]], KEY),
    ("[b'a'], pa.opaque(pa.binary(), 'secret', 'someone')", None, JSON),
    ("pa.UnionArray.from_sparse(pa.array([0], 'int8'), [pa.array([7])])", 7, "parquet key"),
]
PANDAS = [
    *((f"[7], dtype='{kind}'", 7, "") for kind in ("int8", "UInt64", "int32[pyarrow]")),
    *((f"['a'], dtype='{kind}'", "a", "") for kind in ("str", "category")),
    ("[1.5], dtype='Float32'", 1.5, ""),
    ("[True], dtype='boolean'", True, ""),
    ("[pd.Timestamp(1)]", "1970-01-01T00:00:00.000000001", ""),
    ("[pd.Timestamp(NOON, tz='UTC').tz_convert('Asia/Tokyo')]", TOKYO, ""),
    ("[pd.Timedelta(days=1)]", "P1D", ""),
    ("[pd.Period('2025-01')]", "2025-01", ""),
    ("[pd.Interval(0, 1)]", {"left": 0, "right": 1}, KEY),
    ("pd.cut([1], [0, 2])", {"left": 0, "right": 2}, KEY),
    ("pd.Categorical(['a'], ['b', 'a'], ordered=True)", "a", ""),
    ("pd.Categorical([1], [2, 1], ordered=True)", None, ALL),
    ("[1j]", None, ALL),
    ("pd.arrays.SparseArray([1])", None, ALL),
    ("[object()]", None, ALL),
]
POLARS = [
    *((f"[7], dtype=pl.{kind}", 7, "") for kind in ("Int8", "UInt64", "Int128", "UInt128")),
    *((f"[1.5], dtype=pl.Float{bits}", 1.5, "") for bits in (16, 32, 64)),
    *(
        (f"['a'], dtype=pl.{kind}", "a", "")
        for kind in ("String", "Categorical", "Enum(['b', 'a'])")
    ),
    ("[2**127 - 1], dtype=pl.Int128", None, ALL),
    ("[[7]], dtype=pl.List(pl.Int128)", None, ALL),
    ("[{7}], dtype=pl.Object", None, ALL),
    ("[D('1.5')]", 1.5, ""),
    ("[b'a']", "YQ==", ""),
    ("[None]", None, ""),
    ("[time(9)]", "09:00:00", ""),
    ("[NOON]", NOON, ""),
    ("[timedelta(1)]", "P1D", ""),
    ("[['a']], dtype=pl.List(pl.Categorical)", ["a"], KEY),
    ("[[1, 2]], dtype=pl.Array(pl.Int8, 2)", [1, 2], KEY),
    ("[{'a': 'b'}]", {"a": "b"}, KEY),
]
DUCKDB = [
    *((f"7::{kind}", 7, "") for kind in ("tinyint", "ubigint", "hugeint", "uhugeint")),
    *((f"'{NOON}'::timestamp{unit}", NOON, "") for unit in ("", "_s", "_ms", "_ns")),
    *(
        (value, None, ALL)
        for value in ("'12:00:00+02'::timetz", "['101'::bit]", "1::bignum", "1::variant")
    ),
    (f"'{2**128 - 1}'::uhugeint", None, ALL),
    (f"['{2**127 - 1}'::hugeint]", None, ALL),
    ("interval 1 month", None, ALL),
    ("interval 1 day + interval 1 second", "P1DT1S", ""),
    ("1.5", 1.5, ""),
    ("'a'::blob", "YQ==", ""),
    ("'a'::enum('b', 'a')", "a", ""),
    (f"'{ID}'::uuid", ID, ""),
    ("'[1]'::json", "[1]", ""),
    ("'09:00'::time", "09:00:00", ""),
    ("'infinity'::date", None, JSON),
    ("'POINT(0 0)'::geometry", "AQEAAAAAAAAAAAAAAAAAAAAAAAAA", ""),
    ("[1, 2]::int[2]", [1, 2], KEY),
    ("map {1: 'a'}", [[1, "a"]], KEY),
    ("{'a': [1]}", {"a": [1]}, KEY),
    ("union_value(a := 7)", 7, "parquet key"),
]
MAKERS = {
    "pa.table({{'x': pa.array({})}})": ARROW,
    "pd.DataFrame({{'x': pd.Series({})}})": PANDAS,
    "pl.DataFrame({{'x': pl.Series({})}})": POLARS,
    'duckdb.sql("select {} as x")': DUCKDB,
}
CASES = [(maker.format(code), *rest) for maker, cases in MAKERS.items() for code, *rest in cases]
JOB = """
from tests.tables.test_every_type import NAMES
made = TableStep(lambda _: eval({code!r}, dict(NAMES)), source=Input("a"))
same = lambda table: table
outputs = [{outputs}]
"""
WAYS = {
    "parquet": "Output(made, 'copy'), Output(TableStep(same, same, by=[], source=made), 'shuffle')",
    "key": "Output(TableStep(by='x', source=made, reducers=2), 'key')",
    "jsonl": "Output(made, format='jsonl')",
    "text": "Output(made, format='text')",
}


def read_back(made, folder):
    """The column as its maker reads it from the parts, and as it made it."""
    parts = sorted(map(str, folder.glob("part-*")))
    if isinstance(made, pa.Table):
        return table_in(folder)["x"].to_pylist(), made["x"].to_pylist()
    if isinstance(made, pd.DataFrame):
        both = pd.read_parquet(folder)["x"], made["x"]
        is_ordered = made["x"].dtype == pd.CategoricalDtype(["b", "a"], ordered=True)
        return [(x.tolist(), is_ordered and x.dtype) for x in both]
    if isinstance(made, pl.DataFrame):
        both = pl.read_parquet(parts)["x"], made["x"]
        return [(x.to_list(), made["x"].dtype == pl.Enum and x.dtype) for x in both]
    if made.types == [
        "INTERVAL"
    ]:  # Parquet has a duration only in Arrow's note, which DuckDB ignores
        return table_in(folder)["x"].to_pylist(), list(made.fetchall()[0])
    return [rows.select("x::varchar").fetchall() for rows in (duckdb.read_parquet(parts), made)]


@pytest.mark.parametrize(("code", "in_json", "refusing"), CASES, ids=[case[0] for case in CASES])
def test_a_value_comes_out_equal_or_is_refused_by_name(tmp_path, code, in_json, refusing):
    for way, outputs in WAYS.items():
        job = job_on(tmp_path / way, JOB.format(code=code, outputs=outputs), {"a/0.csv": "n\nx\n"})
        if way in refusing:
            with pytest.raises(TaskError) as caught:
                job.run()
            assert "'x'" in caught.value.message
            continue
        output = job.run().output
        if way == "jsonl":
            assert json.loads((output / "part-00000.jsonl").read_text()) == {"x": in_json}
        elif way == "text":
            text = (output / "part-00000").read_text().removesuffix("\n")
            is_bare = isinstance(in_json, str) and not text.startswith('"')
            assert (text if is_bare else json.loads(text or "null")) == in_json
        else:
            for name in re.findall(r"'(\w+)'\)", outputs):
                found, made = read_back(eval(code, dict(NAMES)), output / name)
                assert found == made
