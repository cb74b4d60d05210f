"""Slips that would give a wrong result are refused, and the nearest correct program is not."""

import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import Reason
from tests.command import output_lines
from tests.jobs.tasks import fails
from tests.tasks.driver import Job, write_input

HEAD = """
import heapq, kreduce
from itertools import islice
from kreduce import Input, Output, Repeat, Step, TableStep
def numbers(path, line): yield None, int(line)
def same(key, value): yield key, value
def total(key, values): yield key, sum(values)
"""


@pytest.fixture
def run(tmp_path):
    write_input(tmp_path, [1, 2, 3])

    def run(code, **fields):
        return output_lines(Job(tmp_path, HEAD + textwrap.dedent(code), **fields).run().output)

    return run


READERS = {
    "plain": "steps = [Step(numbers, lambda key, values: [(None, read(values))])]",
    "sorted": "steps = [Step(numbers, lambda k, v: [(None, read(v))], sort_values=True)]",
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "body",
    [
        "return max(values), sum(values)",
        "return [v / sum(values) for v in list(values)]",
        "for v in values: pass\nreturn list(values)",
        "total = sum(values)\nfor v in values: break",
        "return any(v < 2 for v in values) and sum(values)",
        "return 1 in values, list(islice(values, 5))",
        "return list(islice(sorted(values), 2)), sum(values)",
    ],
)
def test_values_cannot_be_read_twice(run, reader, body):
    with fails(Reason.JOB_ERROR, "read once", "values = list(values)"):
        run(f"def read(values):\n{textwrap.indent(body, ' ')}\n{READERS[reader]}")


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("return next(values), sum(values)", "[1,5]"),
        ("return [next(values, 0) for _ in range(4)], list(values)", "[[1,2,3,0],[]]"),
        ("return list(iter(lambda: list(islice(values, 2)), []))", "[[1,2],[3]]"),
        ("return [[v for _, v in zip(range(2), values)] for _ in 'abc']", "[[1,2],[3],[]]"),
        ("for v in values:\n if v > 9: break\nreturn list(values)", "[]"),
        ("values = iter(values)\nreturn sum(values), sum(values)", "[6,0]"),
        ("head = list(islice(values, 5))\nreturn head, list(values)", "[[1,2,3],[]]"),
        ("return next((v for v in values if v > 1), 0), list(values)", "[2,[3]]"),
        ("for n, v in enumerate(values):\n if n > 9: break\nreturn list(values)", "[]"),
        ("return list(zip(values, values))", "[[1,2]]"),
        ("return heapq.nlargest(5, values)", "[3,2,1]"),
    ],
)
def test_values_may_be_read_in_portions(run, reader, body, result):
    assert run(f"def read(values):\n{textwrap.indent(body, ' ')}\n{READERS[reader]}") == [result]


def test_a_task_s_records_cannot_be_read_twice(run):
    with fails(Reason.JOB_ERROR, "records = list(records)"):
        run("def map_task(records):\n yield len(list(records)), len(list(records))")


COUNTING = """
def first(path, line):
    kreduce.count("docs")
    yield None, line
def second(key, line):
    {second}
    yield None, line
def third(key, line):
    yield None, {third}
steps = [one := Step(first), Step(second), Step(third)]
"""


@pytest.mark.parametrize(
    ("second", "third", "said"),
    [
        ("pass", "kreduce.counters['docs']", "STEP.counters['docs']"),
        ("kreduce.count('other')", "kreduce.counters.get('docs', 0)", "STEP.counters['docs']"),
        ("kreduce.count('words')", "kreduce.counters['wrods']", "write 'words'"),
        ("pass", "one.counters['doc']", "write 'docs'"),
        ("kreduce.counters['lines'] += 1", "0", "call kreduce.count('lines')"),
    ],
)
def test_a_counter_cannot_be_read_where_it_is_never_counted(run, second, third, said):
    with fails(Reason.INVALID_JOB, said):
        run(COUNTING.format(second=second, third=third))


@pytest.mark.parametrize(
    ("second", "third", "result"),
    [
        ("line == 'x' and kreduce.count('docs')", "kreduce.counters['docs']", "0"),
        ("line == 'x' and kreduce.count('doc' + line)", "kreduce.counters['docs']", "0"),
        ("pass", "kreduce.counters['errors']", "0"),
        ("pass", "one.counters['docs']", "3"),
    ],
)
def test_a_counter_that_nothing_happened_to_count_is_zero(run, second, third, result):
    assert run(COUNTING.format(second=second, third=third)) == [result] * 3


