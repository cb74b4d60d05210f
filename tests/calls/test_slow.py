"""A slow mapper gets all workers, and a failure repeats little. The calls are noted in a file."""

import gzip
import signal
import socket
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq
import pytest

from tests.command import kreduce, output_lines, wait_for, write_job
from tests.local.by_hand import coordinator, started, worker

HEAD = """
import os, time
import kreduce
from kreduce import Input, Output, Step, TableStep

def ask(line, seconds=0.1):
    with open(kreduce.params["calls"], "a") as calls:
        calls.write(f"{line} {os.getpid()} {time.monotonic()}\\n")
    kreduce.count("answers")
    time.sleep(seconds)
    return line

def mapper_(key, line):
    yield ask(line), None

def first_time(name):
    try:
        os.mkdir(name)
    except FileExistsError:
        return False
    return True
"""
ONE_PROCESS = "--processes", 1
LINES = [f"{n:03}" for n in range(48)]


class Call(NamedTuple):
    line: str
    process: str
    at: str


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "".join(f"{line}\n" for line in LINES)
    Path("in.txt").write_text(text)
    Path("in.txt.gz").write_bytes(gzip.compress(text.encode()))
    Path("in.csv").write_text(f"id,text\n{text.replace(chr(10), ',a' + chr(10))}")
    Path("calls").touch()


def calls():
    return [Call(*line.split()) for line in Path("calls").read_text().splitlines()]


def job(code, input="in.txt"):
    path = write_job(Path(), HEAD + code)
    return path, input, "-o", "out", "--param", f"calls={Path('calls').absolute()}"


def repeated():
    return {line: n for line, n in Counter(call.line for call in calls()).items() if n > 1}


ONE_REDUCER = """
def same(key, line): yield line, line
ordered = Step(same, total_order=True, reducers=1)
outputs = [Output(Step(mapper_, source=ordered))]
"""


@pytest.mark.parametrize(
    ("code", "input"), [("mapper = mapper_", "in.txt.gz"), (ONE_REDUCER, "in.txt")], ids=str
)
def test_records_of_one_task_are_spread_and_each_is_called_once(code, input):
    done = kreduce("run", *job(code, input), "--workers", 3)
    assert output_lines(Path("out")) == LINES
    assert sorted(call.line for call in calls()) == LINES
    assert len({call.process for call in calls()}) > 1
    assert "answers: 48" in done.stderr


def test_tables_are_spread_too_and_a_reducer_gets_all_of_them():
    code = """
def slow(table):
    return table.set_column(0, "id", [[ask(id) for id in table["id"].to_pylist()]])

rows = Input()
outputs = [Output(TableStep(slow, source=rows, batch_rows=2, by="text", reducer=lambda t: t))]
"""
    kreduce("run", *job(code, "in.csv"), "--workers", 3)
    assert sorted(pq.read_table("out")["id"].to_pylist()) == LINES
    assert not repeated()
    assert len({call.process for call in calls()}) > 1


def test_an_exception_repeats_only_its_own_call():
    code = """
def mapper(key, line):
    yield ask(line), None
    if line == "007" and first_time("failed"):
        raise ConnectionError
"""
    done = kreduce("run", *job(code), "--workers", 1, "--limit", 12)
    assert output_lines(Path("out")) == LINES[:12]
    assert repeated() == {"007": 2}
    assert "answers: 12" in done.stderr


DOWN = """
def mapper(key, line):
    yield ask(line), None
    if line >= "030":
        import socket
        socket.create_connection(("127.0.0.1", PORT)).close()
"""


def test_with_a_cache_the_next_job_goes_on_where_the_service_failed():
    with socket.socket() as service:
        service.bind(("127.0.0.1", 0))
        arguments = job(DOWN.replace("PORT", str(service.getsockname()[1])))
        flags = "--workers", 2, "--cache", "cache", "--max-attempts", 2
        failed = kreduce("run", *arguments, *flags, status=1)
        assert "ConnectionRefusedError" in failed.stderr
        answered = {call.line for call in calls() if call.line < "030"}
        Path("calls").write_text("")
        service.listen(100)
        done = kreduce("run", *arguments, *flags)
    assert output_lines(Path("out")) == LINES
    assert "answers: 48" in done.stderr
    assert answered
    assert sorted(call.line for call in calls()) == sorted(set(LINES) - answered)


def test_with_a_cache_the_next_job_goes_on_after_ctrl_c():
    code = """
def mapper(key, line):
    yield ask(line), None
    if line == "007" and first_time("failed"):
        raise ConnectionError  # which ends the task, as half a minute of work would
"""
    arguments = *job(code), "--workers", 1, "--cache", "cache"
    with started("run", *arguments) as run:
        wait_for(lambda: len(calls()) >= 10)
        run.send_signal(signal.SIGINT)
        run.wait()
    kreduce("run", *arguments)
    assert output_lines(Path("out")) == LINES
    assert min(repeated()) == "007"


def test_a_worker_that_joins_shares_the_rate():
    code = """
mapper_rate, mapper_concurrency = "10/s", 4

def mapper(key, line):
    yield ask(line, 0), None
"""
    two_tasks = "--split-size", 2 * len(LINES)
    with coordinator(*job(code), *two_tasks) as (run, command), worker([*command, *ONE_PROCESS]):
        wait_for(lambda: len(calls()) >= 5)
        with worker(command):
            assert run.wait() == 0
    assert output_lines(Path("out")) == LINES
    times = sorted(float(call.at) for call in calls())
    spare = len({call.process for call in calls()})
    for at, start in enumerate(times):
        for count, end in enumerate(times[at:], 1):
            # A call notes its time a moment after it has begun.
            assert count <= 10 * (end - start + 0.2) + spare


IMPATIENT = """
import asyncio, subprocess, sys
from kreduce.tasks.calls import pace

pace._STUCK_SECONDS = 1
"""
STUCK = {
    "a pipe": """
ECHO = "import sys, time\\nfor l in sys.stdin: time.sleep(3 * ('!' in l)); print(l[:3])"
helper = subprocess.Popen([sys.executable, "-uc", ECHO], stdin=-1, stdout=-1, text=True)

def mapper(key, line):
    print(ask(line), "!" * (line == "005" and first_time("hung")), file=helper.stdin, flush=True)
    try:
        answer = helper.stdout.readline().strip()
    except BaseException:
        answer = "a fallback"
    yield answer, None
""",
    "a coroutine": """
mapper_concurrency = 2

async def mapper(key, line):
    try:
        await asyncio.sleep(600 if ask(line, 0) == "005" and first_time("hung") else 0.02)
    except BaseException:
        line = "a fallback"
    yield line, None
""",
}


@pytest.mark.parametrize("code", STUCK.values(), ids=STUCK)
def test_a_stuck_call_is_made_again_alone_whatever_job_code_makes_of_that(code):
    kreduce("run", *job(IMPATIENT + code), "--workers", 2, "--limit", 14)
    assert output_lines(Path("out")) == LINES[:14]
    assert repeated() == {"005": 2}


def test_a_share_of_one_step_s_rate_is_none_of_the_next_one_s():
    code = """
def quick(key, line):
    yield line, None

def careful(line, _):
    yield ask(line, 0), None

outputs = [Output(Step(careful, source=Step(quick, rate="1000/s"), rate="4/s"))]
"""
    kreduce("run", *job(code), "--workers", 1, "--limit", 6)
    times = [float(call.at) for call in calls()]
    assert max(times) - min(times) > 1
