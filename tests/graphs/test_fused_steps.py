"""Map-only steps that run in the tasks of their source give what stages of their own would."""

import textwrap

import msgspec
import pytest

from kreduce.model.reasons import TaskError
from kreduce.model.spec import StepSpec
from kreduce_operator.coordinator.progress import summarise
from tests.calls.restless import handing_over
from tests.command import output_lines
from tests.tasks.driver import Job, write_input

LINES = [f"{n:02}" for n in range(12)]
START = """
import time
import kreduce
from kreduce import Input, Output, Step, to

def by_line(_, line):
    yield line, None

def same(key, value):
    yield key, value
"""


def job_of(folder, code, lines=LINES, **fields):
    write_input(folder, lines)
    return Job(folder, START + textwrap.dedent(code), **fields)


def stages(job):
    return [node.name for node in job.scheduler.history.graph.nodes if node.moves_data]


@pytest.mark.parametrize(
    ("second", "fields", "is_fused"),
    [
        ("Step(same)", {}, True),
        ("Step(same)", {"cache": "cache"}, False),
        ("Step(same)", {"steps": {"2": {"workers": 1}}}, False),
        ("Step(same, workers=1)", {}, False),
        ("Step(same, retries=1)", {}, False),
        ("Step(lambda k, v: [(k, None)] * (1 + kreduce.counters['n']))", {}, False),
    ],
)
def test_a_step_is_fused_unless_it_needs_a_stage(tmp_path, second, fields, is_fused):
    job = job_of(tmp_path, f"steps = [Step(by_line), {second}]", **fields).run()
    assert output_lines(job.output) == LINES
    assert stages(job) == ["map-1", "map-2"][: 2 - is_fused]


def test_a_fused_mapper_gets_what_a_file_would_bring(tmp_path):
    code = """
        import collections, datetime, decimal

        def make(_, line):
            inner, row = [1], {"n": 0}
            for row["n"] in range(2):
                yield row, [inner, inner]
            kept = (0, {"n": 1})
            yield kept
            kept[1]["n"] = 2
            yield 0, {"inner": inner}
            yield (1, (inner,)), {1: inner, 2: inner}
            yield 2**70, [inner, inner, decimal.Decimal(1)]
            yield datetime.date(2020, 1, 2), collections.OrderedDict(a=inner)
            yield [2**70, inner, inner], bytearray(b"a")
            assert inner == [1]

        def spoil(value):
            for each in list(value.values() if isinstance(value, dict) else value):
                if isinstance(each, list | tuple | dict):
                    spoil(each)
            if isinstance(value, list):
                value.append(0)

        def change(key, value):
            spoil([key, value])
            yield repr(key), repr(value)

        steps = [Step(make), Step(change)]
    """
    outputs = []
    for name, settings in {"fused": {}, "apart": {"2": {"workers": 2}}}.items():
        (tmp_path / name).mkdir()
        job = job_of(tmp_path / name, code, ["a"], steps=settings).run()
        assert len(stages(job)) == 1 + bool(settings)
        outputs.append(output_lines(job.output))
    assert len(outputs[0]) == 8
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("each", [3, 3000, 60_000])
def test_no_mapper_runs_amid_a_call_of_another_and_a_bad_record_leaves_nothing(tmp_path, each):
    code = f"""
        busy = []

        def spread(_, line):
            busy.append(line)
            try:
                yield from ((line, n) for n in range({each}))
                int(line)
            finally:
                busy.clear()

        def pick(line, n):
            assert not busy
            kreduce.count("seen")
            return [(line, None)] * (n == 0)

        steps = [Step(spread), Step(pick)]
    """
    job = job_of(tmp_path, code, ["1", "bad", "2"], maxBadRecords=1).run()
    assert (stages(job), output_lines(job.output)) == (["map-1"], ["1", "2"])
    assert job.counters["seen"] == 2 * each


def test_an_error_names_the_fused_step_and_is_no_bad_record(tmp_path):
    code = """
        def divide(key, _):
            yield key, 1 / int(key)

        steps = [Step(by_line), Step(same), Step(divide, name="shares"), Step(same)]
    """
    with pytest.raises(TaskError, match=r"^step shares: the mapper raised ZeroDivision") as raised:
        job_of(tmp_path, code, LINES * 500, maxBadRecords=1000).run()
    assert raised.value.place == "key '00'"
    assert "1 / int(key)" in raised.value.traceback


@pytest.mark.parametrize("first", ["Step(by_line)", "Step(by_line, once, reducers=1)"])
def test_a_slow_fused_mapper_is_shared_out_and_called_once_a_record(tmp_path, capsys, first):
    code = f"""
        def once(key, _):
            yield key, None

        def slow(key, value):
            print(key)
            time.sleep(0.1 if key < "05" else 0)
            yield key, value

        steps = [{first}, Step(slow), Step(same)]
    """
    job = job_of(tmp_path, code, lines := [f"{n:02}" for n in range(100)])
    job.pulse.spare[0] = 3
    assert output_lines(job.run().output) == lines
    assert sorted(capsys.readouterr().out.split()) == lines
    assert len(job.results[stages(job)[-1]]) > 4


@pytest.mark.parametrize(
    ("first", "stage", "calls"),
    [("Step(slow)", "map-1", 3), ("Step(by_line, slow)", "reduce-1", 5)],
)
def test_an_error_after_slow_calls_is_not_their_task_s(tmp_path, first, stage, calls):
    code = f"""
        def slow(key, _):
            time.sleep(0.1)
            yield key, None

        steps = [{first}, Step(lambda key, _: 1 / 0)]
    """
    job = job_of(tmp_path, code, LINES[:calls])
    with pytest.raises(TaskError, match="step 2: the mapper raised"):
        job.run()
    assert [result.pieces for result in job.results[stage]] == [1]


@pytest.mark.parametrize("seed", range(1, 7))
def test_pairs_and_tags_keep_their_order_wherever_they_are_handed_over(tmp_path, seed):
    code = """
        def twice(key, value):
            for n in "ab":
                yield key + n, value
                yield to("copies", key + n, value)

        first = Step(twice, source=Step(by_line))
        second, aside = Step(twice, source=first), Step(same, source=first["copies"])
        outputs = [Output(second, "a"), Output(second["copies"], "b"), Output(aside, "c")]
    """
    with handing_over(seed):
        job = job_of(tmp_path, code).run()
    once = [line + n for line in LINES for n in "ab"]
    again = [line + n for line in once for n in "ab"]
    written = [sorted((job.output / name).glob("part-*")) for name in "abc"]
    assert [[n for p in each for n in p.read_text().split()] for each in written] == [
        again,
        again,
        once,
    ]
    assert len(stages(job)) == 1


def test_a_fused_step_shows_as_running_and_takes_limits_that_are_added(tmp_path):
    job = job_of(tmp_path, "steps = [Step(by_line), Step(same)]")
    scheduler, seen = job.scheduler, []

    def limit(stage):
        if stage == "plan":
            steps = {"2": StepSpec(workers=1, rate="5/s")}
            before = scheduler.spec
            scheduler.configure(msgspec.structs.replace(before, steps=steps), 0)
            seen.append((scheduler.placement.workers, scheduler.rate))
            seen.append([step.state for step in summarise(scheduler, [], [], "").steps])
            scheduler.configure(before, 0)

    job.after = limit
    job.run()
    assert seen == [(1, 5), ["Running", "Running"]]
