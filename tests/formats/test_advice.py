"""A user who does what a reading error says gets the right records."""

import ast
import gzip
import io
import json
import re
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import Reason, TaskError
from tests.formats.files import as_rows, job_on, read_with_warnings, with_skipping
from tests.jobs.tasks import fails

ROWS = [{"id": "1", "said": "café"}, {"id": "2", "said": "no"}]
CSV = "id,said\n1,café\n2,no\n"
ADVICE = {
    "encoding": (r"\(--encoding\) to (utf-[-\w]+)|encoding, such as (\w+)", str),
    "delimiter": (r"\(--delimiter \$?('.+?')\)", ast.literal_eval),
    "skipRows": (r"\(--skip-rows (\d+)\)", int),
    "quoting": (r"\(--quoting\) to (\w+)", str),
    "format": (r"\(--input-format\) to (\w+)|use the format (rows)", str),
}


def parquet():
    pq.write_table(pa.Table.from_pylist(ROWS), file := io.BytesIO())
    return file.getvalue()


def follow_advice(folder, content, name, **options):
    """Sets the options and the extension that each message gives, with no thought of its own."""
    for attempt in range(4):
        try:
            values = job_on(folder, content, name, **options).values()
        except TaskError as error:
            message, before = error.message, (name, dict(options))
        else:
            assert attempt, "there was no error"
            return as_rows(values)
        for option, (pattern, parse) in ADVICE.items():
            if found := re.search(pattern, message):
                options[option] = parse(found[found.lastindex])
        if found := re.search(r"give it the extension (\.\w+)", message):
            name = name.removesuffix(".gz") + found[found.lastindex]
        assert (name, options) != before, message
    pytest.fail(f"the advice leads nowhere: {message}")


@pytest.mark.parametrize("given", ["utf-8", "cp1252", "latin-1", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("saved", ["utf-16-be", "utf-32-le", "utf-32-be"])
def test_advice_on_wide_encodings(tmp_path, given, mark, saved):
    content = (mark + CSV).encode(saved)
    if (given, mark, saved) == ("utf-16", "\ufeff", "utf-16-be"):
        assert job_on(tmp_path, content, format="csv", encoding=given).values() == ROWS
    else:
        assert follow_advice(tmp_path, content, "t.csv", format="csv", encoding=given) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", CSV.encode("cp1252"), {}),
        ("t.csv", CSV.encode("utf-16-le"), {}),
        ("t.csv", CSV.encode("utf-8-sig"), {"encoding": "cp1252"}),
        ("t.csv", "Report\nMarch\n" + CSV, {"skipRows": 1}),
        ("t.csv", gzip.compress(CSV.encode()), {}),
        ("t.csv.gz", zlib.compress(CSV.encode()), {}),
        ("t.txt", CSV, {}),
        ("t.csv", parquet(), {}),
        ("t.jsonl", json.dumps(ROWS, indent=1), {"format": "jsonl"}),
    ],
)
def test_advice_on_tables(tmp_path, name, content, options):
    assert follow_advice(tmp_path, content, name, **{"format": "rows", **options}) == ROWS


@pytest.mark.parametrize("format", ["rows", "batches"])
@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("t.csv", 'id,said\n1,"\\"Go\\", he said"\n2,no\n', ['"Go", he said', "no"]),
        ("t.csv", 'id,said\n1,"5\\""\n2,no\n', ['5"', "no"]),
        ("t.csv", 'id,said\nx,"a\\",b"\ny,"c\\",d"\n', ['a",b', 'c",d']),
        ("t.csv", 'id,said\n1,"\\"Go\\"\nnow"\n', ['"Go"\nnow']),
        ("t.csv", '"the \\"id\\"",said\n1,no\n', ["no"]),
        ("t.tsv", 'id\tsaid\n1\t"Go," he said\n2\t"No"\n', ['"Go," he said', '"No"']),
        ("t.tsv", 'id\tsaid\n1\t"Go\n2\tno\n', ['"Go', "no"]),
        ("t.tsv", 'id\tsaid\tby\n1\t"Go\ta\n2\tno\t5"\n', ['"Go', "no"]),
        ("t.csv", "Sales,March\n\nid,said\n1,no\n", ["no"]),
    ],
)
def test_advice_on_quotes_and_titles(tmp_path, format, name, content, said):
    assert [row["said"] for row in follow_advice(tmp_path, content, name, format=format)] == said


