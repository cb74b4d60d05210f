"""Calls that overlap or are tried again give what calls made one after another give."""

import pytest

from kreduce import testing
from kreduce.model.reasons import TaskError
from tests.command import output_lines
from tests.tables import jobs as tables
from tests.tasks.driver import Job, write_input

HEAD = """
import asyncio, collections, threading, time
import kreduce
from kreduce import Output, Step, to

tries = collections.Counter()

def results(line):
    kreduce.count("calls")
    shared = [line]
    yield line, shared
    shared.append("later")
    yield to("odd" if int(line) % 2 else "even", line, shared)
"""
MAPPERS = {
    "threads": """
def mapper(_, line):
    time.sleep(int(line) % 3 / 1000)
    yield from results(line)
    check(line)
""",
    "coroutine": """
async def mapper(_, line):
    await asyncio.sleep(int(line) % 3 / 1000)
    pairs = [*copied(results(line))]
    check(line)
    return pairs

def copied(pairs):
    import copy
    return map(copy.deepcopy, pairs)
""",
    "async generator": """
async def mapper(_, line):
    for pair in results(line):
        await asyncio.sleep(int(line) % 3 / 1000)
        yield pair
    check(line)
""",
}
LINES = [str(n) for n in range(40)]


def run(folder, kind, settings, fails="False", **fields):
    folder.mkdir(exist_ok=True)
    write_input(folder, LINES)
    code = f"""{HEAD}{MAPPERS[kind]}
def check(line):
    tries[line] += 1
    if {fails}:
        raise ConnectionError("reset")

step = Step(mapper, {settings})
outputs = [Output(step, "all"), Output(step["odd"], "odd"), Output(step["even"], "even")]
"""
    job = Job(folder, code, **fields).run()
    parts = {name: sorted((job.output / name).glob("part-*")) for name in ("all", "odd", "even")}
    return {name: "".join(p.read_text() for p in own) for name, own in parts.items()}, job.counters


@pytest.mark.parametrize("kind", MAPPERS)
def test_pairs_tags_and_counters_are_those_of_calls_in_turn(tmp_path, kind):
    plain = run(tmp_path / "plain", "threads", "")
    assert plain[1] == {"calls": 40}
    assert run(tmp_path / "many", kind, "concurrency=7") == plain


@pytest.mark.parametrize(
    ("kind", "concurrency"), [("threads", 1), ("threads", 7), ("async generator", 7)]
)
def test_a_call_that_is_tried_again_leaves_nothing_of_its_first_try(tmp_path, kind, concurrency):
    fails, settings = "line == '17' and tries[line] < 2", f"concurrency={concurrency}, retries=1"
    again = run(tmp_path / "again", kind, settings, fails)
    assert again == run(tmp_path / "plain", "threads", "")


@pytest.mark.parametrize("kind", MAPPERS)
def test_a_record_that_always_fails_is_skipped_once(tmp_path, kind):
    fails, more = "line in ('3', '4')", {"maxBadRecords": 2}
    skipping = run(tmp_path / "many", kind, "concurrency=7", fails, **more)
    assert skipping == run(tmp_path / "plain", "threads", "", fails, **more)
    assert skipping[1]["calls"] == 38


@pytest.mark.parametrize("kind", MAPPERS)
def test_the_last_error_names_the_record(tmp_path, kind):
    with pytest.raises(TaskError, match="ConnectionError: reset") as raised:
        run(tmp_path, kind, "concurrency=7", "line == '17'")
    assert raised.value.place == "in/00000.txt, line 18"


@pytest.mark.parametrize(("setting", "most"), [("", 16), ("mapper_concurrency = 5", 5)])
def test_so_many_calls_are_under_way_and_no_more(tmp_path, setting, most):
    write_input(tmp_path, LINES)
    code = f"""
        import asyncio
        {setting}
        under_way, all_began = 0, asyncio.Event()

        async def mapper(_, line):
            global under_way
            under_way += 1
            await asyncio.sleep(0)
            seen = under_way
            if seen >= {most}:
                all_began.set()
            await all_began.wait()
            under_way -= 1
            yield line, seen
    """
    lines = output_lines(Job(tmp_path, code).run().output)
    assert max(int(line.split()[1]) for line in lines) == most


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_tables_keep_their_order_and_a_failed_one_is_called_again_alone(tmp_path, kind):
    code = f"""
        seen = []

        {kind} double(table):
            seen.append(first := table["n"][0].as_py())
            kreduce.count("rows", len(table))
            if first == 30 and seen.count(30) == 1:
                raise TimeoutError
            return pa.table({{"n": table["n"], "tries": [seen.count(first)] * len(table)}})

        step = TableStep(double, source=Input("a"), batch_rows=10, concurrency=4, retries=1)
        outputs = [Output(step)]
    """
    job = tables.job_on(tmp_path, code, {"a/t.parquet": {"n": range(100)}}).run()
    assert tables.table_in(job.output).to_pydict() == {
        "n": list(range(100)),
        "tries": [1] * 30 + [2] * 10 + [1] * 60,
    }
    assert job.counters == {"rows": 100}


def test_an_async_mapper_runs_in_a_unit_test(tmp_path):
    (path := tmp_path / "job.py").write_text("async def mapper(_, line):\n    yield line, 1\n")
    assert list(testing.run(path, ["a", "b"])) == [("a", 1), ("b", 1)]


@pytest.mark.parametrize(
    ("step", "steps", "problem"),
    [
        ("Step(f, rate='50 a second')", {}, "is not a rate: write one like '50/s'"),
        ("Step(f, rate='0/s')", {}, "is not a rate"),
        ("Step(f, retries=-1)", {}, "retries must be a whole number"),
        ("Step(f, concurrency=0)", {}, "concurrency"),
        ("Step(f, resources={'gpus': 1})", {}, "a dict of cpu, memory and gpu"),
        ("Step(map_task=g, concurrency=4)", {}, "`concurrency` is for the calls of a mapper"),
        ("Step(f, asyncio.sleep)", {}, "only a mapper may be `async def`"),
        (
            "Step(f, name='ask')",
            {"asks": {"workers": 1}},
            "names 'asks', but the steps are named 'ask'",
        ),
        ("Step(map_task=g, name='a')", {"a": {"rate": "1/s"}}, "spec.steps.a: `rate` is for"),
    ],
)
def test_a_bad_setting_is_refused_by_the_plan(tmp_path, step, steps, problem):
    write_input(tmp_path, LINES)
    code = f"{HEAD}\ndef f(key, value): pass\ndef g(records): pass\noutputs = [Output({step})]"
    job = Job(tmp_path, code, steps=steps)
    with pytest.raises(TaskError, match=problem):
        job.run()
    assert not job.results["plan"]


def test_a_rate_under_another_name_is_not_ignored(tmp_path):
    write_input(tmp_path, LINES)
    with pytest.raises(TaskError, match="never reads: name it `mapper_rate`"):
        Job(tmp_path, "rate = '2/s'\ndef mapper(key, line): pass").run()
