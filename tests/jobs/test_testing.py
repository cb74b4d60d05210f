"""`kreduce.testing` runs the real tasks, so it shows what a cluster would."""

import sys
import threading
from pathlib import Path
from types import ModuleType
from unittest.mock import mock_open, patch

import pyarrow as pa
import pytest

from kreduce import testing
from kreduce.model.reasons import Reason
from tests.command import write_job
from tests.jobs.tasks import fails

HEAD = "from kreduce import *\ndef ones(key, word): yield word, 1\n"


def run(code, records):
    return testing.run(write_job(Path(), HEAD + code), records)


def test_a_table_s_reducer_does_not_get_all_keys_at_once():
    code = "steps = [TableStep(reducer=lambda t: t.sort_by('n')[:1], by={})]"
    assert len(run(code.format(["n"]), pa.table({"n": range(100)}))) > 1
    assert run(code.format([]), pa.table({"n": range(100)})) == [(None, {"n": 0})]


@pytest.mark.parametrize("first", ["", "Step(ones, lambda word, ones: [(word, 1)]),"])
def test_a_map_task_does_not_get_all_records_at_once(first):
    code = f"steps = [{first} Step(map_task=lambda records: [(None, len(list(records)))])]"
    counts = [count for _, count in run(code, list("cabde"))]
    assert (sum(counts), len(counts)) == (5, 3)


def test_a_combiner_that_only_works_once_gives_a_wrong_count():
    code = "def reducer(word, ones): yield word, len(list(ones))\nmapper, combiner = ones, reducer"
    assert run(code, ["a"] * 9) == [("a", 3)]


def test_keys_come_in_order_and_the_caller_s_imports_stay_as_they_were():
    code, finders = "def reducer(word, n): yield word, sum(n)\nmapper = ones", [*sys.meta_path]
    assert run(code, list("mzam")) == [("a", 1), ("m", 2), ("z", 1)]
    assert [
        each for each in sys.meta_path if each not in finders and not isinstance(each, type)
    ] == []


def test_an_exception_of_job_code_arrives_unchanged_with_its_frame():
    with pytest.raises(ZeroDivisionError) as caught:
        run("def mapper(key, value): yield key, 1 / value", [0])
    assert (caught.traceback[-1].name, caught.value.__context__) == ("mapper", None)


def test_a_mock_of_open_reaches_only_the_job():
    job = write_job(Path(), "def mapper(key, value): yield value, open('rates').read()")
    module = ModuleType("job")
    exec(job.read_text(), vars(module))
    with patch("builtins.open", mock_open(read_data="x")):
        assert testing.run(module, ["a"]) == [("a", "x")]


def test_a_record_need_not_pickle():
    code = "def mapper(key, lock): yield lock.locked(), 1\ntotal_order = True"
    assert run(code, [threading.Lock()]) == [(False, 1)]


def test_an_empty_input_has_no_columns_to_check_where_against():
    code = "import pyarrow.compute as pc\nrows = Input(where=pc.field('city') != '')\n"
    assert run(code + "outputs = [Output(TableStep(source=rows))]", []) == []


def test_a_dict_always_holds_inputs_by_name():
    assert run("mapper = ones", {"": ["a"]}) == [("a", 1)]
    with fails(Reason.INVALID_JOB, "records of each input"):
        run("mapper = ones", {"a.txt": ["a"]})


def test_a_partitioner_gets_the_step_s_own_number_of_reducers():
    code = "def apart(key, n): return int(key < 'b')\n"
    code += "steps = [Step(ones, lambda key, n: [(key, 1)], partitioner=apart, reducers=2)]"
    assert run(code, list("ab")) == [("b", 1), ("a", 1)]
