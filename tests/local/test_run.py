"""`kreduce run`: results, exit statuses, and what it says when something is wrong."""

import contextlib
import os
import pty
import signal
import subprocess

import pytest

from tests import books
from tests.command import KREDUCE, kreduce, output_lines, wait_for, write_job
from tests.local.by_hand import started
from tests.local.conftest import leftovers, processes_of

COUNTS = ["a\t7", "b\t4", "c\t2"]


@books.needs_books
@pytest.mark.parametrize(("workers", "reducers"), [(1, 1), (1, 10), (4, 1), (4, 10)])
@pytest.mark.parametrize(
    ("app", "separator", "expected"),
    [
        ("wordcount", "\t", books.WORDCOUNT),
        ("wordcount", " ", books.WORDCOUNT_WITH_SPACES),
        ("indexer", " ", books.INDEXER_WITH_SPACES),
    ],
    ids=["wordcount", "wordcount-spaces", "indexer"],
)
def test_the_books_give_the_known_checksum(tmp_path, app, separator, expected, workers, reducers):
    flags = ["--workers", workers, "--reducers", reducers, "--split-size", "64Ki"]
    flags += ["--separator", separator, "-o", tmp_path / "out"]
    kreduce("run", app, "pg-*.txt", *flags, cwd=books.BOOKS)
    assert books.checksum(tmp_path / "out") == expected
    assert len(os.listdir(tmp_path / "out")) == reducers + 1


def test_only_the_result_goes_to_standard_output_and_nothing_is_left(home):
    job = """
    import kreduce
    def mapper(path, line):
        print("looking at", line)
        kreduce.count("lines")
        yield path, kreduce.params["a.b"]
    """
    done = kreduce("run", write_job(home, job), "--param", "a.b=x=1", "in/b.txt")
    assert done.stdout == "in/b.txt\tx=1\n" * 2
    assert done.stderr == "looking at c a b\nlooking at a a c\nlines: 2\n"
    assert (leftovers(home), processes_of(home)) == ([], [])


def test_a_manifest_runs_with_the_files_of_its_config_map(home):
    (home / "job.yaml").write_text("""
kind: ConfigMap
metadata: {name: helpers}
data: {shout.py: "loud = str.upper", skip.txt: b}
---
apiVersion: kreduce.dev/v1
kind: MapReduceJob
spec:
  filesFrom: helpers
  input: {paths: [in]}
  output: {path: out}
  code: |
    from shout import loud
    skip = open("skip.txt").read()
    def mapper(path, line):
        return [(loud(word), 1) for word in line.split() if word != skip]
    def reducer(word, ones):
        yield word, sum(ones)
""")
    kreduce("run", "job.yaml", "--set", "output.separator=|", "--set", "output.path=007")
    assert output_lines(home / "007") == ["A|7", "C|2"]


def test_files_named_like_standard_modules_do_not_break_the_workers(home):
    for name in ("queue", "signal", "grpc"):
        (home / f"{name}.py").write_text("raise SystemExit('imported by mistake')")
    assert kreduce("run", "wordcount", "in").stdout.splitlines() == COUNTS


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("wordcount", "no input"),
        ("nowhere.py in", "cannot read the job nowhere.py"),
        ("wordcount in --reducers 0", "spec.reducers"),
        ("wordcount in --split-size 12kb", "'12kb' is not a size"),
        ("wordcount in --set maxAttemps=2", "maxAttemps"),
        ("wordcount in --set app.x=2", "app has no fields"),
        ("wordcount in --param novalue", "NAME=VALUE"),
        ("wordcount in --set resources.limits.memory=lots", "'lots' is not a size"),
        ("wordcount in --workers 0", "--listen"),
        ("wordcount in --listen nonsense", "HOST:PORT"),
        ("wordcount in --file nowhere.txt", "nowhere.txt is not a file"),
    ],
)
def test_a_wrong_call_exits_with_2(home, arguments, said):
    done = kreduce("run", *arguments.split(), status=2)
    assert said in done.stderr
    assert "Traceback" not in done.stderr
    assert leftovers(home) == []


@pytest.mark.parametrize(
    ("job", "source", "said"),
    [
        ("def mapper(p, line): yield line, 1", "nowhere/*.txt", ["nowhere/*.txt"]),
        ("def mapper(p, line)\n  pass", "in", ["SyntaxError", 'job.py", line 1']),
        ("def mapper(p, line): yield line, 1 / 0", "in/b.txt", ["1 / 0", "in/b.txt"]),
        ("def mapper(p, line): yield 'ab'", "in/b.txt", ["pair", "'ab'"]),
        ("import os\ndef mapper(p, line): os.abort()", "in/b.txt", ["signal 6", "in/b.txt"]),
        ("def reducer(key, values): yield key, len(values)", "in", ["list(values)"]),
        ("def mapper(p, line): raise OSError(chr(27) + '[2J')", "in", [r"OSError: \x1b[2J at"]),
    ],
    ids=["missing path", "syntax error", "exception", "not a pair", "crash", "len", "escape"],
)
def test_a_failed_job_gives_one_message_and_no_output(home, job, source, said):
    done = kreduce("run", write_job(home, job), source, "-o", "deep/out", status=1)
    assert all(part in done.stderr for part in said), done.stderr
    assert done.stderr.count("kreduce: ") == 1
    assert done.stderr.count("Traceback") <= 1
    assert (done.stdout, leftovers(home)) == ("", [])


def test_a_job_that_cannot_load_is_not_tried_again(home):
    job = write_job(home, "print('loading')\nimport nowhere\ndef mapper(p, line): pass")
    assert kreduce("run", job, "in", status=1).stderr.count("loading\n") == 1


def test_existing_output_is_refused_and_kept_unless_overwritten(home):
    kreduce("run", "wordcount", "in", "-o", "out", "--reducers", 3)
    assert "overwrite" in kreduce("run", "indexer", "in", "-o", "out", status=1).stderr
    assert sorted(output_lines(home / "out")) == COUNTS
    kreduce("run", "wordcount", "in/b.txt", "-o", "out", "--overwrite")
    assert output_lines(home / "out") == ["a\t3", "b\t1", "c\t2"]


STUCK = """
    import os, subprocess
    def mapper(path, line):
        helper = subprocess.Popen(["sleep", "600"])
        print("stuck")
        helper.wait()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_process_and_no_file(home, number):
    arguments = ["run", write_job(home, STUCK), "in", "-o", "out", "--split-size", 1]
    with started(*arguments, start_new_session=True) as run:
        assert run.stderr.readline() == "stuck\n"
        os.killpg(run.pid, number)
        assert run.wait(30) == 130
        assert "Traceback" not in run.stderr.read()
    assert leftovers(home) == []
    wait_for(lambda: not processes_of(home), seconds=5)


def test_workers_end_when_the_command_is_killed(home):
    with started("run", write_job(home, STUCK), "in") as run:
        assert run.stderr.readline() == "stuck\n"
        assert len(processes_of(home)) == 4
    wait_for(lambda: not processes_of(home))
    assert leftovers(home) == []


def test_a_terminal_gets_a_bar_for_each_stage(home):
    ours, theirs = pty.openpty()
    with subprocess.Popen([KREDUCE, "run", "wordcount", "in", "-o", "out"], stderr=theirs) as run:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal tells of its end
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert run.returncode == 0
    assert all(part in shown.decode() for part in ("map-1", "reduce-1", "━", "1/1"))
