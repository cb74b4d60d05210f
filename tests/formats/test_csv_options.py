"""`header`, `skipRows` and `quoting`."""

import csv
import io
import tracemalloc

import msgspec
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kreduce.formats.csv import dialect as csv_dialect
from kreduce.formats.csv.dialect import Dialect, OpenQuoteError
from kreduce.model.reasons import Reason
from kreduce.model.spec import InputSpec
from tests.command import kreduce, write_job
from tests.formats.files import as_rows, job_on, read_with_warnings, with_skipping, write_files
from tests.jobs.tasks import Job, fails

BOTH = pytest.mark.parametrize("format", ["rows", "batches"])
CELL = st.text('a,"\\é\n', min_size=1, max_size=5).map("x{}".format) | st.just('"')


def as_spark_writes(cell):
    if not set(cell) & set(',"\n'):
        return cell
    return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"'


@BOTH
@settings(max_examples=80)
@given(
    st.lists(st.tuples(CELL, CELL), max_size=6),
    st.sampled_from(["double", "backslash", "none"]),
    st.lists(st.text('a,"', max_size=3), max_size=3),
    st.booleans(),
    st.integers(1, 40),
)
def test_every_mix_of_options_gives_each_row_once_at_every_split_size(
    tmp_path_factory, format, rows, quoting, title, has_header, size
):
    write = {"double": lambda cell: '"' + cell.replace('"', '""') + '"', "none": str}
    if quoting == "none":
        rows = [[cell.replace(",", "").replace("\n", "") for cell in row] for row in rows]
    lines = [",".join(map(write.get(quoting, as_spark_writes), row)) for row in rows]
    content = "\r\n".join([*title, *["a,b"] * has_header, *lines])
    options = {"quoting": quoting, "skipRows": len(title), "splitSize": size}
    options["header"] = None if has_header else ["a", "b"]
    job = job_on(tmp_path_factory.mktemp("csv"), content, "t.csv", format=format, **options)
    assert as_rows(job.values()) == [{"a": a, "b": b} for a, b in rows]


@settings(max_examples=400)
@given(st.text('a ,"\n\r', max_size=16), st.booleans())
def test_rows_end_where_the_csv_module_ends_them(text, spaced):
    dialect = Dialect(",", spaced=spaced)
    lines = io.StringIO(text, newline="").readlines()
    reader, rows, start = dialect.reader(lines), [], 0
    while start < len(lines):
        try:
            next(reader)
        except csv.Error:
            if reader.line_num > start + 1:  # the reader of a job gives up here
                return
        rows.append((start, "".join(lines[start : reader.line_num])))
        start = reader.line_num
    assert list(dialect.whole_rows(enumerate(lines))) == rows
    assert dialect.split(text) == [row for _, row in rows]


@BOTH
def test_backslashes_are_read_as_spark_wrote_them(tmp_path, format):
    written = {
        r'"say \"hi\""': 'say "hi"',
        "C:\\dir\\": "C:\\dir\\",
        r"\\host\share": r"\\host\share",
        r'"a,b\\"': "a,b\\",
        r'"x\\\"y"': r"x\"y",
        '""': "",
        r"a\\b": r"a\\b",
        r"5\" by Python": '5" by Python',
    }
    files = {"t.csv": "cell,n\n" + "".join(f"{cell},1\n" for cell in written)}
    rows, warning = read_with_warnings(tmp_path, files, format=format, quoting="backslash")
    assert ([row["cell"] for row in rows], warning) == (list(written.values()), "")


def test_places_count_the_lines_that_are_left_out(tmp_path):
    content = b'caf\xe9 "report\n\nid\n1\n2\n'
    job = job_on(tmp_path, content, "t.csv", format="csv", skipRows=1, splitSize=2)
    assert job.places() == ["t.csv, line 4", "t.csv, line 5"]


@BOTH
def test_empty_strings_in_quotes_are_a_row(tmp_path, format):
    job = job_on(tmp_path, 'email\na\n""\n\nb\n', "t.csv", format=format)
    assert as_rows(job.values()) == [{"email": "a"}, {"email": ""}, {"email": "b"}]
    job = job_on(tmp_path, 'a,b\n"",""\n,\n', "t.csv", format=format)
    assert as_rows(job.values()) == [{"a": "", "b": ""}]


@pytest.mark.parametrize("ending", ["", '2,"quoted"\n'])
@pytest.mark.parametrize("options", [{}, {"splitSize": "1Mi"}])
def test_an_open_quote_takes_no_more_memory_than_the_text_it_runs_over(tmp_path, ending, options):
    content = 'a,b\n1,"😀\n' + "abc,def\n" * 2_000_000 + ending
    (tmp_path / "t.csv").write_text(content)
    tracemalloc.start()
    try:
        with fails(Reason.BAD_INPUT, "t.csv, line 2", "quote"):
            with_skipping(Job(tmp_path, "t.csv", format="csv", **options))
        assert tracemalloc.get_traced_memory()[1] < 1.6 * len(content)
    finally:
        tracemalloc.stop()


