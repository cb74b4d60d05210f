"""Files become tables with one set of columns, by the rules that hold for rows."""

import json
import os
import tempfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kreduce.model.reasons import Reason
from tests.jobs.tasks import fails
from tests.tables.jobs import job_on, run, table_in

AS_TABLES = "outputs = [Output(TableStep(source=Input('a', {})))]"
AS_ROWS = """
step = Step(lambda _, row: [(None, row)], source=Input('a', format='rows', {}))
outputs = [Output(step, format='parquet')]"""
either_step = pytest.mark.parametrize("code", [AS_TABLES, AS_ROWS], ids=["tables", "rows"])


def test_each_table_has_the_columns_of_all_files_in_a_layout_that_pyarrow_can_take(tmp_path):
    files = {
        "a/0.parquet": {"n": pa.array([1], pa.int8()), "text": pa.array(["x"], pa.string_view())},
        "a/1.parquet": {"text": pa.array(["y"]).dictionary_encode(), "late": [0.5]},
        "a/2.parquet": {"n": [2**40], "text": pa.array([None], pa.float64())},
        "a/3.parquet": {"n": pa.array([], pa.string())},
        "a/4.jsonl": '{"n": 3}\n',
    }
    code = """
def look(t): return t.take([0]).append_column("types", [[str(t.schema.types)]])
outputs = [Output(TableStep(look, source=Input("a")))]"""
    found = run(tmp_path, code, files).to_pydict()
    assert len(set(found.pop("types"))) == 1
    assert found == {
        "n": [1, None, 2**40, 3],
        "text": ["x", "y", None, None],
        "late": [None, 0.5, None, None],
    }


def test_files_whose_types_clash_are_refused_and_the_advice_works(tmp_path):
    files = {"a/0.parquet": {"n": [1], "k": [1]}, "a/1.csv": "n,k\n2,x\n"}
    with fails(Reason.BAD_INPUT, "a/1.csv: ", "`schema`", "`columns`"):
        run(tmp_path, AS_TABLES.format(""), files)
    options = "columns=['n'], schema=pa.schema({'n': pa.int64()})"
    assert run(tmp_path, AS_TABLES.format(options), files).to_pydict() == {"n": [1, 2]}


@pytest.mark.parametrize("line", [1, 2, 7, 9])
def test_a_clash_of_types_in_json_names_its_line(tmp_path, line):
    rows = [{"n": "x" if number == line else 1} for number in range(1, 10)]
    text = "".join(json.dumps(row) + "\n" for row in rows)
    files = {"a/0.jsonl": '{"n": 1}\n', "a/1.jsonl": text, "a/2.jsonl": '{"n": true}\n'}
    with fails(Reason.BAD_INPUT, "int64 and string") as caught:
        run(tmp_path, AS_TABLES.format(""), files)
    assert caught.value.place == f"a/1.jsonl, line {line}"


@pytest.mark.parametrize(
    "use", ["t.join(t.select(['n']), 'n')", "t.set_column(1, 'x', pc.utf8_upper(t['x']))"]
)
def test_job_code_that_fails_on_a_column_of_nulls_gets_advice_that_works(tmp_path, use):
    code = f"outputs = [Output(TableStep(lambda t: {use}, source=Input('a', OPTIONS)))]"
    files = {"a/0.jsonl": '{"n": 1, "x": null}\n'}
    with fails(Reason.JOB_ERROR, "no values", "`schema`"):
        run(tmp_path, code.replace("OPTIONS", ""), files)
    found = run(tmp_path, code.replace("OPTIONS", "schema=pa.schema(dict(x='string'))"), files)
    assert found.to_pylist() == [{"n": 1, "x": None}]


@either_step
@pytest.mark.parametrize("name", ["0.csv", "0.jsonl"])
def test_a_schema_types_cells_and_a_cell_that_does_not_fit_is_a_bad_record(tmp_path, code, name):
    rows = [("1", "2025-01-31", "0.10"), ("2", "", "1.005"), ("", "2025-02-01", "7")]
    text = "".join(json.dumps(dict(zip("ndp", row, strict=True))) + "\n" for row in rows)
    if name == "0.csv":
        text = "".join(",".join(row) + "\n" for row in ["ndp", *rows])
    code = code.format("schema=pa.schema(dict(n='int8', d='date32', p=pa.decimal128(5, 2)))")
    with fails(Reason.BAD_INPUT, "`schema`") as caught:
        run(tmp_path, code, {f"a/{name}": text})
    assert caught.value.place == f"a/{name}, line {3 if name == '0.csv' else 2}"
    job = job_on(tmp_path, code, {f"a/{name}": text}, maxBadRecords=1).run()
    assert table_in(job.output).to_pydict() == {
        "n": [1, None],
        "d": [date(2025, 1, 31), date(2025, 2, 1)],
        "p": [Decimal("0.1"), 7],
    }
    assert "1.005" in (job.output / "_skipped.jsonl").read_text()


