"""`kreduce run --pdb`, with its commands from a pipe."""

import pytest

from tests.cli.files import make_files
from tests.command import kreduce, write_job

JOBS = {
    "mapper": "def mapper(path, line):\n    x = line * 2\n    STOP\n    yield x, 1",
    "reducer": "def mapper(p, line): yield line, 1\n"
    "def reducer(key, values):\n    x = key * 2\n    STOP\n    yield x, 1",
    "async": "async def mapper(p, line):\n    x = line * 2\n    STOP\n    yield x, 1",
    "threads": "mapper_concurrency = 4\nmapper_rate = '100/s'\n"
    "def mapper(p, line):\n    x = line * 2\n    STOP\n    yield x, 1",
    "table": "from kreduce import Input, Output, TableStep\n"
    "def twice(table):\n    x = table['v'][0].as_py() * 2\n    STOP\n    return table\n"
    "outputs = [Output(TableStep(twice, source=Input()), format='jsonl')]",
    "import": "x = 'a' * 2\nSTOP\ndef mapper(p, line): yield x, 1",
}


def debug(here, source, commands, *flags, status):
    make_files(here, {"in": b"a\n", "in.jsonl": b'{"v": "a"}\n', "two": b"a\nb\n"})
    write_job(here, source)
    flags = flags or ["in.jsonl" if "TableStep" in source else "in"]
    return kreduce("run", "job.py", *flags, "--pdb", input=commands, status=status, timeout=100)


@pytest.mark.parametrize("kind", JOBS)
def test_the_debugger_opens_once_where_job_code_raises(here, kind):
    done = debug(here, JOBS[kind].replace("STOP", "1 / 0"), "p x\nc\n", status=1)
    assert "-> 1 / 0\n(Pdb) 'aa'\n" in done.stderr
    assert done.stderr.count("(Pdb)") == 2
    assert "ZeroDivisionError" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("kind", ["reducer", "async", "import"])
def test_a_job_goes_on_after_a_breakpoint_and_prints_only_its_result(here, kind):
    source = JOBS[kind].replace("STOP", "breakpoint()")
    done = debug(here, source, "p x\nc\n", "in", "--file=two", "--cache=c", status=0)
    assert "(Pdb) 'aa'\n" in done.stderr
    assert done.stdout == "aa\t1\n"


@pytest.mark.parametrize("kind", ["mapper", "async"])
def test_quitting_stops_even_a_job_that_skips_bad_records(here, kind):
    source = JOBS[kind].replace("STOP", "breakpoint()")
    done = debug(here, source, "q\n", "two", "-o=out", "--max-bad-records=9", status=130)
    assert done.stderr.count("(Pdb)") == 1
    assert not (here / "out").exists()


def test_a_failure_outside_job_code_opens_no_debugger(here):
    done = debug(here, "def mapper(path, line)", "", status=1)
    assert "SyntaxError" in done.stderr
    assert "(Pdb)" not in done.stderr
