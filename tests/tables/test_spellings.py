"""Declared types take people's spellings, which are settled once for a file's column."""

import json
from datetime import date, datetime, time
from decimal import Decimal

import pytest

from kreduce.arrow import spelled_numbers
from kreduce.model.reasons import Reason
from tests.jobs.tasks import fails
from tests.tables.jobs import run

JOB = "outputs = [Output(TableStep(source=Input('a', schema=pa.schema(dict({})))))]"
JAN_31, FEB_1 = date(2025, 1, 31), date(2025, 2, 1)


def read(folder, dtype, cells, delimiter=";", fields=None, **options):
    text = f"k{delimiter}x\n" + "".join(f'r{delimiter}"{cell}"\n' for cell in cells)
    fields = {"output": {"overwrite": True}, **(fields or {})}
    return run(folder, JOB.format(f"x={dtype}"), {"a/t.csv": text}, options, **fields)[
        "x"
    ].to_pylist()


@pytest.mark.parametrize(
    ("dtype", "cells", "values"),
    [
        ("'double'", ["1.234", "5,25", "1.234,5", "", "-,5"], [1234, 5.25, 1234.5, None, -0.5]),
        ("'double'", ["1,234", "1,234.5", "12,34,567"], [1234, 1234.5, 1234567]),
        (
            "'double'",
            ["1\u202f234,5", "\u22122", "(3,5)", "4,5-", "+1,5E3"],
            [1234.5, -2, -3.5, -4.5, 1500],
        ),
        ("'double'", ["1'234.5", "0.125", "\uff11\uff12"], [1234.5, 0.125, 12]),
        ("'int32'", ["1.234", "12.000", "7"], [1234, 12000, 7]),
        ("'int32'", ["12.0", "1,234"], [12, 1234]),
        ("pa.decimal128(20, 2)", ["123.456.789.012.345,67"], [Decimal("123456789012345.67")]),
        ("'date32'", ["01.02.2025", "1. 2. 2025"], [FEB_1, FEB_1]),
        ("'date32'", ["2/1/2025", "1/31/2025 0:00", ""], [FEB_1, JAN_31, None]),
        ("'date32'", ["1/2/2025", "31-01-2025", "2025/1/31"], [FEB_1, JAN_31, JAN_31]),
        ("'date32'", ["31 Jan 2025", "February 1, 2025", "31-JAN-2025"], [JAN_31, FEB_1, JAN_31]),
        (
            "pa.timestamp('ms')",
            ["1/31/2025 12:05 AM", "2/1/2025 2:05:09.250 pm"],
            [datetime(2025, 1, 31, 0, 5), datetime(2025, 2, 1, 14, 5, 9, 250_000)],
        ),
        ("pa.time32('ms')", ["9:30", "12:00 PM"], [time(9, 30), time(12)]),
        ("'string'", ["1,5", "31.01.2025", "NA"], ["1,5", "31.01.2025", "NA"]),
        ("pa.dictionary('int8', 'string')", ["NA"], ["NA"]),
        ("'int32'", ["NA", "1e+05", "", "1,5e+07", r"\N"], [None, 10**5, None, 15 * 10**6, None]),
        ("'date32'", ["#N/A", "31.01.2025", "NULL"], [None, JAN_31, None]),
        ("'bool'", ["WAHR", "faux", "t", "NA"], [True, False, True, None]),
    ],
)
def test_spellings_of_people(tmp_path, dtype, cells, values):
    assert read(tmp_path, dtype, cells) == values


@pytest.mark.parametrize(
    ("dtype", "cells", "flag", "ways"),
    [
        ("'double'", ["1.234", "2.500"], "--decimal", {".": [1.234, 2.5], ",": [1234, 2500]}),
        ("'int32'", ["1,000"], "--decimal", {".": [1000], ",": [1]}),
        (
            "'date32'",
            ["01/02/2025"],
            "--date-format",
            {"%d/%m/%Y": [FEB_1], "%m/%d/%y": [date(2025, 1, 2)]},
        ),
        ("'date32'", ["1/31/25"], "--date-format", {"%m/%d/%y": [JAN_31]}),
    ],
)
def test_a_column_with_two_readings_names_its_option(tmp_path, dtype, cells, flag, ways):
    with fails(Reason.BAD_INPUT, "'x'", flag):
        read(tmp_path, dtype, cells)
    option = {"--decimal": "decimal", "--date-format": "dateFormat"}[flag]
    for way, values in ways.items():
        assert read(tmp_path, dtype, cells, **{option: way}) == values


def test_a_point_in_a_file_with_commas_is_a_decimal_point(tmp_path):
    assert read(tmp_path, "'double'", ["1.234"], delimiter=",") == [1.234]


