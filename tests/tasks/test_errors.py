"""Mistakes in job code, bad records, and files that are lost."""

import errno
import json
import shutil

import pytest

from kreduce import testing
from kreduce.model.reasons import FilesLostError, Reason, TaskError
from kreduce.storage.disk import Disk
from tests.command import output_lines
from tests.tasks.driver import Job, write_input

MAPPER = "def mapper(path, line): yield line, 1\n"
REDUCER = "def reducer(key, values): yield key, sum(values)\n"


def failure_of(job):
    with pytest.raises(TaskError) as raised:
        job.run()
    assert not (job.output / "_SUCCESS").exists()
    assert "\n" not in raised.value.message
    return raised.value


@pytest.mark.parametrize("memory", [0, 1 << 30])
@pytest.mark.parametrize(
    ("code", "message", "place"),
    [
        ("def mapper(p, line): yield 1, 1 / (line != 'b')", "mapper raised ZeroDiv", "txt, line 2"),
        ("def mapper(p, line): raise SystemExit(3)", "raised SystemExit: 3", "line 1"),
        ("def mapper(p, line): open('/no/such')", "raised FileNotFoundError", "line 1"),
        ("def mapper(p, line): yield 'ab'", "yielded 'ab' (str), not a pair", "line 1"),
        ("def mapper(p, line): yield 1, 2, 3", "not a pair", "line 1"),
        ("def mapper(p, line): return 5", "5 (int), not an iterable of pairs", "line 1"),
        ("def mapper(p, line): yield (1, {}), 1", "{} (dict) cannot be part of a key", "line 1"),
        ("def mapper(p, line): yield 1, lambda: 0", "cannot be pickled", "line 1"),
        ("def map_task(rs): [int(v) for _, v in rs]", "map_task raised ValueError", "line 1"),
        ("def splitter(path, file): yield 1 / 0", "splitter raised ZeroDivisionError", ".txt"),
        (MAPPER + "def combiner(k, v): yield k * 2, 1", "changed the key 'a' to 'aa'", "key 'a'"),
        (MAPPER + "def combiner(k, v): yield k, v", "yield list(values)", "key 'a'"),
        (MAPPER + "def partitioner(k, n): return n", "not an int from 0 to 0", "key 'a'"),
        (MAPPER + "def partitioner(k, n): return -1", "returned -1", "key 'a'"),
        (MAPPER + "def partitioner(k, n): return 0.0", "returned 0.0 (float)", "key 'a'"),
        (MAPPER + "def sort_values(v): return v[0]", "sort_values raised TypeError", "key 'a'"),
        (MAPPER + "def reducer(k, v): assert k < 'b', 'x\\ny'", "AssertionError: x", "key 'b'"),
        (MAPPER + "def reducer(k, v): yield k, object()", "cannot write", "key 'a'"),
    ],
)
def test_a_mistake_in_job_code_gets_one_clear_message(tmp_path, code, message, place, memory):
    write_input(tmp_path, "abc")
    error = failure_of(Job(tmp_path, REDUCER + code, memory=memory))
    assert error.reason == Reason.JOB_ERROR
    assert message in error.message
    assert error.place.endswith(place)
    assert "kreduce/" not in error.traceback


def test_the_traceback_is_the_users_own(tmp_path):
    write_input(tmp_path, "a")
    code = "def parse(line):\n    return int(line)\ndef mapper(p, line):\n    yield parse(line), 1"
    lines = failure_of(Job(tmp_path, code)).traceback.splitlines()
    assert [line.strip() for line in lines if "File" in line] == [
        'File "<spec.code>", line 4, in mapper',
        'File "<spec.code>", line 2, in parse',
    ]


@pytest.mark.parametrize(
    ("raised", "reason"),
    [("MemoryError", Reason.OUT_OF_MEMORY), (f"OSError({errno.ENOSPC}, '')", Reason.DISK_FULL)],
)
def test_a_lack_of_memory_or_space_is_no_bad_record(tmp_path, raised, reason):
    write_input(tmp_path, "a")
    job = Job(tmp_path, f"def mapper(p, line): raise {raised}", maxBadRecords=5)
    assert failure_of(job).reason == reason


@pytest.mark.parametrize(
    ("number", "reason"),
    [
        (errno.EDQUOT, Reason.DISK_FULL),
        (errno.EROFS, Reason.STORAGE_ERROR),
        (errno.EIO, Reason.STORAGE_AWAY),
    ],
)
def test_a_failed_write_is_not_blamed_on_job_code(tmp_path, monkeypatch, number, reason):
    def fail(*_, **__):
        raise OSError(number, "no")

    write_input(tmp_path, "a")
    job = Job(tmp_path, MAPPER + REDUCER, memory=0, maxBadRecords=5)
    job.after = lambda _: monkeypatch.setattr(Disk, "make_folder", fail)
    assert failure_of(job).reason == reason


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


HARM = {
    "removed": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-24]),
    "block": lambda path: flip(path, 18),
    "block size": lambda path: flip(path, 11),
    "index": lambda path: flip(path, -160),
}


