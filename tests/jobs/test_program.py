import subprocess
import sys

import numpy as np
import pytest

import kreduce
from kreduce import testing
from kreduce.model.reasons import Reason
from tests.command import write_job
from tests.jobs.tasks import fails

MAPPER = "def mapper(k, v): yield v, 1\n"
STEP = "import kreduce\nstep = kreduce.Step()\n"


def run(folder, source, records=("a",), **params):
    return testing.run(write_job(folder, source), records, params)


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("x = 1", "none of"),
        (MAPPER + "def reduce(k, v): yield k, 1", "`reducer`"),
        (MAPPER + "def reduce(k, v): yield k, 1\ncombiner = reduce", "`reducer`"),
        (MAPPER + 'def reduce(k, v): pass\nif __name__ == "__main__": reduce(1, [])', "`reducer`"),
        (MAPPER + "def reduce_fn(k, v): yield k, 1", "`reducer`"),
        (MAPPER + "def reduser(k, v): yield k, 1", "`reducer`"),
        (MAPPER + "INPUT_FORMAT = 'csv'", "`input_format`"),
        ("class Mapper: pass", "`mapper`"),
        ("def map(k, v): yield k, list(map(int, v))\ntotal_order = True", "`mapper`"),
        (MAPPER + STEP + "steps = [step]", "`steps` and `mapper`"),
        (MAPPER + "map_task = list", "keep one"),
        ("total_order = True\npartitioner = max", "partitioner"),
        ("reducer = 3", "must be a function"),
        ("input_format = 'xml'", "jsonl"),
        ("output_schema = {'a': int}", "pyarrow.Schema"),
        ("steps = []", "must be a list"),
        ("steps = [len]", "step 1"),
        (STEP + "steps = [step, kreduce.Repeat(step, at_most=0)]", "step 2: at_most"),
        (STEP + "steps = [kreduce.Repeat([step])]", "one kreduce.Step"),
        ("import no_such_helper", "--file or filesFrom"),
        ("import kreduce\nX = kreduce.params['depth']", "--param depth="),
        ("raise SystemExit(3)", "SystemExit"),
        ("def mapper(:", "SyntaxError"),
    ],
)
def test_a_job_that_cannot_be_meant_is_refused(tmp_path, source, told):
    with fails(Reason.INVALID_JOB, told):
        run(tmp_path, source)


@pytest.mark.parametrize(
    "more",
    [
        "from functools import reduce\nfrom collections.abc import Mapping",
        "def combine(a, b): return a + b\nTWO = combine(1, 1)",
        "def helper(text):\n    partition = text.partition(',')\n    step = 1",
        "from functools import reduce\nclass Model:\n    def reduce(self): pass",
    ],
)
def test_imports_and_helpers_are_no_near_misses(tmp_path, more):
    assert run(tmp_path, MAPPER + more) == [("a", 1)]


def test_a_failure_to_load_shows_the_users_lines_alone(tmp_path):
    with fails(Reason.INVALID_JOB, "ZeroDivisionError") as caught:
        run(tmp_path, "x = 1\ny = x / 0\n")
    assert caught.value.traceback.count("File ") == 1
    assert 'job.py", line 2' in caught.value.traceback
    assert "y = x / 0" in caught.value.traceback


def test_an_unknown_app_lists_the_bundled_ones():
    with fails(Reason.INVALID_JOB, "wordcont", "pagerank"):
        testing.run("wordcont", [])


def test_importing_the_job_api_imports_nothing_else():
    code = "import sys; a = set(sys.modules); import kreduce; print(*set(sys.modules) - a)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) <= {
        "kreduce",
        "kreduce.api",
        "kreduce.api.graph",
        "kreduce.api.task_state",
        "kreduce.api.child_counts",
        "__future__",
    }


def counting(*calls):
    job = type(sys)("job")

    def mapper(key, call):
        kreduce.count(*call)

    job.mapper = mapper
    return testing.run(job, [("key", call) for call in calls]).counters


def test_counters_add_ints_and_floats():
    counters = counting(("a",), ("a", True), ("b", 0.5), ("b", -2), ("c", 1e300))
    assert counters == {"a": 2, "b": -1.5, "c": 1e300}
    assert type(counters["a"]) is int


def test_a_counter_keeps_the_fraction_of_an_array_of_one_number():
    counters = counting(("loss", np.array(0.75)), ("rows", np.array(2)))
    assert repr(counters) == "{'loss': 0.75, 'rows': 2}"


@pytest.mark.parametrize(
    "call",
    [
        ("a", float("nan")),
        ("a", float("inf")),
        ("a", 2**63),
        ("a", "1"),
        ("kreduce.a",),
        (1,),
        ("",),
    ],
)
def test_a_counter_takes_a_name_of_its_own_and_a_finite_number(call):
    with pytest.raises((ValueError, TypeError), match="counter"):
        counting(call)


def test_counters_have_stated_limits():
    most = [(f"{n:0128}",) for n in range(256)]
    assert len(counting(*most)) == 256
    with fails(Reason.LIMIT_EXCEEDED, "256 counters"):
        counting(*most, ("one more",))
    with fails(Reason.LIMIT_EXCEEDED, "128 characters"):
        counting(("x" * 129,))


HALVING = """
    import kreduce

    def halve(key, n):
        kreduce.count("large", n > 3)
        yield key, n // 2

    done = lambda counters: not counters["large"]
    steps = [kreduce.Repeat(kreduce.Step(halve), done, at_most=int(kreduce.params["rounds"]))]
"""


def test_testing_repeats_until_the_condition_holds(tmp_path):
    output = run(tmp_path, HALVING, [("n", 16)], rounds="4")
    assert (output, output.counters) == ([("n", 1)], {"large": 3})
    with fails(Reason.NOT_CONVERGED):
        run(tmp_path, HALVING, [("n", 16)], rounds="3")


def test_testing_gives_a_debugger_the_jobs_own_exception(tmp_path):
    with pytest.raises(ValueError, match="invalid literal"):
        run(tmp_path, "def mapper(k, v): yield k, int(v)")


def test_testing_takes_equal_keys_as_one_and_new_parameters_each_time(tmp_path):
    records = [(1, "a"), ([2], "b"), (1.0, "c"), ((2,), "d"), (None, "e")]
    output = run(tmp_path, "def reducer(k, v): yield k, ''.join(v)", records)
    assert output == [(None, "e"), (1, "ac"), ([2], "bd")]
    for letter in "ab":
        assert testing.run("grep", ["a", "b"], {"pattern": letter}) == [("input", letter)]


def test_testing_gives_the_reducer_a_named_tuple_as_the_engine_does(tmp_path):
    job = """
        from collections import namedtuple

        Place = namedtuple("Place", "x y")

        def mapper(key, value):
            yield Place(1, 2), value

        def reducer(place, values):
            yield place.x, place.y
    """
    assert run(tmp_path, job) == [(1, 2)]
