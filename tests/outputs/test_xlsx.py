import io
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter

from kreduce.formats.xlsx import workbook, writing
from kreduce.model.reasons import Reason
from tests.formats.files import with_skipping
from tests.jobs.tasks import Job, fails
from tests.outputs.jobs import parts, read_table, write

HEADER, ROWS = ["city", "sold"], [["Oslo", 5], ["Lima", 7], ["Rome", 1]]
CLEAN = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def save(rows, name="a.xlsx", merged=(), change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    change(book)
    book.save(name)


def job(path="a.xlsx", **options):
    return Job(Path.cwd(), path, format="rows", output={"path": "unused"}, **options)


def test_text_stays_text_and_no_number_is_rounded():
    texts = ["=1+1", "http://a.example", "007", "1e3", "<r>a</r>", " a\r\n", "{=A1}", "#N/A"]
    kept = [0.1 + 0.2, 10**15 - 1, True, time(9, 30), timedelta(hours=36), datetime(2025, 1, 2, 3)]
    as_text = {
        2**53 + 1: "9007199254740993",
        Decimal("0.1234567890123456789"): "0.1234567890123456789",
        date(1899, 1, 1): "1899-01-01",
        datetime(2025, 1, 2, tzinfo=UTC): "2025-01-02T00:00:00Z",
        datetime(2025, 1, 2, microsecond=1): "2025-01-02T00:00:00.000001",
    }
    values = [*texts, *kept, Decimal("1.50"), *as_text]
    write([{f"={n}": value for n, value in enumerate(values)}], format="xlsx")
    expected = [*texts, *kept, 1.5, *as_text.values()]
    assert list(job("out").values()[0].values()) == expected
    header, row = openpyxl.load_workbook(parts()[0]).active.rows
    assert {cell.data_type for cell in (*header, *row[: len(texts)])} == {"s"}
    assert not any(cell.hyperlink for cell in row)
    assert [cell.value for cell in row[len(texts) :]] == expected[len(texts) :]


def test_all_parts_have_the_same_columns_and_read_back_whatever_their_rows_look_like():
    first = [
        {"a": "x", "n": 5},
        {"a": None},
        {"a": "y", "n": 7},
        {"a": "Total", "n": 12},
        {"a": None},
    ]
    write(first, [], [{"day": date(2025, 1, 2), "a": "a"}], format="xlsx")
    assert [list(pd.read_excel(part, engine="openpyxl")) for part in parts()] == [
        ["a", "n", "day"]
    ] * 2
    rows = [{"n": None, "day": None} | row for row in (*first, {"day": date(2025, 1, 2), "a": "a"})]
    assert read_table().to_pylist() == rows
    book = openpyxl.load_workbook(parts()[0])
    book.save("saved.xlsx")  # from here on it is a person's workbook
    with fails(Reason.BAD_INPUT, "--total-row"):
        job("saved.xlsx").values()


def test_a_full_sheet_rolls_over_and_other_limits_are_refused(monkeypatch):
    monkeypatch.setattr(writing, "MOST_ROWS", 3)
    write([{"n": 0}, pa.table({"n": range(1, 8)})], [{"n": 8}], format="xlsx")
    found = [pd.read_excel(part, engine="openpyxl")["n"].tolist() for part in parts()]
    assert found == [[0, 1, 2], [3, 4, 5], [6, 7], [8]]
    with fails(Reason.JOB_ERROR, "32,767 characters"):
        write([{"a": "😀" * 16_384}], format="xlsx", path="long")
    with fails(Reason.JOB_ERROR, "16,385 columns"):
        write([dict.fromkeys(range(16_385))], format="xlsx", path="wide")


LAYOUTS = {
    "a title": ([["Sales in March"], [], HEADER, *ROWS], ["A1:B1"]),
    "margins": ([[], *([None, None, *row] for row in (HEADER, *ROWS))], []),
    "a title at the left": ([["Sales"], [], *([None, *row] for row in (HEADER, *ROWS))], []),
    "gaps": ([[a, None, b] for a, b in (HEADER, ROWS[0], [None, None], HEADER, *ROWS[1:])], []),
    "a tall header": ([HEADER, [], *ROWS], ["A1:A2", "B1:B2"]),
}


@pytest.mark.parametrize(("rows", "merged"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_table_is_found_on_its_sheet(rows, merged):
    save(rows, merged=merged)
    assert job().values() == CLEAN


def test_what_can_be_read_in_two_ways_needs_the_options_of_csv():
    save([HEADER, *ROWS, ["Total", 13]])
    with fails(Reason.BAD_INPUT, "a.xlsx, row 5", "--total-row"):
        job().values()
    assert job(totalRow="drop").values() == CLEAN
    assert len(job(totalRow="keep").values()) == 4
    save([[1, 5], [2, 7], [4, 9]])
    with fails(Reason.BAD_INPUT, "a.xlsx, row 1", "--header"):
        job().values()
    assert job(header=["a", "b"]).values()[0] == {"a": 1, "b": 5}
    save([["city", "sold"], [None, "Q1", "Q2"], ["Oslo", 1, 2]], merged=["A1:A2", "B1:C1"])
    with fails(Reason.BAD_INPUT, "--skip-rows"):
        job().values()
    assert job(skipRows=1).values() == [{"city": "Oslo", "Q1": 1, "Q2": 2}]


def test_the_one_sheet_that_shows_data_is_read():
    def add_sheets(book, state="hidden"):
        book.create_sheet("Empty", 0)
        other = book.create_sheet("Lists")
        other.sheet_state = state
        other.append(["code"]), other.append(["x"])

    save([HEADER, *ROWS], change=add_sheets)
    assert job().values() == CLEAN
    assert job(sheet="Lists").values() == [{"code": "x"}]
    with fails(Reason.BAD_INPUT, "no sheet 'Other'", "'Lists' (hidden)"):
        job(sheet="Other").values()
    save([HEADER, *ROWS], change=lambda book: add_sheets(book, "visible"))
    with fails(Reason.BAD_INPUT, "'Sheet', 'Lists'", "--sheet"):
        job().values()


@pytest.mark.parametrize("epoch", [datetime(1899, 12, 30), datetime(1904, 1, 1)])
def test_a_column_has_the_type_of_all_its_cells(epoch):
    columns = {
        "n": [1.0, 2],
        "x": [1, 2.5],
        "day": [date(2025, 1, 2), None],
        "at": [datetime(2025, 1, 2), datetime(2025, 1, 2, 3, 4)],
        "mixed": [1.234, "NA"],
        "ok": [True, "#N/A"],
    }
    save(
        [list(columns), *zip(*columns.values(), strict=True)],
        change=lambda b: setattr(b, "epoch", epoch),
    )
    table = read_table("a.xlsx")
    assert table.to_pydict() == columns | {"mixed": ["1.234", "NA"], "ok": [True, None]}
    assert table.schema.types[:2] == [pa.int64(), pa.float64()]
    assert job().values() == table.to_pylist()
    declared = read_table("a.xlsx", "schema=pa.schema({'mixed': 'double'})", decimal=",")
    assert declared["mixed"].to_pylist() == [1.234, None]


def test_a_cell_with_no_sure_value_makes_a_bad_record():
    rows = [["Oslo", 1], [None, 2], ["a", "#DIV/0!"], ["b", "=1+1"], ["c", date(1800, 1, 1)]]
    save([HEADER, *rows, ["d", 9], ["e"]], merged=["A2:A3", "B7:B8"])
    good, bad = with_skipping(job())
    assert [tuple(row.values()) for row in good] == [("Oslo", 1), ("Oslo", 2), ("d", 9)]
    assert [place for place, _ in bad] == [f"a.xlsx, row {n}" for n in (4, 5, 6, 8)]
    with fails(Reason.BAD_INPUT, "the cell B4 is #DIV/0!", "--max-bad-records"):
        read_table("a.xlsx")
    assert len(read_table("a.xlsx", "columns=['city']")) == 7


@pytest.mark.parametrize("result", [0, 2])
def test_a_formula_counts_only_if_it_was_calculated(result):
    with xlsxwriter.Workbook("a.xlsx") as book:
        (sheet := book.add_worksheet()).write_row(0, 0, HEADER)
        sheet.write(1, 0, "Oslo"), sheet.write_formula(1, 1, "=1+1", None, result)
    if result:
        assert job().values() == [{"city": "Oslo", "sold": 2}]
        return
    with fails(Reason.BAD_INPUT, "B2 has a formula that was never calculated"):
        job().values()


def test_files_that_are_no_workbooks(tmp_path, monkeypatch):
    Path("in").mkdir()
    save([HEADER, *ROWS], "in/a.xlsx")
    Path("in/~$a.xlsx").write_bytes(b"\x03Ann".ljust(165))
    assert read_table("in").to_pylist() == CLEAN
    whole = Path("in/a.xlsx").read_bytes()
    with zipfile.ZipFile(other := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "")
    refusals = {b"\xd0\xcf\x11\xe0" + bytes(600): "encrypted", whole[:-90]: "not a whole"}
    for content, problem in (
        refusals | {other.getvalue(): "not a whole", b"": "not a whole"}
    ).items():
        Path("a.xlsx").write_bytes(content)
        with fails(Reason.BAD_INPUT, "a.xlsx", problem):
            job().values()
    save([HEADER], change=lambda book: book.active.cell(1_000_000, 16_000, "far"))
    with fails(Reason.LIMIT_EXCEEDED, "30,000,000 cells"):
        job().values()
    monkeypatch.setattr(workbook, "MOST_XML", 2 * len(whole))
    with fails(Reason.LIMIT_EXCEEDED, "may unpack to"):
        job("in").values()
