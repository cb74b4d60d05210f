"""An Input with items, paths or a splitter of its own."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kreduce import testing
from kreduce.inputs import items
from kreduce.model.reasons import Reason
from tests.cache import runs
from tests.command import write_job
from tests.formats.files import write_files
from tests.jobs.tasks import fails
from tests.sources.jobs import pairs_in
from tests.tables.jobs import HEAD, table_in
from tests.tasks.driver import Job


def job_of(input, step="Step(lambda key, value: [(key, value)], source=source)", head=""):
    output = "Output(step, format='parquet' if isinstance(step, TableStep) else 'jsonl')"
    return f"{HEAD}{head}\nsource = Input({input})\nstep = {step}\noutputs = [{output}]\n"


def run(folder, code, **fields):
    return Job(folder, code, inputs={}, output={"overwrite": True}, **fields).run()


@pytest.mark.parametrize("count", [0, 1, 50])
def test_each_item_is_a_record_whose_key_is_its_position(tmp_path, count):
    head = f"""
def days():
    print("called", file=open({str(tmp_path / "calls")!r}, "a"), flush=True)
    day = {{}}
    for day["n"] in range({count}):
        yield day
"""
    job = run(tmp_path, job_of("items=days", head=head))
    assert pairs_in(job.output) == [(n, {"n": n}) for n in range(count)]
    assert (len(job.results["map-step"]) > 2) == (count == 50)
    assert (tmp_path / "calls").read_text() == "called\n"


def test_items_serve_a_trial_a_sort_a_table_and_side_data(tmp_path):
    endless = job_of("items=itertools.count(5)", head="import itertools")
    assert pairs_in(run(tmp_path, endless, limit=2).output) == [(0, 5), (1, 6)]
    sort = "Step(lambda _, n: [(n, kreduce.side['all'][n])], source=source, total_order=True,"
    sort += " reducers=3, side={'all': Input(items=list('abc'))})"
    assert pairs_in(run(tmp_path, job_of("items=[2, 0, 1]", sort)).output) == [*enumerate("abc")]
    sizes = "TableStep(lambda t: t.append_column('of', [[len(t)] * len(t)]), source=source)"
    found = table_in(run(tmp_path, job_of("items=range(10, 70)", sizes)).output)
    assert found.to_pydict()["value"] == [*range(10, 70)]
    assert found.to_pylist()[1] == {"key": 1, "value": 11, "of": 10}


def test_a_bad_item_is_named_by_its_position(tmp_path):
    code = job_of("items=[1, 0, 2]", "Step(lambda at, n: [(at, 2 // n)], source=source)")
    job = run(tmp_path, code, maxBadRecords=1)
    assert pairs_in(job.output) == [(0, 2), (2, 1)]
    assert "the items, position 1" in (job.output / "_skipped.jsonl").read_text()


def test_a_cached_job_maps_only_new_and_changed_items(tmp_path):
    def ran(days):
        code = job_of("items=days", head=f"def days():\n    return {days}")
        return [index for _, index in runs.checked(tmp_path, code, inputs={}).ran]

    assert ran(["a", "b"]) == [0, 1]
    assert ran(["a", "B", "c"]) == [1, 2]


def test_a_cached_job_sees_an_edit_to_a_function_that_its_items_hold(tmp_path):
    for factor in 10, 1000:
        head = f"import functools\ndef score(n): return n * {factor}\n"
        head += "def sweep(): return [functools.partial(score, 2)]"
        code = job_of("items=sweep", "Step(lambda at, call: [(at, call())], source=source)", head)
        assert pairs_in(runs.run(tmp_path, code, inputs={}).output) == [(0, 2 * factor)]


def test_the_paths_that_a_job_is_started_with_win_over_its_own(tmp_path):
    write_files(tmp_path, {"a.txt": "1", "b.txt": "2", "in/c.txt": "3"})
    for own in "['b.txt', 'a.*']", "lambda: map(pathlib.Path, ['b.txt', 'a.txt'])":
        code = job_of(f"paths={own}", head="import pathlib")
        assert pairs_in(run(tmp_path, code).output) == [("b.txt", "2"), ("a.txt", "1")]
    assert pairs_in(Job(tmp_path, code, output={"path": "o"}).run().output) == [("in/c.txt", "3")]


def test_options_with_no_path_are_for_the_inputs_that_have_their_own(tmp_path):
    write_files(tmp_path, {"a.txt": "é".encode("cp1252")})
    job = Job(tmp_path, job_of("'own', paths='a.txt'"), input={"paths": [], "encoding": "cp1252"})
    assert pairs_in(job.run().output) == [("a.txt", "é")]


def test_a_splitter_is_for_its_own_input_alone(tmp_path):
    write_files(tmp_path, {"a": "1;2", "b": "3;4"})
    head = "def cells(path, file): return ((path, c) for c in file.read().decode().split(';'))"
    step = "Step(source=[source, Input(paths='b')])"
    found = pairs_in(run(tmp_path, job_of("paths='a', splitter=cells", step, head)).output)
    assert found == [("a", "1"), ("a", "2"), ("b", "3;4")]


@pytest.mark.parametrize(
    ("input", "reason", "words"),
    [
        ("", Reason.INVALID_JOB, "was not given"),
        ("items='abc'", Reason.INVALID_JOB, "not a str"),
        ("items={1, 2}", Reason.INVALID_JOB, "with an order"),
        ("items=[lambda: 1]", Reason.INVALID_JOB, "cannot be sent"),
        ("items=[1], format='csv'", Reason.INVALID_JOB, "`format` is for files"),
        ("items=lambda: 1 / 0", Reason.JOB_ERROR, "ZeroDivisionError"),
        ("items=iter(int, 1)", Reason.LIMIT_EXCEEDED, "may have 100 items"),
        ("paths=['none']", Reason.INPUT_NOT_FOUND, "none"),
        ("paths='a', splitter=print, format='csv'", Reason.INVALID_JOB, "keep one"),
    ],
)
def test_a_wrong_input_is_refused(tmp_path, monkeypatch, input, reason, words):
    monkeypatch.setattr(items, "MAX_ITEMS", 100)
    with fails(reason, words):
        run(tmp_path, job_of(input))


def test_a_path_for_an_input_of_items_is_refused(tmp_path):
    with fails(Reason.INVALID_JOB, "has `items`"):
        Job(tmp_path, job_of("items=[1]")).run()


def test_the_manual_s_job_reads_a_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db, db:
        db.execute("create table orders (id integer primary key, total real)")
        db.executemany("insert into orders values (?, ?)", [(n * 999, n / 2) for n in range(50)])
    page = (Path(__file__).parents[2] / "docs/sources.md").read_text()
    code = re.search(r"```python\n(# orders.py.*?)```", page, re.DOTALL)[1]
    found = table_in(run(tmp_path, code, params={"db": str(tmp_path / "shop.db")}).output)
    assert found.to_pylist() == [{"id": n * 999, "total": n / 2} for n in range(50)]


def test_a_unit_test_takes_the_job_s_items_or_its_own(tmp_path):
    job = write_job(tmp_path, job_of("items=['a', 'b']"))
    assert testing.run(job) == [(0, "a"), (1, "b")]
    assert testing.run(job, [(7, "c")]) == [(7, "c")]
