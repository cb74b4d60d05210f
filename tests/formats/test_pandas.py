"""Files that pandas wrote, and jobs that yield its objects."""

import json

import pandas as pd
import pyarrow as pa
import pytest

from kreduce.core import PairError
from kreduce.formats.json_text import as_json
from kreduce.model.reasons import Reason
from tests.formats.files import read_with_warnings
from tests.formats.test_output import TABLES, in_duckdb, write
from tests.jobs.tasks import fails

SHOPS = [{"shop": 101, "sold": 5}, {"shop": 102, "sold": 9}, {"shop": 103, "sold": 6}]
BY_SHOP = pd.DataFrame({"sold": [5, 9, 6]}, pd.RangeIndex(101, 104, name="shop"))


@pytest.mark.parametrize("format", ["rows", "batches"])
def test_an_index_that_a_file_has_only_as_a_note_is_a_column(tmp_path, format):
    files = {"t.parquet": BY_SHOP.to_parquet(row_group_size=2)}
    assert read_with_warnings(tmp_path, files, format=format, splitSize=500) == (SHOPS, "")


@TABLES
def test_a_table_whose_index_is_only_a_note_is_refused(tmp_path, format):
    with pytest.raises(PairError, match="no column 'shop'"):
        write(tmp_path, [(None, pa.Table.from_pandas(BY_SHOP))], format=format)
    write(tmp_path, [(None, pa.Table.from_pandas(BY_SHOP.reset_index()))], format=format)
    assert in_duckdb(tmp_path / "out", format) == SHOPS


@pytest.mark.parametrize("format", ["text", "jsonl", "parquet"])
def test_a_frame_or_a_misplaced_table_is_told_how_to_become_rows(tmp_path, format):
    with fails(Reason.JOB_ERROR, "yield None, pyarrow.Table.from_pandas(frame)"):
        write(tmp_path, [(None, BY_SHOP)], format=format)
    with fails(Reason.JOB_ERROR, "yield None, table", "--output-format"):
        write(tmp_path, [("key", pa.Table.from_pylist(SHOPS))], format=format)


def test_nan_for_a_missing_string_is_named_as_the_cause(tmp_path):
    with fails(Reason.JOB_ERROR, "'name'", "NaN", "yield None"):
        write(tmp_path, [(None, {"name": name}) for name in ("a", float("nan"))], format="parquet")


def test_a_series_that_would_lose_its_labels_is_refused():
    assert as_json(pd.Series([5, 9, 6])[1:]) == b"[9,6]"
    for labelled in BY_SHOP["sold"], BY_SHOP.iloc[0]:
        with pytest.raises(PairError, match="to_dict"):
            as_json(labelled)
    assert json.loads(as_json(BY_SHOP["sold"].to_dict())) == {"101": 5, "102": 9, "103": 6}


@pytest.mark.parametrize(
    ("nanoseconds", "text"),
    [(-(10**9), "-PT1S"), (86_400 * 10**9, "P1D"), (-1, "-P0DT0.000000001S")],
)
def test_a_timedelta_of_pandas_is_written_as_one_of_python(nanoseconds, text):
    delta = pd.Timedelta(nanoseconds)
    assert json.loads(as_json([delta, {delta: 1}])) == [text, {text: 1}]
    assert as_json([delta, float("nan")], keep_nan=True) == f'["{text}",NaN]'.encode()