LOOP = """
def halve(key, n):
    if n > 1:
        kreduce.count("moved")
    yield key, max(1, n // 2)
steps = [Step(numbers), Repeat(Step(halve), until=lambda c: {})]
"""


@pytest.mark.parametrize("until", ["not c['moevd']", "not c.get('changes')"])
def test_until_cannot_go_by_a_counter_that_is_never_counted(run, until):
    with fails(Reason.INVALID_JOB, "never counted"):
        run(LOOP.format(until))


@pytest.mark.parametrize("until", ["not c['moved']", "not (c['errors'] or c['moved'])", "not c"])
def test_until_may_go_by_a_counter_that_the_last_round_left_out(run, until):
    assert run(LOOP.format(until)) == ["1"] * 3


@pytest.mark.parametrize(
    "rest",
    ["combiner=total", "combiner=total, total_order=True", "sort_values=True", "partitioner=min"],
)
def test_what_needs_a_reducer_is_refused_without_one(run, rest):
    with fails(Reason.INVALID_JOB, "`reducer`"):
        run(f"steps = [Step(numbers, {rest})]")


def test_a_total_order_sorts_values_without_a_reducer(run):
    code = "steps = [Step(numbers, total_order=True, sort_values=lambda n: -n)]"
    assert run(code) == ["3", "2", "1"]


JOIN = """
import datetime, decimal
left = Step(lambda path, line: [({}, 1) for n in [int(line)]])
right = Step(lambda path, line: [({}, 1) for n in [int(line)] if {}])
def join(key, a, b): return [(None, 1)] * bool(a and b)
outputs = [Output(Step(reducer=join, source=[left, right]))]
"""


@pytest.mark.parametrize("reducers", [1, 16])
@pytest.mark.parametrize(
    ("left", "right", "said"),
    [
        ("n", "line", "left has int, right has str"),
        ("n if n > 1 else None", "line if n > 1 else None", "left has int, right has str"),
        ("('a', n)", "('a', line)", "left has (str, int), right has (str, str)"),
        ("datetime.date(n, 1, 1)", "datetime.datetime(n, 1, 1)", "date, right has datetime"),
    ],
)
def test_a_join_of_keys_that_never_match_is_refused(run, reducers, left, right, said):
    with fails(Reason.INVALID_JOB, said):
        run(JOIN.format(left, right, True), reducers=reducers)


@pytest.mark.parametrize("reducers", [1, 16])
@pytest.mark.parametrize(
    ("left", "right", "condition", "matches"),
    [
        ("n", "decimal.Decimal(n)", True, 3),
        ("n", "-n", True, 0),
        ("n if n < 3 else line", "line", True, 1),
        ("('a', n)", "('a', None)", True, 0),
        ("n", "None", True, 0),
        ("n", "line", False, 0),
    ],
)
def test_a_join_need_not_find_a_match(run, reducers, left, right, condition, matches):
    assert len(run(JOIN.format(left, right, condition), reducers=reducers)) == matches


@pytest.mark.parametrize(
    "pair",
    [
        r"'a', 'one\ntwo'",
        r"'a\rb', 1",
        r"None, pa.table({'a': ['one\ntwo'], 'b': [1]})",
        r"None, pa.table({'a': ['one\ttwo'], 'b': [1]})",
    ],
)
def test_a_cell_of_text_cannot_break_its_row(run, pair):
    code = f"import pyarrow as pa\ndef mapper(path, line): yield {pair}\n"
    if "pa." in pair:
        code = code.replace("def mapper", "def rows") + "steps = [Step(rows), TableStep()]"
    with fails(Reason.JOB_ERROR, "write jsonl"):
        run(code, output={"format": "text"})
    assert len(run(code, output={"format": "jsonl"})) == 3


@pytest.mark.parametrize(
    ("pair", "lines"),
    [(r"None, 'one\ntwo'", ["one", "two"]), (r"'a\tb', ['c\n']", ['a\tb\t["c\\n"]'])],
)
def test_a_value_that_stands_alone_is_free_text(run, pair, lines):
    assert run(f"def mapper(path, line): yield {pair}") == lines * 3


def test_an_error_on_no_rows_fails_a_total_and_nothing_else(tmp_path):
    pq.write_table(pa.table({"n": pa.array([], pa.int64())}), tmp_path / "in")
    code = HEAD + "steps = [TableStep(reducer=lambda t: t.slice(t['n'][0].as_py()), by={})]"
    with fails(Reason.JOB_ERROR, "the reducer raised IndexError"):
        Job(tmp_path, code.format([]), input={"format": "parquet"}).run()
    done = Job(tmp_path, code.format(["n"]), input={"format": "parquet"}).run()
    assert len(pq.read_table(done.output)) == 0
