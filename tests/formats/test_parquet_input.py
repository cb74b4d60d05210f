"""Parquet files that are hard to read right. It runs without pandas too: see test_round_trips."""

import struct
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import Reason
from tests.formats.files import with_skipping
from tests.jobs.tasks import Job, fails

MAY, END = datetime(2024, 5, 1), datetime(9999, 12, 31)


def int96_file(path, table, nanoseconds=()):
    """pyarrow cannot write nanoseconds and far dates in one column, so the bytes are changed."""
    options = {"compression": "none", "use_dictionary": False, "store_schema": False}
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, **options)
    for day in nanoseconds:
        old, new = (struct.pack("<qi", count, day.toordinal() + 1721425) for count in (0, 789))
        path.write_bytes(path.read_bytes().replace(old, new))


def test_int96_rows_have_both_far_dates_and_nanoseconds(tmp_path):
    nested = [[{"at": MAY, "n": 1}], [{"at": END, "n": 2}, None], None]
    table = pa.table({"at": [MAY, END, datetime.min], "nested": nested})
    int96_file(tmp_path / "t.parquet", table, nanoseconds=[MAY, END])
    rows = Job(tmp_path, "t.parquet", format="rows").values()
    texts = ["2024-05-01T00:00:00.000000789", "9999-12-31T00:00:00.000000789"]
    assert [row["at"].isoformat() for row in rows] == [*texts, "0001-01-01T00:00:00"]
    assert [row["nested"] for row in rows] == [
        [{"at": rows[0]["at"], "n": 1}],
        [{"at": rows[1]["at"], "n": 2}, None],
        None,
    ]
    with fails(Reason.BAD_INPUT, "t.parquet", "'at'", "format rows"):
        Job(tmp_path, "t.parquet", format="batches").values()


def test_rows_do_not_advise_batches_that_would_fail_too(tmp_path):
    file = tmp_path / "t.parquet"
    int96_file(file, pa.table({"at": [MAY, END]}))
    # For the year 290,000, Spark's arithmetic overflows, and both halves are negative.
    old = struct.pack("<qi", 0, END.toordinal() + 1721425)
    new = struct.pack("<qi", -32_509_551_616_000, -105_862_232)
    file.write_bytes(file.read_bytes().replace(old, new))
    with fails(Reason.BAD_INPUT, "format rows"):
        Job(tmp_path, "t.parquet", format="batches").values()
    job = Job(tmp_path, "t.parquet", format="rows")
    with fails(Reason.BAD_INPUT, "row 2", "maxBadRecords") as caught:
        job.values()
    assert "batches" not in caught.value.message
    assert with_skipping(job) == ([{"at": MAY}], [("t.parquet, row 2", "")])


def test_int96_batches_have_microseconds_unless_they_show_more(tmp_path):
    (tmp_path / "in").mkdir()
    for name, day in {"a": MAY, "b": END}.items():
        table = pa.table({"at": [day], "nested": [[day]], "near": [MAY]})
        int96_file(tmp_path / "in" / f"{name}.parquet", table)
    job = Job(tmp_path, "in", format="batches", output={"format": "parquet"})
    batches = job.values()
    assert [(batch["at"].type.unit, batch["near"].type.unit) for batch in batches] == [
        ("us", "us")
    ] * 2
    job.stage(*([(None, batch)] for batch in batches)).commit()
    assert pq.read_table(tmp_path / "out").to_pylist() == [
        {"at": day, "nested": [day], "near": MAY} for day in (MAY, END)
    ]


def test_a_row_that_python_cannot_hold_is_a_bad_record(tmp_path):
    days = pa.array([0, 5_000_000, 1], pa.date32())
    pq.write_table(pa.table({"day": days}), tmp_path / "t.parquet")
    job = Job(tmp_path, "t.parquet", format="rows")
    with fails(Reason.BAD_INPUT, "t.parquet, row 2", "format batches"):
        job.values()
    good, _ = with_skipping(job)
    assert good == [{"day": date(1970, 1, 1)}, {"day": date(1970, 1, 2)}]
    assert job.places(lambda *_: None) == ["t.parquet, row 1", "t.parquet, row 3"]


def long_strings(count):
    return pa.DictionaryArray.from_arrays([n % 2 for n in range(count)], ["a" * 9999, "b" * 9999])


SHORT = pa.array(["x"] * 50_000)
LAYOUTS = {
    "dictionary": lambda: (long_strings(8000), {"store_schema": False}),
    "kept dictionary": lambda: (long_strings(8000), {}),
    "in lists": lambda: (
        pa.ListArray.from_arrays([0, *range(0, 8001, 2)], long_strings(8000)),
        {"store_schema": False},
    ),
    "delta": lambda: (
        pa.repeat("a" * 9999, 8000),
        {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}},
    ),
    "skewed": lambda: (
        pa.concat_arrays([SHORT, pa.repeat("a" * 99_999, 800)]),
        {"use_dictionary": False},
    ),
    "skewed lists": lambda: (
        pa.ListArray.from_arrays(
            [0] * 50_000 + list(range(0, 8_000_001, 10_000)), pa.repeat(1, 8_000_000)
        ),
        {},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_batch_is_small_when_decoded_whatever_it_takes_in_the_file(tmp_path, layout):
    text, options = LAYOUTS[layout]()
    table = pa.table({"before": range(len(text)), "text": text, "after": range(len(text))})
    pq.write_table(table, tmp_path / "t.parquet", **options)
    whole, done = pq.read_table(tmp_path / "t.parquet"), 0
    for records in Job(tmp_path, "t.parquet", format="batches").batches():
        [batch] = records.values
        assert pa.table(batch).equals(whole.slice(done, len(batch)))
        column = batch["text"]
        decoded = column.dictionary_decode() if layout == "kept dictionary" else column
        assert decoded.nbytes <= 17 << 20
        done += len(batch)
    assert done == len(table)
