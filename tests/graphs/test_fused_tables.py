"""TableSteps that run in the tasks of their source give what stages of their own would."""

import textwrap

import pytest

from kreduce.model.reasons import TaskError
from kreduce.tasks.tables import fused
from tests.graphs.test_fused_steps import stages
from tests.tables.jobs import job_on, table_in

FILES = {f"a/{part}.parquet": {"n": range(10 * part, 10 * part + 10)} for part in range(3)}
A_TASK_A_FILE = {"splitSize": "600"}
ONE, TWO = ["map-first"], ["map-first", "map-second"]
CHAIN = """
first = TableStep(make, source=Input("a"))
second = TableStep(use, source=first)
outputs = [Output(second)]
"""
PLAIN = """
def make(t): return t
def use(t): return t
"""


def chain(folder, functions, graph=CHAIN):
    return job_on(folder, textwrap.dedent(functions) + graph, FILES, A_TASK_A_FILE)


def rows(job, name=""):
    return table_in(job.output / name).to_pydict()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", ONE),
        ("use, ", "use, batch_rows=5, ", TWO),
        ("use, ", "use, workers=1, ", TWO),
        ("make, ", "reducer=make, by='n', reducers=1, ", ["reduce-first", "map-second"]),
        ("outputs", "import urllib.request\noutputs", TWO),
        ("outputs", "URL = 'https://a.test'\noutputs", TWO),
    ],
)
def test_a_step_is_fused_unless_to_start_again_could_be_dear(tmp_path, old, new, expected):
    job = chain(tmp_path, PLAIN, CHAIN.replace(old, new)).run()
    assert rows(job) == {"n": list(range(30))}
    assert stages(job)[-len(expected) :] == expected
    assert not job.scheduler.warnings


@pytest.mark.parametrize(
    "make",
    [
        "return t.cast(pa.schema({'n': 'double'})) if 29 in t['n'].to_pylist() else t",
        "return [t[:9], t[9:].cast(pa.schema({'n': 'double'}))]",
    ],
    ids=["between tasks", "within a task"],
)
def test_a_mapper_gets_the_type_that_all_tables_of_its_source_have_together(tmp_path, make):
    code = f"""
        def make(t): {make}
        def use(t):
            kreduce.count("rows", len(t))
            return pa.table({{"half": pc.divide(t["n"], 2)}})
    """
    job = chain(tmp_path, code).run()
    assert rows(job) == {"half": [n / 2 for n in range(30)]}
    assert (stages(job), job.counters["rows"]) == (TWO, 30)
    assert "differed in their columns or types" in job.scheduler.warnings["unfused"]
    assert len(job.results["plan"]) == 1  # so items are asked for once, and files listed once


def test_a_mapper_may_use_a_column_that_only_another_task_gives(tmp_path):
    code = """
        def make(t): return t.append_column("late", t["n"]) if 29 in t["n"].to_pylist() else t
        def use(t): return t.select(["late"])
    """
    assert rows(chain(tmp_path, code).run()) == {"late": [None] * 20 + list(range(20, 30))}


def test_an_error_of_a_fused_mapper_is_reported_from_its_own_stage(tmp_path):
    job = chain(tmp_path, "def make(t): return t\ndef use(t): return 1 / 0")
    with pytest.raises(TaskError, match="the mapper raised ZeroDivisionError"):
        job.run()
    assert job.scheduler.stage.name == "map-second"


def test_an_error_of_the_source_is_reported_at_once(tmp_path):
    job = chain(tmp_path, "def make(t): return 1 / 0\ndef use(t): return t")
    with pytest.raises(TaskError, match="ZeroDivisionError"):
        job.run()
    assert stages(job) == ONE


def test_a_slow_mapper_gets_a_stage(tmp_path, monkeypatch):
    monkeypatch.setattr(fused, "_TELLING_SECONDS", 0)
    monkeypatch.setattr(fused, "BYTES_A_SECOND", float("inf"))
    code = """
        def make(t): return [pa.table({"n": pa.repeat(1, 1_100_000)})] * 2
        def use(t): return pa.table({"n": [len(t)]})
    """
    job = chain(tmp_path, code).run()
    assert (stages(job), sum(rows(job)["n"])) == (TWO, 6_600_000)


def test_with_no_rows_the_output_has_the_columns_of_the_last_step(tmp_path):
    code = "def make(t): return t[:0]\ndef use(t): return t.rename_columns(['m'])"
    job = chain(tmp_path, code).run()
    assert (stages(job), rows(job)) == (ONE, {"m": []})


def test_a_task_that_is_not_the_first_may_tell_the_columns_of_an_empty_output(tmp_path):
    code = "def make(t): return t[:0] if 29 in t['n'].to_pylist() else None\ndef use(t): return t"
    assert rows(chain(tmp_path, code).run()) == {"n": []}


def test_a_generator_ends_before_the_next_step_can_change_what_it_reads(tmp_path):
    code = """
        state = {}
        def make(t):
            state["n"] = 1
            for _ in range(6):  # more than may wait in memory
                yield pa.table({"n": pa.repeat(state["n"], 1_100_000)})
        def use(t):
            state["n"] = 0
            return pa.table({"n": [pc.sum(t["n"])]})
    """
    job = chain(tmp_path, code).run()
    assert (stages(job), sum(rows(job)["n"])) == (ONE, 3 * 6_600_000)


def test_engines_tags_and_a_shuffle_follow_each_other_in_one_task(tmp_path):
    code = """
        import polars as pl
        def split(t): return [to("low", t.filter("n < 5")), t.select("n, n % 2 as odd")]
        def double(t): return t.with_columns(pl.col("n") * 2)
        def add(t): return t.select("n + 1 as n, odd")
        def total(t): return t.group_by("odd").aggregate([("n", "sum")])
        first = TableStep(split, source=Input("a"), engine="duckdb")
        doubled = TableStep(double, source=first, engine="polars")
        added = TableStep(add, source=doubled, engine="duckdb")
        sums = TableStep(reducer=total, source=added, by="odd", reducers=1)
        low = TableStep(double, source=first["low"], engine="polars")
        outputs = [Output(sums, name="sums"), Output(low, name="low")]
    """
    job = chain(tmp_path, code, "").run()
    assert stages(job) == ["map-first", "reduce-sums"]
    assert rows(job, "low") == {"n": [0, 2, 4, 6, 8]}
    assert dict(zip(*rows(job, "sums").values(), strict=True)) == {0: 435, 1: 465}