@either_step
def test_where_skips_folders_and_row_groups_and_may_use_other_columns(tmp_path, code):
    table = {"n": range(5000), "text": [f"row {n}" for n in range(5000)]}
    files = {"a/year=1/0.parquet": table, "a/year=2/0.parquet": "not even Parquet"}
    where = "(pc.field('year') == 1) & (pc.field('n') >= 4998)"
    job = job_on(tmp_path, code.format(f"columns=['text'], where={where}"), files)
    job.after = lambda stage: stage == "plan" and spoil_first_group(tmp_path / "a/year=1/0.parquet")
    assert table_in(job.run().output).to_pydict() == {"text": ["row 4998", "row 4999"]}


def spoil_first_group(path):
    times = path.stat()
    with path.open("r+b") as file:
        file.write(b"PAR1" + b"\xff" * 2000)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def test_where_keeps_the_order_of_rows_and_the_nans_that_statistics_leave_out(tmp_path):
    files = {"a/0.parquet": {"x": [1.0, float("nan")] * 50_000, "n": range(100_000)}}
    found = run(tmp_path, AS_TABLES.format("where=pc.field('x') != 1"), files)
    assert found["n"].to_pylist() == list(range(1, 100_000, 2))


@pytest.mark.parametrize("least", [3, 90])
def test_where_drops_rows_for_which_it_is_null_whether_few_or_many_stay(tmp_path, least):
    rows = [{"n": n if n % 50 else None, "more": [{"text": str(n)}]} for n in range(100)]
    files = {"a/0.parquet": pa.Table.from_pylist(rows)}
    found = run(tmp_path, AS_TABLES.format(f"where=pc.field('n') >= {least}"), files)
    assert found.to_pylist() == [row for row in rows[least:] if row["n"]]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("columns=['m']", "no file has the column 'm': it has n"),
        ("where=pc.field('m') == 1", "it has n"),
        ("where=pc.field('n') == 1", "strings until `schema`"),
        ("where='n = 1'", "pc.field"),
        ("format='lines', columns=['n']", "format='rows'"),
    ],
)
def test_wrong_options_are_refused_in_the_plan(tmp_path, options, text):
    job = job_on(tmp_path, AS_TABLES.format(options), {"a/0.csv": "n\n1\n"})
    with fails(Reason.INVALID_JOB, text):
        job.run()
    assert not job.results["plan"]


def outcome(code, name, text):
    """The rows without their nulls, and the places of those that were skipped."""
    with tempfile.TemporaryDirectory() as folder:
        files, options = {f"a/{name}": text}, {"splitSize": 900}
        job = job_on(Path(folder), code.format(""), files, options, maxBadRecords=1000).run()
        rows = [
            {k: v for k, v in r.items() if v is not None} for r in table_in(job.output).to_pylist()
        ]
        skipped = job.output / "_skipped.jsonl"
        lines = skipped.read_text().split("\n")[:-1] if skipped.exists() else []
        return rows, [next(iter(json.loads(line).values())) for line in lines]


def among_plain_lines(plain, odd):
    return st.lists(st.just(plain * 25) | st.sampled_from(odd), max_size=8).map(
        lambda lines: plain * 25 + "".join(lines)
    )


ODD_CSV = ['"a\nb",2\n', '"say ""x""",\n', "\n", " , \n", "1\n", "1,2,3\n", 'a"b,c\n', "é,NA\r\n"]
ODD_JSON = [
    *('{"n": 1} {"n": 2}\n', '{"n":\n1}\n', "\n", "[1]\n", '{"n": 1,}\n', '{"n": 1, "n": 2}\n'),
    *('{"s": "2025-01-01"}\n', '{"s": "\\ud83d"}\n', '{"s": "a\tb"}\n', '{"n": null}\n', "{}\n"),
    *('{"n": 9007199254740993}\n', '{"x": Infinity}\n', '{"x": 1}\n', '{"new": [true]}\n'),
    *('{"o": {"a": 1, "b": "new"}}\n', '{"n": 01}\n', '{"x": Inf}\n', '{"x": -0.0}\r\n'),
    '{"deep": ' + "[" * 100_000 + "]" * 100_000 + "}\n",
]


