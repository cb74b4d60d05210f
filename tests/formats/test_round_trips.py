"""What the readers yield comes out equal, and of types that do not depend on the split.

This file never imports pandas, so that its last test can run the first without it.
"""

import io
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import pairwise
from pathlib import Path
from random import Random
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kreduce.arrow.conform import conform
from kreduce.arrow.map_items import MapItems
from kreduce.arrow.misfit import MisfitError
from kreduce.arrow.pair_rows import PairRows
from kreduce.arrow.to_python import values_of
from kreduce.arrow.types import plain_layout, unify
from kreduce.formats.interface import PartOptions
from kreduce.formats.parquet import part as parquet_part
from kreduce.formats.parquet.part import ParquetPart, common_schema, rewrite, schema_of
from kreduce.model.reasons import TaskError
from tests.core.model import ZONES
from tests.formats import arrow_model as model
from tests.tasks.driver import Job

RANDOMS = st.integers().map(Random)
COPY = "def mapper(path, rows): yield None, rows"
SHUFFLE = """
def mapper(path, rows): yield {key}, rows
def reducer(key, values): return ((None, rows) for rows in values)
"""


@pytest.fixture(autouse=True)
def own_working_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def copied(folder, code, format, split_size, reducers):
    output = {"path": f"out-{split_size}", "format": "parquet"}
    input = {"format": format, "splitSize": split_size}
    job = Job(folder, code, input=input, output=output, reducers=reducers).run()
    parts = [pq.ParquetFile(part).read() for part in sorted(job.output.glob("part-*"))]
    return pa.concat_tables(parts)  # which insists on one schema


@pytest.mark.parametrize("format", ["rows", "batches"])
@settings(max_examples=50)
@given(model.scalar_types, model.types, model.types, RANDOMS, st.booleans())
def test_a_parquet_file_is_copied_exactly(tmp_path_factory, format, key, a, b, random, shuffles):
    columns = {
        name: model.array(kind, 9, random) for name, kind in {"k": key, "a": a, "b": b}.items()
    }
    table = pa.table({"id": range(9), **columns})
    (folder := tmp_path_factory.mktemp("copy") / "in").mkdir()
    try:
        pq.write_table(table, folder / "t.parquet", row_group_size=random.choice([2, 5]))
    except pa.ArrowNotImplementedError:  # views within structs
        assume(False)
    by = "rows['k']" if format == "rows" else "len(rows)"
    code = SHUFFLE.format(key=by) if shuffles else COPY
    whole, cut = (
        copied(folder.parent, code, format, 1 << 30, 1),
        copied(folder.parent, code, format, 999, 3),
    )
    assert whole.schema == cut.schema
    for copy in whole, cut:
        rows = sorted(model.meaning(copy.to_struct_array()), key=lambda row: row["id"])
        assert rows == model.meaning(table.to_struct_array())


@settings(max_examples=300)
@given(model.types, RANDOMS)
def test_rows_hold_what_pyarrow_would_give(kind, random):
    assume("[ns" not in str(kind))  # which it cuts or refuses
    array = model.array(kind, 5, random)
    assert repr(values_of(array)) == repr(array.to_pylist())


def outcome(function, *arguments):
    with suppress(MisfitError, TaskError):
        return function(*arguments)
    return "refused"


@settings(max_examples=300)
@given(model.types, RANDOMS)
def test_types_unify_alike_however_they_are_grouped(a, random):
    b, c = model.relative(a, random), model.relative(a, random)
    assert outcome(reduce, unify, [a, b, c]) == outcome(lambda: unify(a, unify(b, c)))


@settings(max_examples=300)
@given(model.types, RANDOMS)
def test_an_array_conforms_to_a_common_type_exactly_or_not_at_all(kind, random):
    array = model.array(kind, 4, random)
    assert model.meaning(conform(array, plain_layout(kind))) == model.meaning(array)
    with suppress(MisfitError):
        common = unify(kind, model.relative(kind, random))
        (result := conform(array, common)).validate(full=True)
        assert (result.type, model.meaning(result)) == (common, model.meaning(array))


