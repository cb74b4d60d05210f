"""What a graph means at its corners, in a real run and in `kreduce.testing` alike."""

from types import ModuleType

import pytest

from kreduce import testing
from kreduce.model.reasons import Reason
from tests.command import kreduce, output_lines, write_job
from tests.graphs.test_wrong_graphs import HEAD
from tests.jobs.tasks import fails
from tests.tasks.driver import Job


def run(folder, code, fields=None, **lines):
    for name, each in lines.items():
        (folder / name).write_text("".join(f"{line}\n" for line in each))
    inputs = {name: {"paths": [name]} for name in lines}
    return output_lines(Job(folder, HEAD + code, inputs=inputs, **fields or {}).run().output)


def run_both_ways(folder, code, **lines):
    exec(HEAD + code, vars(module := ModuleType("job")))
    records = {name: list(each) for name, each in lines.items()}
    tried = [f"{key}\t{value}" for key, value in testing.run(module, records)]
    assert run(folder, code, **lines) == tried
    return tried


def test_the_values_of_a_source_that_lacks_the_key_are_false(tmp_path):
    code = """
def compare(key, left, right): yield key, f"{bool(left)} {bool(right)}"
outputs = [Output(Step(lambda path, line: [(line, 1)], compare, source=[a, b], name="İ"))]"""
    found = run_both_ways(tmp_path, code, a="xy", b="yz")
    assert found == ["x\tTrue False", "y\tTrue True", "z\tFalse True"]


LOOP = """
def tick(key, value): kreduce.count("n"); yield key, value
def report(key, value): yield "n", f"{step.counters['n']} {loop.counters['n']}"
step = Step(tick)
"""


def test_a_repeat_counts_all_rounds_and_its_step_stands_for_it(tmp_path):
    code = "loop = Repeat(step, at_most=9, source=a)\noutputs = [Output(Step(report, source=loop))]"
    assert run_both_ways(tmp_path, LOOP + code, a="x") == ["n\t9 9"]


def test_a_step_that_also_runs_by_itself_has_its_own_counters(tmp_path):
    (tmp_path / "in").write_text("x\n")
    code = "loop = Repeat(step, at_most=9)\nsteps = [step, loop, Step(report)]"
    assert output_lines(Job(tmp_path, HEAD + LOOP + code).run().output) == ["n\t1 9"]


def test_a_reader_that_changes_its_record_leaves_the_others_alone():
    code = """
hidden = Step(lambda path, row: [(None, row.pop("mail"))], source=a)
outputs = [Output(hidden, "hidden"), Output(Step(source=a), "whole")]"""
    exec(HEAD + code, vars(module := ModuleType("job")))
    assert testing.run(module, {"a": [{"mail": "m"}]})["whole"] == [("input", {"mail": "m"})]


@pytest.mark.parametrize("sources", ["[a, b]", "[b, a]"])
def test_a_percentage_of_bad_records_holds_for_each_input(tmp_path, sources):
    code = f"outputs = [Output(Step(lambda path, line: [(int(line), 1)], source={sources}))]"
    lines = {"a": "x1", "b": "1" * 99}
    with fails(Reason.TOO_MANY_BAD_RECORDS, "1 of 2 records of the input a"):
        run(tmp_path, code, {"maxBadRecords": "49%"}, **lines)
    assert len(run(tmp_path, code, {"maxBadRecords": "50%"}, **lines)) == 100


def test_a_partitioned_output_with_no_rows_is_an_input_with_none(tmp_path):
    (tmp_path / "in").write_text("")
    write_job(tmp_path, HEAD + "outputs = [Output(Input(), partition_by=['key'])]")
    kreduce("run", "job.py", "in", "-o", "out", cwd=tmp_path)
    assert kreduce("run", "wordcount", "out", cwd=tmp_path).stdout == ""
