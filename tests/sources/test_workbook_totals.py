"""A workbook says itself which row is a table's Total Row."""

import xlsxwriter

from tests.sources.jobs import pairs


def test_a_table_s_total_row_is_left_out_whatever_it_computes(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        columns = [{"header": "k", "total_string": "Total"}]
        columns += [{"header": "n", "total_function": "average", "total_value": 4}]
        table = {"data": [["a", 3], ["b", 5]], "columns": columns, "total_row": True}
        book.add_worksheet().add_table("A1:B4", table)
    rows = [{"k": "a", "n": 3}, {"k": "b", "n": 5}]
    assert [row for _, row in pairs(tmp_path, "a.xlsx", format="rows")] == rows
    assert len(pairs(tmp_path, "a.xlsx", format="rows", totalRow="keep")) == 3