@pytest.mark.parametrize("harm", HARM.values(), ids=HARM)
def test_a_reduce_names_all_lost_files_at_once(tmp_path, harm):
    write_input(tmp_path, "abcde")
    job = Job(tmp_path, MAPPER + REDUCER, input={"splitSize": 2}, reducers=1)
    job.after = lambda stage: [harm(path) for path in job.scratch.glob("map-1/0000[13]-*")]
    error = failure_of(job)
    assert isinstance(error, FilesLostError)
    assert (error.stage, error.indexes) == ("map-1", [1, 3])


@pytest.mark.parametrize("lost", ["reduce-1", "sample-2"])
def test_a_later_step_names_the_file_that_it_lacks(tmp_path, lost):
    write_input(tmp_path, "abc")
    code = """
        from kreduce import Step
        steps = [Step(reducer=lambda k, v: [(k, 1)]), Step(total_order=True)]
    """
    job = Job(tmp_path, code, reducers=2)
    job.after = lambda stage: stage == lost and shutil.rmtree(job.scratch / lost)
    assert failure_of(job).stage == lost


@pytest.mark.parametrize("reaction", ["yield key, 0", "raise ValueError"])
def test_job_code_cannot_swallow_damage(tmp_path, reaction):
    write_input(tmp_path, ["a"] * 100_000)
    code = f"""
        {MAPPER}
        def reducer(key, values):
            try:
                yield key, sum(values)
            except BaseException:
                {reaction}
    """
    job = Job(tmp_path, code, reducers=1)
    job.after = lambda stage: [flip(path, -1000) for path in job.scratch.glob("map-1/*")]
    assert isinstance(failure_of(job), FilesLostError)


def test_map_task_cannot_swallow_bad_input(tmp_path):
    write_input(tmp_path, ["1", "{"])
    code = """
        def map_task(records):
            try:
                yield from records
            except Exception:
                pass
    """
    assert failure_of(Job(tmp_path, code, input={"format": "jsonl"})).reason == Reason.BAD_INPUT


PICKY = """
import kreduce

def mapper(path, line):
    kreduce.count("lines")
    for word in line.split():
        yield "n", int(word)
"""


@pytest.mark.parametrize("format", ["text", "jsonl"])
@pytest.mark.parametrize("reducer", ["", "def reducer(k, values): return ((k, v) for v in values)"])
def test_a_bad_record_is_skipped_whole_and_written_down(tmp_path, reducer, format):
    write_input(tmp_path, ["1 2", "3 x", "4"], [])
    (tmp_path / "in" / "00001.txt").write_bytes(b"5 \xff\n")
    options = {"input": {"splitSize": 10}, "output": {"format": format}}
    job = Job(tmp_path, PICKY + reducer, maxBadRecords=2, **options).run()
    assert [line.rstrip("}")[-1] for line in output_lines(job.output)] == ["1", "2", "4"]
    assert job.counters == {"lines": 2, "kreduce.bad_records": 2, "kreduce.records": 4}
    first, second = map(json.loads, (job.output / "_skipped.jsonl").read_text().splitlines())
    assert (first["place"], first["record"]) == ("in/00000.txt, line 2", "3 x")
    assert "ValueError" in first["error"]
    assert second["place"] == "in/00001.txt, line 1"


@pytest.mark.parametrize("split_size", [2, 100])
@pytest.mark.parametrize(("allowance", "enough"), [(2, 0), (3, 1), ("29.9%", 0), ("30%", 1)])
def test_one_more_bad_record_than_allowed_fails_the_job(tmp_path, allowance, enough, split_size):
    write_input(tmp_path, "1x2y3z4567")
    job = Job(tmp_path, PICKY, maxBadRecords=allowance, input={"splitSize": split_size})
    if enough:
        assert len(output_lines(job.run().output)) == 7
    else:
        assert failure_of(job).reason == Reason.TOO_MANY_BAD_RECORDS


def test_too_large_a_share_of_bad_records_shows_the_first(tmp_path):
    write_input(tmp_path, "1x2y")
    job = Job(tmp_path, PICKY, maxBadRecords="1%", input={"splitSize": 2})
    assert "first, at in/00000.txt, line 2: the mapper raised ValueError" in failure_of(job).message


PACKAGE_HINT = (
    "pip install it; on a cluster, add a package with --requirements FILE or --image,"
    " and your own module with --file or filesFrom)"
)


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("def mapper(p, line): return line, 1", "or return a list of pairs: `[(key, value)]`)"),
        ("def mapper(p, line): open('stop.txt')", "--file or filesFrom)"),
        ("open('stop.txt')", "--file or filesFrom)"),
        ("import no_such_package", PACKAGE_HINT),
        ("def mapper(p, line): import no_such_package", PACKAGE_HINT),
    ],
)
def test_a_hint_ends_in_a_bracket_as_a_place_may_follow(tmp_path, code, hint):
    write_input(tmp_path, "a")
    assert failure_of(Job(tmp_path, code)).message.endswith(hint)


def test_a_path_is_not_taken_for_records():
    with pytest.raises(TypeError, match="not a path"):
        testing.run("wordcount", "l.txt")
