"""A wrong graph is refused by its step's name and line, and writes nothing."""

import pytest

from kreduce.model.reasons import Reason
from kreduce.program.loading import Loader
from kreduce.worker.front_ends import read_program
from kreduce.worker.runner import TaskRunner
from tests.jobs.tasks import fails
from tests.tasks.driver import Job

HEAD = """import kreduce; from kreduce import Input, Output, Repeat, Step, to
def same(key, value): yield key, value
def count(key, values): yield key, len(list(values))
a, b = Input("a"), Input("b")
"""


def job(folder, code, inputs="ab", **options):
    for name in "ab":
        (folder / name).write_text("x\ny\n")
    return Job(folder, HEAD + code, inputs={name: {"paths": [name]} for name in inputs}, **options)


@pytest.mark.parametrize(
    ("code", "inputs", "said"),
    [
        ("outputs = [Output(Step(source=[a, b]))]", "a", "input b (line 4)|--input b="),
        (
            "outputs = [Output(Step(source=a))]",
            "ab",
            "input b|nothing that leads to an output reads it",
        ),
        (
            "joined = Step(reducer=count, source=[a, b])\noutputs = [Output(joined)]",
            "ab",
            "step joined (line 5)|reducer(key, values, values)",
        ),
        (
            "outputs = [Output(a, 'kept'),\n  Output(b, 'Kept')]",
            "ab",
            "output Kept (line 6)|output kept (line 5) has that name",
        ),
        ("outputs = [Output(a), Output(b)]", "ab", "line 5|must name each"),
        ("outputs = [Output(a, '../up')]", "a", "line 5|one folder"),
        ("outputs = [Output(Step([same], source=[a, b], name='two'))]", "ab", "step two|list of 1"),
        ("s = Step(source='a')\noutputs = [Output(s)]", "a", "step s (line 5)|a source is"),
        ("s = Step(source=a)\ns.source = s\noutputs = [Output(s)]", "a", "step s|reads itself"),
        ("s = Step(source=a)", "a", "no `outputs"),
        (
            "outputs = [Output(Step(source=Step(source=a, name='n'), name='N'))]",
            "a",
            "has the name of step n",
        ),
        ("outputs = [Output(a, partition_by=['..'])]", "a", "cannot start with a dot"),
        ("outputs = [Output(a, partition_by=['_day'])]", "a", "readers skip those"),
        ("outputs = [Step(source=a)]", "a", "wrap each source in kreduce.Output"),
        ("outputs = {'a': Output(a)}", "a", "`outputs` is a list"),
        ("total_order = True\noutputs = [Output(a)]", "a", "Step(total_order=...)"),
    ],
)
def test_the_plan_refuses(tmp_path, code, inputs, said):
    refused = job(tmp_path, code, inputs)
    with fails(Reason.INVALID_JOB, *said.split("|")):
        refused.run()
    assert not refused.results["plan"]
    assert not refused.output.exists()


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("s = Step(lambda k, v: [to('odd', k, v)], source=a)", "step['odd']|nothing reads"),
        ("s = Step(same, source=a, side={'n': Step(source=a)})", "'n' of step s|key 'a' twice"),
    ],
)
def test_what_only_running_shows_fails_the_job_at_once(tmp_path, code, said):
    with fails(Reason.INVALID_JOB, *said.split("|")):
        job(tmp_path, f"{code}\noutputs = [Output(s)]", "a").run()


def test_counters_of_a_step_that_is_not_read_are_an_error(tmp_path):
    code = """
first = Step(same, source=a)
second = Step(lambda key, value: [(key, first.counters["n"])], source=b)
outputs = [Output(first, "first"), Output(second, "second")]"""
    with fails(Reason.INVALID_JOB, "`counters` of the step on line 6"):
        job(tmp_path, code).run()


def test_a_step_that_nothing_reads_is_named_in_the_log(tmp_path, capsys):
    job(tmp_path, "idle = Step(same, source=a)\noutputs = [Output(a)]", "a").run()
    assert "nothing reads step idle (line 5)" in capsys.readouterr().err


def test_side_data_that_does_not_fit_says_to_use_a_second_source(tmp_path):
    code = """
big = Step(lambda key, line: (((line, n), bytes(1 << 20)) for n in range(40)), source=b)
outputs = [Output(Step(same, source=a, side={"big": big}))]"""
    with fails(Reason.LIMIT_EXCEEDED, "side data 'big'", "second source"):
        job(tmp_path, code, memory=16 << 20).run()


def test_an_older_job_may_use_the_name_outputs_for_something_else(tmp_path):
    (tmp_path / "in").write_text("x\n")
    done = Job(tmp_path, "outputs = ['a', 'b']\ndef mapper(path, line): yield line, outputs").run()
    assert (done.output / "part-00000").read_text() == 'x\t["a","b"]\n'


@pytest.mark.parametrize("start", ["spare = ", ""])
def test_an_output_that_is_forgotten_is_refused(tmp_path, start):
    with fails(Reason.INVALID_JOB, "output spare (line 5) is not in `outputs`"):
        job(tmp_path, f"{start}Output(a, 'spare')\noutputs = [Output(a, 'all')]", "a").run()


def test_an_output_may_be_left_out_by_a_condition(tmp_path):
    code = (
        "spare = Output(a, 'spare')\noutputs = [Output(a, 'all')] + [spare] * len(kreduce.params)"
    )
    assert sorted(p.name for p in job(tmp_path, code, "a").run().output.glob("[a-z]*")) == ["all"]


def test_a_graph_that_differs_between_processes_is_refused(tmp_path):
    code = """import os
names = ["x", "y"] if os.path.exists("planned") else ["y", "x"]
outputs = [Output(Step(lambda k, v, name=name: [(name, v)], source=a), name) for name in names]"""
    differing = job(tmp_path, code, "a")

    def start_another_process(stage):
        (tmp_path / "planned").touch()
        loader = Loader(differing.settings, str(tmp_path / "other"), differing.pulse, read_program)
        differing.runner = TaskRunner(differing.settings, differing.pulse, 1 << 30, loader)

    differing.after = start_another_process
    with fails(Reason.INVALID_JOB, "fixed order"):
        differing.run()


def test_advice_names_the_field_of_the_one_input_that_it_is_about(tmp_path):
    wrong = job(tmp_path, "outputs = [Output(Step(source=[a, b]))]")
    (tmp_path / "b").write_bytes("Jörg\n".encode("cp1252"))
    with fails(Reason.BAD_INPUT, "set inputs.b.encoding (--set)"):
        wrong.run()
