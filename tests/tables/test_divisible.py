"""A join with a `divisible` source spreads a heavy key over tasks, and over calls."""

from collections import Counter

import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import TaskError
from tests.tables.jobs import job_on, table_in

JOIN = """
def join(b, a): return a.join(b, "k", join_type="left outer")
a, b = Input("a"), Input("b")
outputs = [Output(TableStep(reducer=join, source=[b, a], by="k", {}))]
"""
ROWS = 40_000
OTHERS = {"k": [7, *range(500)], "m": range(501)}


def files_with(keys):
    return {"a/1.parquet": {"k": keys, "n": range(len(keys))}, "b/1.parquet": OTHERS}


def joined(keys):
    matches = {key: [key + 1] for key in range(500)} | {7: [0, 8]}
    return Counter((key, n, m) for n, key in enumerate(keys) for m in matches.get(key, [None]))


def rows_of(job):
    return Counter(zip(*table_in(job.output).to_pydict().values(), strict=True))


@pytest.mark.parametrize(("heavy", "is_sorted"), [(7, False), (None, False), (7, True)])
def test_a_key_that_fits_no_call_is_spread_evenly(tmp_path, heavy, is_sorted):
    keys = [heavy if n % 4 else n * 7919 % 601 for n in range(ROWS)]
    keys = sorted(keys) if is_sorted else keys
    options = {"memory": 600 << 10, "reducers": 5}
    with pytest.raises(TaskError, match=r"take more than.*`divisible`"):
        job_on(tmp_path, JOIN.format(""), files_with(keys), **options).run()
    job = job_on(tmp_path, JOIN.format("divisible=a"), files_with(keys), **options).run()
    assert rows_of(job) == joined(keys)
    shares = [len(pq.read_table(part)["n"].unique()) for part in job.output.glob("part-*")]
    assert max(shares) < 1.3 * ROWS / 5


def test_a_sorted_join_stays_in_order_and_has_no_limit(tmp_path):
    keys = [7 if n % 4 else n * 7919 % 601 for n in range(ROWS)]
    code = JOIN.format("divisible=a, total_order=True")
    job = job_on(tmp_path, code, files_with(keys), memory=600 << 10, reducers=3).run()
    assert rows_of(job) == joined(keys)
    assert (found := table_in(job.output)["k"].to_pylist()) == sorted(found)


def test_a_tag_is_divided_behind_a_merge_stage_and_in_a_loop(tmp_path, monkeypatch):
    monkeypatch.setattr("kreduce.plan.planner.is_remote", lambda path: "scratch" in path)
    keys = [7 if n % 4 else n * 7919 % 601 for n in range(ROWS)]
    code = """
tagged = TableStep(lambda t: to("x", t), source=Input("a"))
def join(a, b): return a.select(["k", "n"]).join(b.group_by("k").aggregate([]), "k")
step = TableStep(reducer=join, source=Input("b"), by="k", divisible=tagged["x"])
outputs = [Output(Repeat(step, at_most=2, source=tagged["x"]))]"""
    job = job_on(tmp_path, code, files_with(keys), reducers=17).run()
    assert any(stage.startswith("merge") for stage in job.results)
    assert rows_of(job) == Counter(zip(keys, range(ROWS), strict=True))


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ("reducer=join, source=[a, b], divisible=Input('c')", "one of the very objects"),
        ("reducer=join, source=[a, b], divisible=0", "one of the very objects"),
        ("reducer=join, source=[a, a], divisible=a", "stands twice"),
        ("source=[a, b], divisible=a", "add a `reducer`"),
    ],
)
def test_a_divisible_that_means_nothing_is_refused(tmp_path, step, problem):
    code = JOIN.replace("reducer=join, source=[b, a]", step).format("")
    with pytest.raises(TaskError, match=problem):
        job_on(tmp_path, code, files_with([1])).run()
