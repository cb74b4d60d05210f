"""A running task's pulse says how many records its mapper has done, and what share that is."""

import bz2
import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.tasks.driver import Job

RECORDS = 400
running = {}  # for the jobs below, which run in this process

NOTE = f"""
import pyarrow as pa
from kreduce import Step, TableStep
from {__name__} import note

def slow(key, value):
    note()
    yield value if isinstance(value, str) else "row", 1

def slow_table(table):
    note()
    return table

def slow_task(records):
    for _ in records:
        note()
    return ()

def slow_reducer(key, values):
    for _ in values:
        note()
    return ()

def as_row(key, line):
    yield None, dict(text=line)
"""


def note():
    pulse = running["pulse"]
    running["seen"].append((pulse.records[0], pulse.share))


def follow(folder, code, **fields):
    job = Job(folder, NOTE + code, **fields)
    running.update(pulse=job.pulse, seen=[])
    job.run()
    return running["seen"]


def write(folder, name, width):
    texts = [random.Random(n).randbytes(width // 2).hex() for n in range(RECORDS)]
    (folder / "in").mkdir()
    path = folder / "in" / name
    if name.endswith(".parquet"):
        pq.write_table(pa.table({"text": texts}), path, row_group_size=150)
    elif name == "many":
        for part in range(4):
            path.with_suffix(f".{part}").write_text("\n".join(texts[part::4]))
    else:
        lines = [json.dumps({"text": text}) for text in texts] if ".jsonl" in name else texts
        pack = {".gz": gzip.compress, ".bz2": bz2.compress}.get(path.suffix, bytes)
        path.write_bytes(pack("\n".join(["text"] * (".csv" in name) + lines).encode()))


@pytest.mark.parametrize(
    ("name", "width", "format", "code"),
    [
        ("a.txt", 10, None, "mapper = slow"),
        ("a.txt", 2000, None, "map_task = slow_task"),
        ("many", 10, None, "mapper = slow"),
        ("a.gz", 10, None, "mapper = slow"),
        ("a.gz", 2000, None, "mapper = slow"),
        ("a.gz", 30_000, None, "mapper = slow"),
        ("a.bz2", 2000, None, "mapper = slow"),
        ("a.csv", 2000, "rows", "mapper = slow"),
        ("a.jsonl.gz", 2000, "rows", "mapper = slow"),
        ("a.parquet", 10, "rows", "mapper = slow"),
        ("a.parquet", 10, None, "steps = [TableStep(slow_table, batch_rows=10)]"),
        ("a.csv", 10, None, "steps = [TableStep(slow_table, batch_rows=10)]"),
        ("a.txt", 10, None, "steps = [Step(reducer=lambda k, v: ((k, x) for x in v)), Step(slow)]"),
        ("a.txt", 10, None, "steps = [Step(as_row), TableStep(slow_table, batch_rows=10)]"),
        ("a.csv", 10, None, "steps = [TableStep(by=['text'], reducer=lambda t: t), Step(slow)]"),
    ],
)
def test_the_share_follows_the_mappers_calls(tmp_path, name, width, format, code):
    write(tmp_path, name, width)
    fields = {"input": {"format": format}} if format else {}
    seen = follow(tmp_path, code, workers=1, reducers=1, **fields)
    each = 10 if "batch_rows" in code else 1
    assert [records for records, _ in seen] == list(range(0, RECORDS, each))
    assert [share for _, share in seen] == pytest.approx([n / RECORDS for n, _ in seen], abs=0.03)


def test_a_trials_share_is_of_its_limit(tmp_path):
    write(tmp_path, "a.txt", 2000)
    shares = [share for _, share in follow(tmp_path, "mapper = slow", limit=100)]
    assert shares == pytest.approx([n / 100 for n in range(100)], abs=0.01)


def test_a_splitter_that_has_read_all_of_its_file_claims_no_share(tmp_path):
    write(tmp_path, "a.txt", 10)
    code = "mapper = slow\ndef splitter(path, file):\n    yield from enumerate(file.readlines())"
    assert follow(tmp_path, code) == [(n, 0) for n in range(RECORDS)]


def test_a_reducers_share_grows_within_one_hot_key(tmp_path):
    write(tmp_path, "a.txt", 500)
    seen = follow(tmp_path, "steps = [Step(reducer=slow_reducer)]", reducers=1)
    shares = [share for _, share in seen]
    assert shares == pytest.approx([n / RECORDS for n in range(RECORDS)], abs=0.01)