@pytest.mark.parametrize(
    ("dtype", "doubtful", "clear", "value"),
    [("'double'", "1.500", "0,5", 1500), ("'date32'", "2/1/2025", "1/31/2025", FEB_1)],
)
def test_a_sign_in_one_split_settles_all_of_them(tmp_path, dtype, doubtful, clear, value):
    cells = [doubtful] * 700 + [clear] + [doubtful] * 700
    assert read(tmp_path, dtype, cells, splitSize=3000).count(value) == 1400


@pytest.mark.parametrize(
    ("dtype", "cells"), [("'double'", ["1.5", "2,5"]), ("'date32'", ["13/1/2025", "1/13/2025"])]
)
def test_two_spellings_in_one_column_are_no_bad_record_to_skip(tmp_path, dtype, cells):
    with fails(Reason.BAD_INPUT, "'x'", cells[1]):
        read(tmp_path, dtype, cells, fields={"maxBadRecords": 5}, splitSize=1)


@pytest.mark.parametrize(
    ("dtype", "cell"),
    [
        ("'double'", "1,23,4"),
        ("'int32'", "1,5"),
        ("'int64'", "1,23457E+15"),
        ("'date32'", "31.02.2025"),
        ("'date32'", "1.2.2025 9:30"),
    ],
)
def test_a_cell_that_would_change_is_refused(tmp_path, dtype, cell):
    with fails(Reason.BAD_INPUT, "line 2", "'x'"):
        read(tmp_path, dtype, [cell])


def test_files_and_columns_are_settled_apart_and_a_column_with_no_sign_follows_its_kin(tmp_path):
    files = {
        "a/0.csv": "x;Y\n1/2/2025;31/1/2025\n",
        "a/1.jsonl": json.dumps({"X": "2/1/2025", "y": "1/31/2025"}),
    }
    found = run(tmp_path, JOB.format("x='date32', y='date32'"), files)
    assert found.to_pylist() == [{"x": FEB_1, "y": JAN_31}] * 2


def test_a_number_of_json_has_a_point_whatever_the_option(tmp_path):
    files, job = {"a/0.json": '[{"x": 1.250}, {"x": "2,5"}]'}, JOB.format("x=pa.decimal128(5, 2)")
    assert run(tmp_path, job, files, {"decimal": ","})["x"].to_pylist() == [1.25, 2.5]


def test_a_point_may_mark_thousands_in_a_file_with_tabs(tmp_path):
    with fails(Reason.BAD_INPUT, "'x'", "--decimal"):
        read(tmp_path, "'int32'", ["1.000", "12"], delimiter="\t")
    assert read(tmp_path, "'int32'", ["1.000", "12"], delimiter="\t", decimal=",") == [1000, 12]


def test_a_date_format_also_serves_dates_with_a_time(tmp_path):
    found = read(tmp_path, "pa.timestamp('s')", ["31.01.25 14:05"], dateFormat="%d.%m.%y")
    assert found == [datetime(2025, 1, 31, 14, 5)]


@pytest.mark.parametrize("size", [1000, 10**6])
def test_a_sign_in_another_column_counts_in_the_first_rows_and_is_refused_later(tmp_path, size):
    def column_q(rows, last="2.345", **options):
        text = "k\tq\tp\n" + "a\t1.234\t5\n" * rows + f"a\t{last}\t5,25\n"
        job, options = JOB.format("q='double', p='double'"), {"splitSize": size, **options}
        found = run(tmp_path, job, {"a/t.tsv": text}, options, output={"overwrite": True})
        return set(found["q"].to_pylist())

    assert column_q(200) == {1234, 2345}
    with fails(Reason.BAD_INPUT, "'q'", "'p'", "--decimal"):
        column_q(300)
    assert column_q(300, decimal=",") == {1234, 2345}
    assert column_q(300, last="2.5") == {1.234, 2.5}


def test_a_wide_file_is_settled_in_one_pass(tmp_path, monkeypatch):
    looks, look = [], spelled_numbers.ways_to_read
    monkeypatch.setattr(spelled_numbers, "ways_to_read", lambda c: looks.append(c) or look(c))
    names = [f"c{n}" for n in range(20)]
    text = ",".join(names) + "\n" + (",".join(["12.345"] * 20) + "\n") * 300
    found = run(tmp_path, JOB.format(dict.fromkeys(names, "double")), {"a/t.csv": text})
    assert set(found["c19"].to_pylist()) == {12.345}
    assert len(looks) == len(names)


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_a_folder_is_not_spelled_as_its_file(tmp_path, options):
    files = {"a/rate=1.125/t.csv": "k;x\na;1,5\n"}
    found = run(tmp_path, JOB.format("x='double', rate='double'"), files, options)
    assert found.to_pylist() == [{"k": "a", "x": 1.5, "rate": 1.125}]


def test_a_date_format_with_the_year_first_orders_no_other_dates(tmp_path):
    files, job = {"a/t.csv": "x,y\n20250131,01.02.2025\n"}, JOB.format("x='date32', y='date32'")
    found = run(tmp_path, job, files, {"dateFormat": "%Y%m%d"})
    assert found.to_pylist() == [{"x": JAN_31, "y": FEB_1}]
