"""--limit, --profile, and the keys that skew a stage."""

import json
import re
from functools import partial
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kreduce_client
from kreduce_operator.coordinator.spreads import Spreads
from tests.cli.files import files_in, make_files
from tests.command import kreduce, output_lines, write_job
from tests.tasks.driver import Job


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("pattern", ["in", "in/*.txt"])
def test_a_limit_reads_the_first_records_and_looks_at_few_files(here, pattern):
    make_files(here, {f"in/{n:04}.txt": b"%d\n" % n for n in range(3000)})
    (here / "in/2999.txt").unlink()
    (here / "in/2999.txt").symlink_to("nowhere")  # which a whole listing refuses
    code = """
        total_order = True

        def mapper(path, line):
            assert int(line) < 150
            yield -int(line), None
    """
    job = Job(here, code, input={"paths": [pattern]}, limit=150, reducers=3).run()
    assert output_lines(job.output) == [str(n) for n in range(-149, 1)]


def test_a_limit_that_the_listed_files_cannot_reach_is_said(here):
    make_files(here, {f"in/{n:03}.csv": b"n\n" + b"1\n" * (n == 0) for n in range(200)})
    job = Job(here, "input_format = 'csv'\ndef mapper(p, row): yield None, row", limit=5).run()
    assert "4 records short" in job.scheduler.warnings["short of the limit"]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_limit_holds_for_the_rows_of_each_input_of_tables(here, kind):
    for name in ("a1", "a2", "b"):
        rows = [{"n": f"{name}-{n}"} for n in range(4)]
        pq.write_table(pa.Table.from_pylist(rows), f"{name}.parquet")
        (here / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (here / f"{name}.csv").write_text("n\n" + "".join(row["n"] + "\n" for row in rows))
    code = """
        from kreduce import *
        outputs = [Output(TableStep(source=[Input("a"), Input("b")], by=["n"], total_order=True))]
    """
    inputs = {"a": f"a*.{kind}", "b": f"b.{kind}"}
    found = kreduce_client.run(write_job(here, code), inputs, limit=5).read()["n"].to_pylist()
    assert found == [*(f"a1-{n}" for n in range(4)), "a2-0", *(f"b-{n}" for n in range(4))]


def test_a_limit_never_touches_a_cache_or_replaces_a_full_output(here):
    make_files(here, {"in": b"a\nb\nc\n"})
    run = "run", "wordcount", "in", "--overwrite", "--cache=cache", "-o"
    kreduce(*run, "full")
    before = files_in(here)
    assert "replaces only a trial" in kreduce(*run, "full", "--limit=1", status=1).stderr
    assert files_in(here) == before
    for limit in (1, 2):
        assert "this is a trial" in kreduce(*run, "trial", f"--limit={limit}").stderr
        assert len(output_lines(here / "trial")) == limit
    assert {k: v for k, v in files_in(here).items() if not k.startswith("trial/")} == before
    kreduce(*run, "trial")
    assert files_in(here / "trial") == files_in(here / "full")


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize(
    "step", ["Step(source=Input(format='rows'))", "TableStep(lambda t: t, source=Input())"]
)
def test_only_the_bad_records_before_the_limit_count(here, kind, step):
    lines = {"csv": "n\n1\n2\n8,9\n3\n8,9\n", "jsonl": '{"n":1}\n{"n":2}\n{\n{"n":3}\n{\n'}
    (here / f"in.{kind}").write_text(lines[kind])
    job = write_job(here, f"from kreduce import *\noutputs = [Output({step})]")
    run = partial(kreduce_client.run, job, f"in.{kind}")
    assert len(run(limit=2).read()) == 2
    assert [run(limit=n, max_bad_records=9).counters["kreduce.bad_records"] for n in (3, 4)] == [
        1,
        2,
    ]
    with pytest.raises(kreduce_client.JobFailed, match="line"):
        run(limit=3)


def test_a_limit_counts_the_lines_of_a_streaming_job(here):
    make_files(here, {"in/a": b"1\n2", "in/b": b"3\r\n4\r\n5\r\n"})
    flags = "-input", "in", "-output", "out", "-mapper", "cat", "-numReduceTasks", "0"
    kreduce("streaming", *flags, "--set", "limit=4")
    assert [line.strip() for line in output_lines(here / "out")] == ["1", "2", "3", "4"]


@pytest.mark.parametrize("pattern", ["out/kept", "out/kept/part-*", "out"])
def test_a_job_that_reads_the_output_of_a_trial_fails(here, pattern):
    make_files(here, {"in": b"a\nb\n"})
    code = "from kreduce import *\noutputs = [Output(Step(source=Input()), 'kept')]"
    for limit, is_trial in ((["--limit=1"], True), ([], False)):
        kreduce("run", write_job(here, code), "in", "-o", "out", "--overwrite", *limit)
        said = kreduce("run", "wordcount", pattern, status=int(is_trial)).stderr
        assert ("output of a trial" in said) == is_trial


def test_a_profile_names_the_slowest_function_of_each_stage(here):
    code = """
        import time

        def look_up(line):
            time.sleep(0.5)

        def mapper(path, line):
            yield line, look_up(line)

        def reducer(key, values):
            yield key, time.sleep(0.5)
    """
    make_files(here, {"in": b"a\nb\n"})
    said = kreduce("run", write_job(here, code), "in", "--profile").stderr
    shares = r"[\d.]+ s in tasks: reading \d+%, job code \d+%, shuffle \d+%, writing \d+%.*\n.*%  "
    assert re.search(rf"map-1: {shares}look_up \(job.py\)", said)
    assert re.search(rf"reduce-1: {shares}reducer \(job.py\)", said)


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_a_profile_counts_the_conversion_of_a_reducer_s_rows_as_writing(here, format):
    code = """
        import time
        from collections.abc import ValuesView
        from functools import partial

        class Slow(ValuesView):  # with built-ins alone, so that no frame is the job's
            isoformat = staticmethod(partial(time.sleep, 1))
            __iter__ = staticmethod(partial(map, time.sleep, [1]))

        def reducer(key, values):
            yield key, Slow({})
    """
    make_files(here, {"in": b"a\n"})
    said = kreduce("run", write_job(here, code), "in", "--profile", f"--output-format={format}")
    assert int(re.findall(r"reduce-1: .*shuffle (\d+)%", said.stderr)[-1]) < 30


@pytest.mark.parametrize(
    ("step", "named"),
    [
        ("Step(by_key, first, source=rows)", "'hot'"),
        ("Step(by_key, lambda key, a, b: (), source=[rows, Step(source=rows)])", "'hot'"),
        ("TableStep(reducer=lambda table: None, source=rows, by=['k'])", "k='hot'"),
    ],
)
def test_the_heaviest_key_is_named_only_if_its_stage_is_skewed(here, capfd, step, named):
    code = f"""
        from kreduce import *
        rows, by_key, first = Input(format="rows"), lambda _, r: [(r["k"], r)], lambda k, v: ()
        outputs = [Output({step})]
    """
    for hot, expected in {0: [], 5000: [named]}.items():
        (here / "in.csv").write_text("k\n" + "hot\n" * hot + "".join(f"{n}\n" for n in range(3000)))
        job = kreduce_client.run(write_job(here, code), "in.csv", reducers=4, profile=True)
        skew = job.outcome.progress.skew[-1]
        assert [(each.key, each.task) for each in skew.heaviest_keys] == [
            (key, skew.largest_task) for key in expected
        ]
        # Keys are users' data: without a profile they are in the task's log, and not in the status.
        capfd.readouterr()
        job = kreduce_client.run(write_job(here, code), "in.csv", reducers=4)
        assert "'hot'" not in repr(job.outcome.progress)
        assert re.findall(r"heaviest keys: (\S+)", capfd.readouterr().err) == expected


def test_running_out_of_memory_names_the_field_and_the_flag(here):
    job = write_job(here, "def mapper(path, line):\n    raise MemoryError")
    said = kreduce("run", job, job, "--max-attempts=1", status=1).stderr
    assert "raise resources.limits.memory (--memory)" in said


def test_a_hot_key_that_ends_after_a_restart_of_the_operator_still_stands_out():
    def finish(spreads, task, size):
        span = SimpleNamespace(stage="reduce-1", task=task, start=0, end=size, size=size)
        spreads.add(span, {f"key {task}": size})

    before = Spreads([])
    for task in range(5):
        finish(before, task, 10)
    finish(after := Spreads(before.skew()), 5, 90)
    (skew,) = after.skew()
    assert (skew.tasks, skew.median_bytes, skew.largest_task) == (6, 10, 5)
    assert skew.heaviest_keys[0].key == "key 5"