def test_advice_on_replacing_a_header_of_two_lines(tmp_path):
    files = {"t.csv": '"Amount\n(EUR)",x,x\n1,2,3\n'}
    with fails(Reason.BAD_INPUT, "--header", "--skip-rows 2"):
        read_with_warnings(tmp_path, files, format="csv")
    options = {"format": "csv", "header": ["a", "b", "c"]}
    with fails(Reason.BAD_INPUT, "--skip-rows 2"):
        read_with_warnings(tmp_path, files, skipRows=1, **options)
    rows, warnings = read_with_warnings(tmp_path, files, skipRows=2, **options)
    assert (rows, warnings) == ([{"a": "1", "b": "2", "c": "3"}], "")


def test_inches_below_a_replaced_header_are_data(tmp_path):
    files = {"t.csv": '"size","n"\n5",1\n'}
    found = read_with_warnings(tmp_path, files, format="csv", header=["a", "b"], skipRows=1)
    assert found == ([{"a": '5"', "b": "1"}], "")


def test_rows_that_a_quote_has_joined_are_not_skipped_as_one(tmp_path):
    with fails(Reason.BAD_INPUT, "line 2", "--quoting"):
        with_skipping(job_on(tmp_path, 'a\tb\tc\n1\t"x\t2\n3\t4\t5"\n', "t.tsv", format="csv"))


def test_a_few_semicolons_in_the_only_column_are_text(tmp_path):
    job = job_on(tmp_path, "note\na\nb; c\nd\n", format="csv")
    assert [row["note"] for row in job.values()] == ["a", "b; c", "d"]


@pytest.mark.parametrize(("first", "skipped"), [("id,id\n", 1), ("", 0)])
def test_advice_on_two_columns_of_one_name(tmp_path, first, skipped):
    with fails(Reason.BAD_INPUT, "--header", "unless this line is data", "--skip-rows 1"):
        job_on(tmp_path, f"{first}1,1\n", format="csv").values()
    job = job_on(tmp_path, f"{first}1,1\n", format="csv", header=["a", "b"], skipRows=skipped)
    assert job.values() == [{"a": "1", "b": "1"}]


def test_advice_on_a_backslash_that_is_no_escape(tmp_path):
    content = 'path,n\n"C:\\",1\n"D:\\",1\n'
    with fails(Reason.BAD_INPUT, "leave input.quoting out"):
        job_on(tmp_path, content, format="csv", quoting="backslash").values()
    assert job_on(tmp_path, content, format="csv").values() == [
        {"path": f"{drive}:\\", "n": "1"} for drive in "CD"
    ]


@pytest.mark.parametrize(
    ("format", "content", "good"),
    [
        ("lines", "é\n".encode() + b"\xe9\n", ["é"]),
        ("csv", "a\n1\n2,3\n4\n5\n", [{"a": "1"}, {"a": "4"}, {"a": "5"}]),
        ("jsonl", "1\n{\n2\n", [1, 2]),
    ],
)
def test_advice_to_skip_loses_only_the_line_that_is_named(tmp_path, format, content, good):
    with fails(Reason.BAD_INPUT, "only a few", "maxBadRecords") as caught:
        job_on(tmp_path, content, format=format).values()
    values, bad = with_skipping(job_on(tmp_path, content, format=format))
    assert (values, [place for place, _ in bad]) == (good, [caught.value.place])


@pytest.mark.parametrize("value", [{"rows": ROWS}, [1, 2]])
def test_advice_on_json_that_is_no_table(tmp_path, value):
    content = json.dumps(value, indent=1)
    with fails(Reason.BAD_INPUT, "--input-format files", "json.loads"):
        job_on(tmp_path, content, "t.json", format="rows").values()
    [text] = job_on(tmp_path, content, "t.json", format="files").values()
    assert json.loads(text) == value


@pytest.mark.parametrize(
    ("content", "options", "misleading"),
    [
        (b"\x00\x00\x00\x1b\xe9 binary", {}, "--encoding"),
        (bytes(100), {}, "--encoding"),
        (CSV.encode("cp1252"), {"encoding": "utf-16"}, "utf-16-le"),
        (CSV, {"format": "batches"}, "--input-format"),
    ],
)
def test_no_advice_is_given_that_would_misread_the_file(tmp_path, content, options, misleading):
    with fails(Reason.BAD_INPUT, "in.txt") as caught:
        job_on(tmp_path, content, **options).values()
    assert misleading not in caught.value.message
