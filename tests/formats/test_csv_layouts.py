"""A CSV file that can be read in one way is read so. One that has two names the option for each."""

import pytest

from kreduce.model.reasons import Reason
from tests.formats.files import as_rows, job_on, read_with_warnings, with_skipping
from tests.jobs.tasks import fails

BOTH = pytest.mark.parametrize("format", ["rows", "batches"])
NAMES = {"header": ["a", "b"]}
KEEP, DROP = {"totalRow": "keep"}, {"totalRow": "drop"}


def first_cells(folder, content, **options):
    rows = as_rows(job_on(folder, content, "t.csv", **options).values())
    return [next(iter(row.values())) for row in rows]


@BOTH
@pytest.mark.parametrize(
    ("content", "told", "ways"),
    [
        ("x,31\ny,40\n", "--header", [(NAMES, "x y"), ({"skipRows": 0}, "y")]),
        ("0,1\n1,2\n", "--skip-rows 0", [(NAMES, "0 1"), ({"skipRows": 0}, "1")]),
        ("x,it\ny,it\n", "--header", [(NAMES, "x y"), ({"skipRows": 0}, "y")]),
        (
            "Sales,May\n\nk,v\nx,y\n",
            "--skip-rows 2",
            [({"skipRows": 2}, "x"), ({"skipRows": 0}, "k x")],
        ),
        ("Sales,May\nk,n\nx,1\ny,2\n", "--skip-rows 1", [({"skipRows": 1}, "x y")]),
        ("Account,7\nFrom,May\n\nk,n\nx,1\n", "--skip-rows 3", [({"skipRows": 3}, "x")]),
        ("Sales,in,May\n\nk,n\nx,1\n", "--skip-rows 2", [({"skipRows": 2}, "x")]),
        ("k,n\n,kg\nx,1\ny,2\n", "--skip-rows 2", [(NAMES | {"skipRows": 2}, "x y")]),
        (
            "tags\nk;v\nx;y\n",
            "--delimiter ','",
            [({"delimiter": ","}, "k;v x;y"), ({"skipRows": 1}, "x")],
        ),
        ("k;n,m\nx;1,5\n", "--delimiter", [({"delimiter": ";"}, "x"), ({"delimiter": ","}, "x;1")]),
        ("A001,x\nA002,y\n", "--header", [(NAMES, "A001 A002")]),
        ("x,NA\ny,2\nz,3\n", "--header", [(NAMES, "x y z")]),
        ("sum\n1,5\n2,5\n", "--delimiter ';'", [({"delimiter": ";"}, "1,5 2,5")]),
        ('"k" "n"\n"x" 1\n', "--delimiter ' '", [({"delimiter": " "}, "x")]),
        (
            "Price,Close\nTicker,X\nDay,\n1,5\n2,7\n",
            "--skip-rows 3",
            [(NAMES | {"skipRows": 3}, "1 2")],
        ),
        ("word\nx\nword\n", "--skip-rows 0", [({"skipRows": 0}, "x word")]),
        ("k,n\nx,5\ny,7\nTotal,12\n", "--total-row", [(DROP, "x y"), (KEEP, "x y Total")]),
        ("k;n\nx;1.000,50\ny;0,26\nSumme;1.000,75\n", "--total-row", [(DROP, "x y")]),
        ("k,n\nx,40%\ny,60%\nTotal,100%\n", "--total-row", [(DROP, "x y")]),
        ("k,n\nx,5\ny,7\nSum,12\n,\nSource: us,\nDraft\n", "--total-row", [(DROP, "x y")]),
        ("k,n\nx,5\n,\nBy us,\n", "a note", [(DROP, "x")]),
        ("k,n\nx,5\nx-Sum,5\ny,7\ny-Sum,7\nSum,12\n", "subtotals", [(KEEP, "x x-Sum y y-Sum Sum")]),
        ("k,n\nx,5\ny,7\nTotal,12\nAverage,6\n", "--total-row", [(DROP, "x y")]),
        ("k,n\nMax,9\ny,5-\nTotal 2025,$4\n", "--total-row", [(DROP, "Max y")]),
        (
            "name\nSmith,John\nDoe,Jane\n",
            "--delimiter ';'",
            [({"delimiter": ";"}, "Smith,John Doe,Jane"), ({"skipRows": 1}, "Doe")],
        ),
        ("k,n\nx,-5\ny,7\n,2\n", "--total-row", [(DROP, "x y")]),
        ("k,n\nx,120\ny,7\nz,30\nShops,157\n", "--total-row", [(DROP, "x y z")]),
        (
            'k\tt\nx\t"Go\ny\tnow"\n',
            "--quoting",
            [({"quoting": "none"}, "x y"), ({"quoting": "double"}, "x")],
        ),
        ('k,t\n1,"Wide\n2,plain\n3,27"\n', "--quoting", [({"quoting": "none"}, "1 2 3")]),
    ],
)
def test_a_file_with_two_readings_is_refused_until_an_option_settles_it(
    tmp_path, format, content, told, ways
):
    for size in (1, 1000):
        with fails(Reason.BAD_INPUT, "t.csv", told):
            with_skipping(job_on(tmp_path, content, "t.csv", format=format, splitSize=size))
        for options, cells in ways:
            found = first_cells(tmp_path, content, format=format, splitSize=size, **options)
            assert found == cells.split()


