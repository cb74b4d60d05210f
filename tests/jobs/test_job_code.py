"""What job code may do: threads, processes, and slips that get a warning."""

import subprocess
from pathlib import Path

import pytest

from tests.command import KREDUCE, kreduce, write_job


def run(code, *arguments, status=0):
    Path("in").write_text("2\n3\n")
    job = write_job(Path(), code) if "\n" in code else code
    return kreduce("run", job, "in", "--workers", 1, *arguments, status=status, timeout=120)


def test_counts_from_many_threads_are_exact():
    code = """
        import sys, kreduce
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-6)

        def mapper(path, line):
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda _: [kreduce.count("n") for _ in range(50_000)], range(4)))
    """
    assert run(code).stderr == "n: 400000\n"


POOL = """
    import multiprocessing, kreduce
    POWER = int(kreduce.params["power"])

    class Result(int):
        pass

    def power(n):
        kreduce.count("calls")
        return Result(n ** POWER)

    def map_task(records):
        with multiprocessing.get_context(kreduce.params["method"]).Pool(1) as pool:
            yield "sum", sum(pool.map(power, [int(line) for _, line in records]))
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("job", ["job.py", "job"])
def test_a_pool_works_with_every_start_method_and_its_counts_get_a_warning(method, job):
    write_job(Path(), POOL)
    done = run(job, "--param", "power=2", "--param", f"method={method}")
    assert done.stdout == "sum\t13\n"
    assert "warning: kreduce.count was called in a child process" in done.stderr


@pytest.mark.parametrize(
    ("child", "status"), [("sys.exit(3)", 3), ("1 / 0", 1), ("return [('child', 1)] * 99_999", 1)]
)
@pytest.mark.parametrize("allowed", [0, 5])
def test_a_forked_child_ends_where_it_leaves_job_code(child, status, allowed):
    code = f"""
        import os, sys

        def mapper(path, line):
            if os.fork() == 0:
                {child}
            return [(line, os.waitstatus_to_exitcode(os.wait()[1]))]
    """
    assert run(code, "--max-bad-records", allowed).stdout == f"2\t{status}\n3\t{status}\n"


def test_a_task_may_close_its_standard_output_and_the_next_may_still_print():
    code = """
        import sys

        def mapper(path, line):
            sys.stdout.close()
            yield "all", 1

        def reducer(key, ones):
            print("reducing")
            yield key, sum(ones)
    """
    done = run(code, "--max-attempts", 1)
    assert (done.stdout, done.stderr) == ("all\t2\n", "reducing\n")


def test_a_full_disk_under_the_commands_output_is_one_line():
    with open("/dev/full", "w") as full:
        command = [KREDUCE, "run", "wordcount", __file__]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr == "kreduce: cannot write the result: No space left on device\n"


@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize(
    ("result", "shown", "warned"),
    [
        ("max(values), sum(values)", "[3,0]", True),
        ("next(values), sum(values)", "[2,3]", False),
        ("list(iter(lambda: list(islice(values, 5)), []))", "[[2,3]]", False),
    ],
)
def test_reading_the_values_twice_gets_a_warning(sort, result, shown, warned):
    code = f"""
        from itertools import islice
        sort_values = {sort}
        mapper = lambda path, line: [(None, int(line))]

        def reducer(key, values):
            yield None, ({result})
    """
    done = run(code)
    assert done.stdout == f"{shown}\n"
    assert ("warning: reducer read `values` a second time" in done.stderr) == warned


@pytest.mark.parametrize("name", ["docs", "never"])
def test_reading_a_counter_of_an_older_step_gets_a_warning(name):
    code = f"""
        import kreduce

        def first(path, line):
            kreduce.count("docs")
            yield None, line

        def third(key, line):
            yield line, kreduce.counters[{name!r}]

        steps = [kreduce.Step(first), kreduce.Step(), kreduce.Step(third)]
    """
    done = run(code)
    assert done.stdout == "2\t0\n3\t0\n"
    assert ("warning: step 3 read kreduce.counters[" in done.stderr) == (name == "docs")
