import csv
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from kreduce.model.reasons import Reason
from tests.jobs.tasks import Job, fails
from tests.outputs.jobs import by_duckdb, parts, read_table, write

ROW = {
    "n": 2**62,
    "x": 2.0,
    "price": Decimal("1.50"),
    "ok": True,
    "day": date(2025, 1, 31),
    "at": datetime(2025, 1, 31, 9, 30, tzinfo=UTC),
    "text": '=1, "b"',
    "tags": ["a", "b"],
    "none": None,
    "empty": "",
}
LINE = f'{2**62},2.0,1.50,true,2025-01-31,2025-01-31T09:30:00Z,"=1, ""b""","[""a"",""b""]",,""'


def as_text(rows):
    return [{name: "" if v is None else str(v) for name, v in row.items()} for row in rows]


def test_a_row_and_a_table_give_the_same_line():
    write([ROW], [pa.Table.from_pylist([ROW])], format="csv")
    assert [part.read_text() for part in parts()] == [f"{','.join(ROW)}\n{LINE}\n"] * 2


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_all_parts_have_the_same_header_for_every_reader(compression):
    tasks = [{"a": 1}, {"b": "x\ny", "a": 2}], [], [{"c": 1.5, "b": ""}]
    write(*tasks, format="csv", compression=compression)
    rows = [(1, None, None), (2, "x\ny", None), (None, "", 1.5)]
    rows = [dict(zip("abc", row, strict=True)) for row in rows]
    assert [list(pd.read_csv(part)) for part in parts()] == [["a", "b", "c"]] * 3
    options = "allow_quoted_nulls=false, union_by_name=false"
    assert by_duckdb(f"from read_csv('out/part-*', {options})") == rows
    assert read_table().to_pylist() == as_text(rows)


TRAPS = {
    "a total": [{"firm": f, "n": n} for f, n in [("Shell", 5), ("Eni", 7), ("Total", 12)]],
    "a sum": [{"n": n} for n in (101, 202, 303, 606)],
    "the header again": [{"a": "a", "b": "b"}, {"a": "1", "b": "2"}],
    "a header of numbers": [{"1": 5, "7": 6}],
    "units": [{"a": "kg", "b": "m"}, {"a": 1, "b": 2}, {"a": 3, "b": 4}],
    "one empty column": [{"a": None}, {"a": "x"}, {"a": ""}, {"a": "\xa0"}, {"a": None}],
    "empty rows": [{"a": None, "b": None}, {"a": 1, "b": 2}, {"a": " ", "b": None}],
    "other delimiters": [{"a": "x;y"}, {"a": "z;w"}],
    "lines like rows": [{"n": 1, "t": "x\n2,y"}],
    "odd names": [{" a": 1, "": 2, "b,\n": 3}],
}


@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize("rows", TRAPS.values(), ids=TRAPS)
def test_rows_that_look_like_something_else_read_back(tmp_path, rows, as_table):
    texts = [{k: v if v is None else str(v) for k, v in row.items()} for row in rows]
    write([pa.Table.from_pylist(texts)] if as_table else rows, format="csv")
    assert Job(tmp_path, "out", format="csv", output={"path": "x"}).values() == as_text(rows)
    assert read_table().to_pylist() == as_text(rows)
    frame = pd.read_csv(parts()[0], dtype=str, keep_default_na=False)
    assert frame.values.tolist() == [list(row.values()) for row in as_text(rows)]
    assert len(by_duckdb("from read_csv('out/*.csv', header=true)")) == len(rows)


def test_random_cells_read_back(tmp_path):
    cells = [
        "",
        " ",
        None,
        "a",
        "b",
        "Total",
        "1",
        "2",
        "3",
        "a,b",
        '"',
        "\n",
        "\r",
        "#",
        "sep=;",
        "|",
    ]
    chance = random.Random(0)
    for seed in range(20):
        names = chance.sample([cell for cell in cells if cell is not None], chance.randint(1, 3))
        names += ["n"] * (not "".join(names).strip())
        rows = [{name: chance.choice(cells) for name in names} for _ in range(chance.randint(0, 5))]
        write(rows or [pa.table({name: [] for name in names})], format="csv", path=f"o{seed}")
        assert Job(tmp_path, f"o{seed}", format="csv").values() == as_text(rows)
        with parts(f"o{seed}")[0].open(newline="") as file:
            assert list(csv.DictReader(file)) == as_text(rows)


def test_quoted_parts_of_another_program_are_still_judged(tmp_path):
    (tmp_path / "part-00000.csv").write_text('"1","5"\n"2","7"\n')
    with fails(Reason.BAD_INPUT, "--header"):
        Job(tmp_path, "part-00000.csv", format="csv").values()


def test_a_schema_gives_the_columns_and_a_bad_record_adds_none():
    write([], [{"b": 1}], format="csv", arguments="schema=pa.schema({'a': 'int8', 'b': 'int8'})")
    assert [part.read_text() for part in parts()] == ["a,b\n", "a,b\n,1\n"]
    tasks = [{"a": 1}], [{"z": 1}, {"a": "\ud83d"}]
    write(*tasks, format="csv", path="skips", fields={"maxBadRecords": 1})
    assert [part.read_text() for part in parts("skips")] == ["a\n1\n", "a\n"]