FAMILIES = [
    [0, -7, 2**53 + 1, 2.5],
    [1, 2**63, -(10**40), Decimal("1.5"), Decimal("-0.125"), Decimal("1e30"), Decimal("1e-20")],
    [datetime(2024, 1, 1, tzinfo=zone) for zone in ZONES],
    [datetime.max, datetime.min.replace(tzinfo=UTC), date.max],
    ["a", b"a", True, time(1), timedelta(1)],
]


def maker(random, depth):
    """Makes the values of one column. They share a shape, so that they often have a type."""
    few = random.sample(random.choice(FAMILIES), random.choice([1, 2, 2]))
    if not depth:
        return lambda: random.choice([*few, None])
    first = maker(random, random.randrange(depth))
    scalar = maker(random, 0)
    second = random.choice([scalar, maker(random, 0)])
    shapes = [
        lambda size: [first() for _ in range(size)],
        lambda size: (scalar(), second(), scalar())[: size + 1],
        lambda size: (second(), first()),
        lambda size: dict([("a", first()), ("b", second())][size:]),
        lambda size: {number: first() for number in range(size)},
        lambda size: MapItems(("k", first()) for _ in range(size)),
    ]
    shapes = random.choice([[shape] for shape in shapes] + [shapes[:2], shapes[::5]])
    return lambda: random.choice(shapes)(random.randrange(3)) if random.random() < 0.9 else None


def is_kept(value, written):
    """But for what the docs allow: a missing field is null, and a tuple a list or a struct."""
    if isinstance(value, tuple) and isinstance(written, dict):
        value = {f"_{number}": item for number, item in enumerate(value, 1)}
    if isinstance(value, dict) and isinstance(written, list):
        value = list(value.items())
    if isinstance(value, dict):
        return all(is_kept(value.get(name), written[name]) for name in {*value, *written})
    if isinstance(value, list | tuple):
        return len(value) == len(written) and all(map(is_kept, value, written))
    return value == written and isinstance(value, bool) == isinstance(written, bool)


def as_part(values, workspace):
    with ParquetPart(
        file := io.BytesIO(), PartOptions(None, "", None, workspace, PairRows())
    ) as part:
        for value in values:
            part.write(part.prepare("k", value))
        part.finish()
    return file


def as_table(parts, workspace):
    """By the steps of the tasks and the commit."""
    files = [as_part(values, workspace) for values in parts]
    schema = common_schema(map(schema_of, files))
    for at, old in enumerate(files):
        if schema_of(old) != schema:
            files[at] = io.BytesIO()
            rewrite([old], files[at], schema, None, lambda: None)
    table = pa.concat_tables(pq.ParquetFile(file).read() for file in files)
    assert is_kept([value for values in parts for value in values], table["value"].to_pylist())
    return table


@settings(max_examples=300)
@given(RANDOMS)
def test_values_give_one_table_however_they_are_split(tmp_path_factory, random):
    make = maker(random, random.randrange(4))
    values = [make() for _ in range(4)]
    workspace = str(tmp_path_factory.getbasetemp())
    whole = outcome(as_table, [values], workspace)
    cuts = [0, *sorted(random.choices(range(len(values) + 1), k=3)), len(values)]
    assert outcome(as_table, [values[a:b] for a, b in pairwise(cuts)], workspace) == whole
    with patch.multiple(parquet_part, _ROWS=0, _ROW_GROUP=0):  # a row group for each row
        assert outcome(as_table, [values], workspace) == whole


def test_copies_are_exact_without_pandas_too():
    script = """
import sys, pytest

class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, NoPandas())
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""
    chosen = [__file__, "tests/formats/test_parquet_input.py", "-k", "copied_exactly or int96"]
    done = subprocess.run(
        [sys.executable, "-c", script, *chosen],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
