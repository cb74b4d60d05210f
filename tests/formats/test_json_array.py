"""A `.json` file that is one array of rows."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kreduce.formats.jsonl import array as json_array
from kreduce.model.reasons import Reason
from tests.formats.files import as_rows, job_on, with_skipping
from tests.jobs.tasks import fails

ROWS = [{"n": n, "text": f'row "{n}"],'} for n in range(20_000)]
TEXT = st.text('a"\\]é😀\n', max_size=30)
VALUES = st.recursive(st.none() | st.integers() | st.floats(allow_nan=False) | TEXT, st.lists)


@pytest.mark.parametrize("format", ["rows", "batches"])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_gives_each_row_once_however_the_file_is_cut(tmp_path, format, indent):
    content = "\ufeff\r\n" + json.dumps(ROWS, indent=indent).replace("\n", "\r\n")
    job = job_on(tmp_path, content, "t.json", format=format, splitSize="100Ki")
    assert as_rows(job.values()) == ROWS


@settings(max_examples=60)
@given(st.lists(st.dictionaries(TEXT, VALUES, max_size=2), max_size=4), st.integers(1, 9))
def test_a_read_may_end_anywhere_in_a_row(tmp_path_factory, rows, size):
    content = gzip.compress(json.dumps(rows, indent=size % 2 or None).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_array, "BATCH_SIZE", size)
        job = job_on(tmp_path_factory.mktemp("json"), content, "t.json.gz", format="rows")
        assert job.values() == rows


def test_elements_that_are_no_rows_are_bad_records(tmp_path):
    job = job_on(tmp_path, b'[{"a": 1},\n7,\n{"a": "\xe9"},\n{"a": 2}]', "t.json", format="rows")
    good, bad = with_skipping(job)
    assert good == [{"a": 1}, {"a": 2}]
    assert bad == [("t.json, row 2", "7"), ("t.json, line 3", r'{"a": "\xe9"}')]
    assert job.places(lambda *_: None) == ["t.json, row 1", "t.json, row 4"]


@pytest.mark.parametrize(
    "ending", ["", ",", ",]", ', {"a": "b', ', {"a": x}]', "{}]", "]\n[{}]", "] x"]
)
def test_an_array_that_is_not_whole_is_refused_even_with_skipping(tmp_path, ending):
    content = json.dumps(ROWS, indent=0)[:-1] + ending
    with fails(Reason.BAD_INPUT, "t.json, line 8000"):
        with_skipping(job_on(tmp_path, content, "t.json", format="rows"))


def test_the_limit_is_on_a_row_and_not_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(json_array, "MAX_RECORD", 200_000)
    rows = [{"a": "x" * 190_000}] * 5
    assert job_on(tmp_path, json.dumps(rows), "t.json", format="rows").values() == rows
    with fails(Reason.LIMIT_EXCEEDED, "t.json, line 1", "a row may have"):
        job_on(tmp_path, json.dumps([{"a": "x" * 500_000}]), "t.json", format="rows").values()
