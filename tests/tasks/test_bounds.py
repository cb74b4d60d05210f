"""Memory and open files stay bounded, however much data there is."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import output_lines
from tests.tasks.driver import write_input

LIMIT = 80 << 20
RUN = """
import pathlib, resource, sys
from tests.tasks.driver import Job

resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
folder, code, memory, split_size = sys.argv[1:]
options = {"input": {"splitSize": int(split_size)}, "reducers": 1}
Job(pathlib.Path(folder), code, memory=int(memory), **options).run()
if sys.platform == "linux":  # there, ru_maxrss starts at that of the parent
    print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024)
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
COUNT = "\ndef reducer(key, values): yield key, sum(1 for _ in values)"


def peak_memory(folder, code, memory=LIMIT, split_size=1000):
    command = [sys.executable, "-c", RUN, *map(str, (folder, code, memory, split_size))]
    return int(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


@pytest.mark.parametrize("ordered", [False, True])
def test_one_key_may_have_more_values_than_fit_in_memory(tmp_path, ordered):
    write_input(tmp_path, "a")
    code = "def mapper(p, line): return ((line, f'{-n:0400}') for n in range(300_000))"
    assert peak_memory(tmp_path, f"{code}\nsort_values = {ordered}{COUNT}") < LIMIT
    assert output_lines(tmp_path / "out") == ["a\t300000"]


def test_there_may_be_more_keys_than_fit_in_memory(tmp_path):
    write_input(tmp_path, "a")
    code = """
def mapper(path, line):
    return ((n * 7919 % 2_000_003, 1) for n in range(2_000_003))

def reducer(key, values):
    global expected
    assert (key, *values) == (expected, 1)
    expected += 1
    return [(key, None)] if key > 2_000_000 else []

expected = 0
"""
    assert peak_memory(tmp_path, code) < LIMIT
    assert output_lines(tmp_path / "out") == ["2000001", "2000002"]


def test_a_reduce_reads_more_files_than_it_may_open_and_keeps_their_order(tmp_path):
    write_input(tmp_path, [f"{n:03}" for n in range(300)])
    code = "def reducer(path, lines): return ((None, line) for line in lines)"
    peak_memory(tmp_path, code, memory=1 << 20, split_size=4)
    assert output_lines(tmp_path / "out") == [f"{n:03}" for n in range(300)]
