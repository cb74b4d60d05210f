"""What job code may do: threads, processes, and slips that are refused."""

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
def test_a_pool_works_with_every_start_method_and_its_counts_count(method, job):
    write_job(Path(), POOL)
    done = run(job, "--param", "power=2", "--param", f"method={method}")
    assert done.stdout == "sum\t13\n"
    assert done.stderr == "calls: 2\n"


def test_a_pool_that_outlives_its_task_counts_each_call_once():
    code = """
        import functools, multiprocessing, os, kreduce
        pool = functools.cache(lambda: multiprocessing.get_context("fork").Pool(1))

        def work(line):
            kreduce.count("calls")
            kreduce.count("half", int(line) / 2)

        def mapper(path, line):
            pool().apply(work, [line])
            if line == "3" and not os.path.exists("failed"):
                os.mkdir("failed")
                raise ValueError
    """
    assert run(code, "--split-size", 2, "--workers", 1).stderr.endswith("calls: 2\nhalf: 2.5\n")


def test_a_child_may_count_while_the_task_goes_on():
    code = """
        import functools, multiprocessing, kreduce
        pool = functools.cache(lambda: multiprocessing.get_context("fork").Pool(1))

        def work():
            for _ in range(20_000):
                kreduce.count("n")

        def splitter(path, file):
            done = pool().apply_async(work)
            while not done.ready():
                yield path, ""

        def mapper(path, line):
            return []
    """
    assert "\nn: 20000\n" in "\n" + run(code, "--max-bad-records", 1).stderr


def test_any_python_that_job_code_starts_counts_but_not_for_a_skipped_record():
    code = """
        import subprocess, sys

        def mapper(path, line):
            subprocess.run([sys.executable, "-c", f"import kreduce; kreduce.count('sum', {line})"])
            assert line == "2"
    """
    assert "sum: 2\n" in run(code, "--max-bad-records", 1).stderr


@pytest.mark.parametrize(
    ("statement", "lost"),
    [
        ("open('plot.png', 'w').close()", "plot.png"),
        ("os.makedirs('a/b', exist_ok=True), open('a/b/c', 'w').close()", "a/b/c"),
        ("open('lookup', 'a').write('more')", "lookup"),
        ("open('lookup', 'w').write('b')", "lookup"),
        ("open('.state', 'w').close()", ".state"),
        ("open('lookup.lock', 'w').close()", ""),
        ("open('scratch', 'w').close(), os.remove('scratch')", ""),
        ("open(kreduce.params['home'] + '/plot.png', 'w').close()", ""),
        ("open('lookup').read(), open('index').read()", ""),
    ],
)
def test_a_file_that_would_vanish_with_the_shipped_ones_fails_the_job(statement, lost):
    code = f"""
        import os, kreduce
        open("index", "w").write("made as the job is loaded")

        def mapper(path, line):
            {statement}
    """
    Path("lookup").write_text("a")
    done = run(code, "--file", "lookup", "--param", f"home={Path.cwd()}", status=int(bool(lost)))
    assert (f"job code wrote {lost} into" in done.stderr) == bool(lost)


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
