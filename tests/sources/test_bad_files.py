"""`maxBadFiles`: a damaged file is skipped whole, and listed."""

import gzip
import json
import random

import pytest

from kreduce.formats import decompression
from kreduce.model.reasons import Reason
from tests.cache import runs
from tests.formats.files import write_files
from tests.jobs.tasks import fails
from tests.sources.jobs import PAIRS, job_on, pairs, pairs_in, tar_of, zip_of
from tests.sources.test_archives import parquet
from tests.tables.jobs import table_in

MANY = "".join(f'{{"id": "{random.Random(n).random()}"}}\n' for n in range(60_000)).encode()
PACKED = gzip.compress(MANY, 1)
WHOLE = parquet(id=[str(n) for n in range(999)])
DAMAGED = {
    "in/cut.jsonl.gz": PACKED[:-50],
    "in/cut.jsonl": MANY[:-5],
    "in/cut.parquet": WHOLE[:-9],
    "in/empty.parquet": b"",
    "in/page.parquet": WHOLE[:20] + bytes(500) + WHOLE[520:],
    "in/cut.tar": tar_of({"a.jsonl": '{"id": "lost"}', "b.jsonl": MANY})[:9000],
    "in/cut.zip": zip_of({"a.jsonl": '{"id": "lost"}'})[:-9],
}
SOUND = {
    "in/a.csv": "id\nfirst\n",
    "in/some.zip": zip_of({"bad.jsonl.gz": PACKED[:99], "fine.jsonl": '{"id": "second"}'}),
}


def skipped(job):
    return [json.loads(line) for line in (job.output / "_skipped.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "step", ["Step()", "TableStep(len_of, by='id', total_order=True, reducers=2)"]
)
def test_no_record_of_a_damaged_file_counts(tmp_path, step):
    write_files(tmp_path, DAMAGED | SOUND)
    code = f"len_of = lambda table: table\noutputs = [Output({step}, format='parquet')]"
    options = {"format": "rows", "splitSize": 100_000}
    job = job_on(tmp_path, code, "in", options=options, maxBadFiles=8).run()
    rows = table_in(job.output).to_pylist()
    assert [row.get("value", row)["id"] for row in rows] == ["first", "second"]
    assert sorted(note["file"] for note in skipped(job)) == sorted(
        [*DAMAGED, "in/some.zip/bad.jsonl.gz"]
    )
    assert (job.counters["kreduce.bad_files"], job.counters["kreduce.files"]) == (8, 10)


def test_the_limit_is_a_number_or_a_share_of_the_files(tmp_path):
    write_files(tmp_path / "in", {"a": "1", "b": "2", "c.gz": PACKED[:99], "d.gz": b"no gzip"})
    for enough, too_few in (2, 1), ("50%", "49%"):
        assert len(pairs(tmp_path, "in", max_bad_files=enough)) == 2
        with fails(Reason.TOO_MANY_BAD_RECORDS, "files", "--max-bad-files"):
            pairs(tmp_path, "in", max_bad_files=too_few)


def test_a_bad_record_that_may_be_skipped_does_not_take_its_file_along(tmp_path):
    write_files(tmp_path, {"in/a.jsonl": '{"id": 1}\n{"id\n', "in/b.jsonl.gz": PACKED[:99]})
    limits = {"maxBadFiles": 1, "maxBadRecords": 1}
    job = job_on(tmp_path, PAIRS, "in", options={"format": "jsonl"}, **limits).run()
    assert pairs_in(job.output) == [("in/a.jsonl", {"id": 1})]
    assert [note["place"] for note in skipped(job)] == ["in/a.jsonl, line 2", "in/b.jsonl.gz"]


def test_a_fault_of_the_job_is_no_damage(tmp_path):
    write_files(tmp_path, {"in/a.csv": "id\nfirst\n"})
    with fails(Reason.JOB_ERROR, "ZeroDivisionError"):
        job_on(tmp_path, "def mapper(path, line): yield 1 / 0", "in", maxBadFiles=1).run()
    declared = "outputs = [Output(TableStep(source=Input(schema=pa.schema({'id': pa.int8()}))))]"
    with fails(Reason.BAD_INPUT, "first"):
        job_on(tmp_path, declared, "in", maxBadFiles=1).run()


def test_a_file_that_only_needs_an_option_is_no_damage(tmp_path):
    write_files(tmp_path, {"in/a.csv": "day\n01/02/2024\n"})
    declared = "outputs = [Output(Step(source=Input(schema=pa.schema({'day': pa.date32()}))))]"
    with fails(Reason.BAD_INPUT, "--date-format"):
        job_on(tmp_path, declared, "in", maxBadFiles=1).run()


def test_a_compressed_tar_is_not_read_again_for_each_member(tmp_path, monkeypatch):
    starts, rewind = [], decompression._Stream._rewind
    monkeypatch.setattr(decompression._Stream, "_rewind", lambda s: starts.append(1) or rewind(s))
    member = parquet(data=[random.Random(0).randbytes(5 << 20)])

    def passes(count):
        packed = gzip.compress(tar_of({f"{n}.parquet": member for n in range(count)}), 0)
        write_files(tmp_path, {"a.tgz": packed})
        starts.clear()
        job_on(
            tmp_path, "outputs = [Output(TableStep(lambda t: None))]", "a.tgz", maxBadFiles=1
        ).run()
        return len(starts)

    assert passes(2) == passes(5)


def test_a_splitter_runs_once_and_never_on_a_file_that_is_cut_short(tmp_path):
    write_files(tmp_path, {"in/a": "1", "in/b.gz": PACKED[:-9]})
    code = f"def splitter(path, file):\n    kreduce.count('calls')\n    yield path, 1\n{PAIRS}"
    job = job_on(tmp_path, code, "in", maxBadFiles=1).run()
    assert (pairs_in(job.output), job.counters["calls"]) == ([("in/a", 1)], 1)


def test_a_cached_job_lists_the_file_again_and_reads_it_once_it_is_mended(tmp_path):
    write_files(tmp_path, {"in/a": "1", "in/b.gz": b"no gzip"})
    runs.run(tmp_path, PAIRS, maxBadFiles=1)
    assert runs.checked(tmp_path, PAIRS, maxBadFiles=1).ran == []
    with fails(Reason.BAD_INPUT, "b.gz"):
        runs.run(tmp_path, PAIRS)
    write_files(tmp_path, {"in/b.gz": gzip.compress(b"2")})
    assert len(pairs_in(runs.checked(tmp_path, PAIRS, maxBadFiles=1).output)) == 2