@settings(max_examples=40)
@given(among_plain_lines("x,1\n", ODD_CSV))
def test_csv_as_tables_equals_csv_as_rows(text):
    assert outcome(AS_TABLES, "0.csv", "k,n\n" + text) == outcome(AS_ROWS, "0.csv", "k,n\n" + text)


@settings(max_examples=80)
@given(among_plain_lines('{"n": 1, "x": 0.5, "s": "t", "o": {"a": 1}}\n', ODD_JSON))
def test_json_as_tables_equals_json_as_rows(text):
    assert outcome(AS_TABLES, "0.jsonl", text) == outcome(AS_ROWS, "0.jsonl", text)


@pytest.mark.parametrize("beside", [pa.int64(), pa.timestamp("ms", "Asia/Tokyo")])
def test_views_come_as_strings_and_the_other_columns_keep_their_types(tmp_path, beside):
    texts = pa.array(["ARROW:schema", None], pa.string_view())
    table = pa.table({"text": texts, "beside": pa.array([1, 2], beside)})
    found = run(tmp_path, AS_TABLES.format(""), {"a/0.parquet": table})
    assert found == table.cast(pa.schema({"text": pa.string(), "beside": beside}))


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("n=20240101/0.csv", "k\n1\n", "date32"),
        ("0.jsonl", '{"n": 20240101}\n', "date32"),
        ("0.csv", "n\n0xFFFFFFFF\n", "int32"),
        ("0.csv", "n\ninf\n1e60\n", "float32"),
    ],
)
def test_a_declared_type_never_makes_another_value(tmp_path, name, text, kind):
    options = f"schema=pa.schema(dict(n={kind!r})), where=pc.field('n').is_valid()"
    with fails(Reason.BAD_INPUT, "n"):
        run(tmp_path, AS_TABLES.format(options), {f"a/{name}": text})


@pytest.mark.parametrize("form", ["0.jsonl", "0.json"])
@pytest.mark.parametrize(
    "last", ["7", "12345678901234567.89", "1.123456789012345678", "1e2", '"5"']
)
def test_json_numbers_keep_their_digits_as_decimals_and_strings(tmp_path, form, last):
    numbers = ["12345678901", "1.50"] * 30 + [last]
    for kind, convert in ("pa.decimal128(38, 18)", Decimal), ("pa.string()", str):
        rows = [f'{{"n": {number}, "x": 0.5}}' for number in numbers]
        text = "\n".join(rows) if form == "0.jsonl" else f"[{','.join(rows)}]"
        code = AS_TABLES.format(f"schema=pa.schema(dict(n={kind}))")
        found = run(tmp_path / convert.__name__, code, {f"a/{form}": text})
        assert found.to_pylist() == [{"n": convert(n.strip('"')), "x": 0.5} for n in numbers]


def test_a_column_that_only_an_empty_file_has_is_null(tmp_path):
    files = {"a/0.parquet": {"x": [1]}, "a/1.parquet": {"y": pa.array([], pa.int8())}}
    found = run(tmp_path, AS_TABLES.format("columns=['x', 'y']"), files)
    assert found.to_pylist() == [{"x": 1, "y": None}]


MANY_LINES = (json.dumps({"x": 1, "address1": "p" * 1000}) + "\n") * 1200  # more than a plan reads


def test_where_takes_a_column_of_json_that_a_late_line_widens(tmp_path):
    files = {"a/0.jsonl": MANY_LINES + '{"x": 7.5}\n'}
    found = run(tmp_path, AS_TABLES.format("where=pc.field('x') > 5"), files)
    assert found["x"].to_pylist() == [7.5]


def test_a_declared_field_is_a_near_miss_only_if_every_line_was_seen(tmp_path):
    code = AS_TABLES.format("schema=pa.schema(dict(address2='string'))")
    with fails(Reason.INVALID_JOB, "'address1' misspelt"):
        run(tmp_path, code, {"a/0.jsonl": '{"address1": "p"}\n'})
    found = run(tmp_path, code, {"a/0.jsonl": MANY_LINES + '{"address2": "z"}\n'})
    assert found["address2"].drop_null().to_pylist() == ["z"]


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ("(pc.field('x') == 0.1) & (pc.field('d') == 0.1)", [0.1]),
        ("pc.scalar(0.1) < pc.field('x')", [0.3]),
    ],
)
def test_where_compares_a_float32_as_it_prints(tmp_path, where, found):
    files = {"a/0.parquet": {"x": pa.array([0.1, 0.3], pa.float32()), "d": [0.1, 0.3]}}
    assert run(tmp_path, AS_TABLES.format(f"where={where}"), files)["d"].to_pylist() == found