@BOTH
@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ("firm,n\nx,5\ny,7\nTotal,9\n", "x y Total"),
        ("k,n\nx,5\nMax,5\nMin,3\n", "x Max Min"),
        ("k|n\n---|--:\nx|5\n", "x"),
        ("k,n\nx,5\ny,\nz,\n", "x y z"),
        ("k,n\nx,1\ny,2\nz,3\nw,6\n", "x y z w"),
        ("# by us, v1\n# May\nk,n\nx,1\n", "x"),
        ("word,n\nthe,5\nword,3\n", "the word"),
        ("k,age\nx,unknown\ny,5\nz,7\n", "x y z"),
        ("k,v\r\r\nx,y\r\r\nz,w\r\r\n", "x z"),
        ("k,v\nx,a\n\ny,b\nz,c\n", "x y z"),
        ("k,tags\nx,a;b;c\ny,d;e;f\n", "x y"),
        ("Umsatz\nMai\n\nOrt;Preis\nUlm;2,5\nHof;3,5\n", "Ulm Hof"),
        ("Sales in March\ncity,land\nOslo,NO\n", "Oslo"),
        ("Who,,,When\nid,said,by,day\n1,no,a,b\n", "1"),
        ("Account,7\nFrom,May\n\nid,said,by\n1,no,a\n2,go,b\n", "1 2"),
        ('k,address\nx,"Main St\nOslo, Norway"\n', "x"),
        ('k,note\nx,5\ny,"a\nTotal,5"\n', "x y"),
    ],
)
def test_a_file_with_one_reading_needs_no_option(tmp_path, format, content, cells):
    assert first_cells(tmp_path, content, format=format) == cells.split()


def test_a_header_that_lacks_the_name_of_a_column_is_told_so(tmp_path):
    content = "n,m\nx,1,2\ny,3,4\n"
    with fails(Reason.BAD_INPUT, "name all 3", "--skip-rows 1"):
        first_cells(tmp_path, content, format="rows")
    assert first_cells(tmp_path, content, format="rows", header=[*"knm"], skipRows=1) == ["x", "y"]


@pytest.mark.parametrize("footer", ["Total,\n", "Total,9\n,\nBy us,\n", "Grand total:,9\nMean,5\n"])
def test_a_labelled_total_is_dropped_whatever_it_holds(tmp_path, footer):
    assert first_cells(tmp_path, f"k,n\nx,5\n{footer}", format="rows", **DROP) == ["x"]


@pytest.mark.parametrize("last", ["Total Recall,1990", "Total Recall,", ",900"])
def test_a_row_that_is_no_sum_and_no_mere_label_is_never_dropped(tmp_path, last):
    assert len(first_cells(tmp_path, f"k,n\nx,5\ny,7\n{last}\n", format="rows", **DROP)) == 3


@pytest.mark.parametrize(("rows", "is_sought"), [(2000, True), (2001, False)])
def test_a_sum_with_no_label_is_sought_only_in_a_short_table(tmp_path, rows, is_sought):
    content = "k,n\n" + "x,0\n" * (rows - 3) + "x,120\ny,7\nz,30\nShops,157\n"
    assert ("Shops" not in first_cells(tmp_path, content, format="rows", **DROP)) == is_sought


@BOTH
def test_with_skip_rows_a_row_like_the_header_is_data(tmp_path, format):
    content, options = "A,B\nB,C\nA,B\n", {"format": format, "skipRows": 0}
    assert first_cells(tmp_path, content, **NAMES, **options) == ["A", "B", "A"]
    assert first_cells(tmp_path, "k,n\nx,y\nK,N\n", **options) == ["x", "K"]


def test_a_total_is_found_below_many_rows_in_many_splits(tmp_path):
    content = "k,n\n" + "".join(f"r{n},{n}\n" for n in range(9000)) + f"All,{sum(range(9000))}\n"
    with fails(Reason.BAD_INPUT, "line 9002", "--total-row"):
        first_cells(tmp_path, content, format="rows", splitSize="16Ki")


@pytest.mark.parametrize(
    "files",
    [
        {"part-0.csv": "ann,it\nbo,fr\n", "part-1.csv": "cy,it\ndi,fr\n"},
        {"first.csv": "name,city\nann,rome\n", "rest.csv": "bo,oslo\ncy,rome\n"},
    ],
)
def test_parts_whose_first_rows_differ_are_refused(tmp_path, files):
    with fails(Reason.BAD_INPUT, "differ", "--header", "--skip-rows 0"):
        read_with_warnings(tmp_path, files, format="rows")
    assert len(read_with_warnings(tmp_path, files, format="rows", skipRows=0)[0]) == 2


@BOTH
def test_each_file_is_judged_by_itself_and_names_match_in_any_case(tmp_path, format):
    files = {"a.csv": "city,total\nOslo,5\n", "b.csv": "May\n\ncity;TOTAL\nLima;7\n"}
    files["c.csv"] = "city,City,n\nx,y,1\n"
    assert read_with_warnings(tmp_path, files, format=format)[0] == [
        {"city": "Oslo", "total": "5"},
        {"city": "Lima", "total": "7"},
        {"city": "x", "City": "y", "n": "1"},
    ]