def test_an_open_quote_is_given_up_at_the_limit(monkeypatch):
    monkeypatch.setattr(csv_dialect, "MAX_RECORD", 100)
    blocks = enumerate(['1,"x\n', *["0123456789\n"] * 1000])
    with pytest.raises(OpenQuoteError):
        list(Dialect(",").whole_rows(blocks))
    assert next(blocks)[0] < 15


def test_a_wide_table_is_read_in_few_batches(tmp_path):
    names = [f"c{n}" for n in range(8000)]
    content = ",".join(names) + "\n" + ("," * 7999 + "last\n") * 300
    [batch] = job_on(tmp_path, content, "t.csv", format="batches", splitSize="1Gi").values()
    assert (batch.schema.names, batch["c7999"].to_pylist()) == (names, ["last"] * 300)


@pytest.mark.parametrize("format", ["lines", "jsonl", "parquet"])
@pytest.mark.parametrize("option", [{"header": ["a"]}, {"skipRows": 1}, {"quoting": "none"}])
def test_a_csv_option_is_refused_for_another_format(tmp_path, format, option):
    with fails(Reason.INVALID_JOB, f"input.{next(iter(option))}", format):
        job_on(tmp_path, "1\n", format=format, **option)


def test_a_header_with_one_name_twice_is_refused(tmp_path):
    with fails(Reason.INVALID_JOB, "input.header", "twice"):
        job_on(tmp_path, "1,2\n", format="csv", header=["a", "a"])


def test_options_that_are_not_set_stay_out_of_what_workers_get():
    assert msgspec.to_builtins(InputSpec(paths=["in"])) == {"paths": ["in"]}


@BOTH
@pytest.mark.parametrize(
    ("files", "options", "told"),
    [
        ({"a.jsonl": "{}\n"}, {"skipRows": 1}, "input.skipRows (--skip-rows) has no effect"),
        ({"a.jsonl": "{}\n"}, {"delimiter": ";"}, "input.delimiter (--delimiter) has no effect"),
        (
            {"a.parquet": pd.DataFrame({"n": [1]}).to_parquet()},
            {"encoding": "cp1252"},
            "input.encoding (--encoding) has no effect",
        ),
    ],
)
def test_an_option_for_no_file_gets_a_warning(tmp_path, format, files, options, told):
    assert told in read_with_warnings(tmp_path, files, format=format, **options)[1]


@BOTH
@pytest.mark.parametrize(
    "files",
    [
        {"part-0.csv": "id,name\n1,ann\n", "part-1.csv": "name,id\nbo,2\n", "part-2.csv": ""},
        {"2023.csv": "id,name\n1,ann\n", "2024.csv": "id,name,city\n2,bo,rome\n"},
        {"customers.csv": "id,name\n1,ann\n", "orders.csv": "id,total\n1,5\n"},
        {"a.csv": "country,2019,2021\nfr,67,68.1\n"},
        {"a.csv": "country,1/22/20,1/23/20\nfr,0,2\n"},
        {"a.csv": ",0,1\n0,5,6\n"},
        {"a.csv": "shop,1,2,3\nrome,5,6,7\n"},
        {"a.csv": 'id,note\n1,"one,\ntwo, three"\n'},
        {"a.tsv": 'id\tnote\n1\t"one\ntwo"\n2\t"Yes"\n'},
    ],
)
def test_ordinary_files_get_no_warning(tmp_path, format, files):
    rows, warning = read_with_warnings(tmp_path, files, format=format)
    assert (bool(rows), warning) == (True, "")


def test_the_command_names_and_takes_the_options(tmp_path):
    write_files(tmp_path, {"in/a.csv": '1,"a \\"b\\""\n2,c\n', "titled.csv": 'Title\n"1",2\n'})
    job = write_job(tmp_path, "input_format = 'csv'\ndef mapper(path, row): yield None, row")
    done = kreduce("run", job, "in", "--quoting", "backslash", cwd=tmp_path, status=1)
    assert "if the file has no header row, name the columns" in done.stderr
    flags = "--header", 'n, "a,b"', "--skip-rows", 1, "--quoting", "none"
    done = kreduce("run", job, "titled.csv", *flags, cwd=tmp_path)
    assert (done.stdout, "warning" in done.stderr) == ('{"n":"\\"1\\"","a,b":"2"}\n', False)
