"""What the functions of a TableStep get and may give, and how a wrong one is refused."""

import json
import random
from pathlib import Path
from types import ModuleType

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce import testing
from kreduce.model.reasons import Reason
from tests.command import kreduce, write_job
from tests.jobs.tasks import fails
from tests.tables.jobs import HEAD, job_on, run, table_in, write

NUMBERS = {"a/0.parquet": {"k": [n % 7 for n in range(100)], "n": list(range(100))}}


def run_both_ways(folder, code, files=NUMBERS):
    """The rows of a real run, which `kreduce.testing` must give too."""
    exec(HEAD + code, vars(module := ModuleType("job")))
    tried = testing.run(module, {name[0]: pa.table(table) for name, table in files.items()})
    found = run(folder, code, files, reducers=1).to_pylist()
    assert found == tried.table.to_pylist() == [row for _, row in tried]
    return found


@pytest.mark.parametrize(
    "result",
    [
        "t.to_batches()[0]",
        "[t.slice(0, 3), None, t.slice(3)]",
        "t.to_pandas()",
        "t.to_pandas().set_index('k')",
        "t.to_pandas().set_index('k', drop=False)",
        "__import__('polars').from_arrow(t)",
        "__import__('duckdb').from_arrow(t)",
    ],
)
def test_a_function_may_give_any_kind_of_table(tmp_path, result):
    code = f"outputs = [Output(TableStep(lambda t: {result}, source=Input('a')))]"
    assert run_both_ways(tmp_path, code) == pa.table(NUMBERS["a/0.parquet"]).to_pylist()


def test_a_mapper_gets_consecutive_rows_and_at_most_batch_rows(tmp_path):
    code = """
def ends(t): return pa.table({"first": [t["n"][0]], "rows": [len(t)]})
outputs = [Output(TableStep(ends, source=Input("a"), batch_rows=40))]"""
    found = [tuple(row.values()) for row in run(tmp_path, code, NUMBERS).to_pylist()]
    assert found == [(0, 40), (40, 40), (80, 20)]


def test_tags_side_data_and_loops_carry_tables(tmp_path):
    code = """
def halve(t):
    kreduce.count("left", len(t))
    is_done = pc.less(t["n"], kreduce.side["limit"]["n"][0])
    yield to("done", t.filter(is_done))
    t = t.filter(pc.invert(is_done))
    yield t.set_column(1, "n", pc.divide(t["n"], 2))
step = TableStep(halve, side={"limit": Input("b")})
loop = Repeat(step, until=lambda counters: not counters["left"], source=Input("a"))
outputs = [Output(TableStep(source=loop["done"], by="k", total_order=True))]"""
    files = {"a/0.parquet": {"k": [1, 2, 3], "n": [100, 3, 17]}, "b/0.parquet": {"n": [10]}}
    assert [row["n"] for row in run_both_ways(tmp_path, code, files)] == [6, 3, 8]


def test_a_source_with_no_rows_has_its_columns_and_so_has_the_output(tmp_path):
    code = """
def drop(t): return t[:0].append_column("x", pa.array([], pa.int8()))
nothing = TableStep(drop, source=Input("a"))
def join(a, b): return a.join(b.select(["k", "x"]), "k", join_type="inner")
outputs = [Output(TableStep(reducer=join, source=[Input("a"), nothing], by="k"))]"""
    found = run(tmp_path, code, NUMBERS, reducers=20)
    assert (len(found), found.schema.names, found["x"].type) == (0, ["k", "n", "x"], pa.int8())


def test_a_partition_that_does_not_fit_takes_several_calls_with_whole_keys(tmp_path):
    code = """
def look(t):
    kreduce.count("calls")
    assert t.nbytes <= (1 << 20) // 8
    return t.group_by("k").aggregate([([], "count_all")])
outputs = [Output(TableStep(reducer=look, source=Input("a"), by="k", reducers=1))]"""
    files = {"a/0.parquet": {"k": [n % 5000 for n in range(100_000)]}}
    job = job_on(tmp_path, code, files, memory=1 << 20).run()
    assert table_in(job.output)["count_all"].to_pylist() == [20] * 5000
    assert 12 < job.counters["calls"] < 40


def test_a_key_that_cannot_fit_fails_by_name_and_a_sort_takes_it(tmp_path):
    files = {"a/0.parquet": {"k": ["hot"] * 100_000 + ["cold"], "n": range(100_001)}}
    code = "outputs = [Output(TableStep({}, source=Input('a'), by='k', total_order=True))]"
    with fails(Reason.LIMIT_EXCEEDED, "k='hot'", "`side`", "plain Step"):
        run(tmp_path, code.format("reducer=lambda t: t"), files, memory=1 << 20)
    found = run(tmp_path, code.format("None"), files, memory=1 << 20)
    assert found["n"].to_pylist() == [100_000, *range(100_000)]


def test_a_reducer_can_sort_more_than_2_gib_of_strings(tmp_path):
    code = """
def grow(t):
    for n in range(140):
        yield pa.table({"k": [0] * 16, "n": [-n] * 16, "text": pa.repeat("x" * (1 << 20), 16)})
def measure(t):
    t = t.sort_by("n")
    return t[-1:].append_column("size", [[pc.sum(pc.binary_length(t["text"])).as_py()]])
outputs = [Output(TableStep(grow, measure, source=Input("a"), by="k"))]"""
    assert run(tmp_path, code, NUMBERS, memory=8 << 30)["size"].to_pylist() == [140 << 24]


def test_an_error_of_a_mapper_names_the_rows_and_is_no_bad_record(tmp_path):
    code = """
def check(t): assert t["n"][0].as_py() != 40
outputs = [Output(TableStep(check, source=Input("a"), batch_rows=40))]"""
    with fails(Reason.JOB_ERROR, "AssertionError") as caught:
        run(tmp_path, code, NUMBERS, maxBadRecords=100)
    assert caught.value.place == "a/0.parquet, rows 41 to 80"


@pytest.mark.parametrize(
    ("step", "reason", "text"),
    [
        ("TableStep(reducer=same, source=a)", Reason.INVALID_JOB, "by=['id']"),
        ("TableStep(reducer=same, source=a, by='x')", Reason.INVALID_JOB, "columns are k, n"),
        ("TableStep(reducer=same, source=[a, b], by='k')", Reason.INVALID_JOB, "2 sources"),
        ("TableStep(reducer=first, source=[a, b], by='k')", Reason.INVALID_JOB, "never match"),
        ("TableStep(reducer=first, source=[a, b], by=[['k']])", Reason.INVALID_JOB, "1 lists"),
        ("TableStep(source=b, by='list')", Reason.INVALID_JOB, "cannot be a key"),
        ("TableStep(lambda t: {'n': [1]}, source=a)", Reason.JOB_ERROR, "pyarrow.table()"),
        (
            "TableStep(lambda t: t.to_pandas().groupby('k').agg({'k': 'count'}), source=a)",
            Reason.JOB_ERROR,
            "an index and a column named 'k'",
        ),
        ("TableStep(lambda t: t['n'], source=a)", Reason.JOB_ERROR, "a single column"),
        ("TableStep(lambda t: to('x', t), source=a)", Reason.INVALID_JOB, "step['x']"),
        (
            "TableStep(None, same, combiner=lambda t: t.select(['k']), source=a, by='k')",
            Reason.INVALID_JOB,
            "the columns that it gets",
        ),
    ],
)
def test_a_wrong_step_is_refused_with_its_cause(tmp_path, step, reason, text):
    code = f"""
a, b = Input("a"), Input("b")
same, first = lambda t: t, lambda a, b: a
outputs = [Output(TableStep(source=a), "a"), Output(TableStep(source=b), "b")]
outputs.append(Output({step}, "it"))"""
    with fails(reason, text):
        run(tmp_path, code, NUMBERS | {"b/0.parquet": {"k": ["1"], "list": [[1]]}})


def test_damaged_files_of_tables_are_all_made_again_at_once(tmp_path):
    code = "outputs = [Output(TableStep(source=Input('a'), by='n', total_order=True, reducers=1))]"
    files = {f"a/{n}.parquet": {"n": range(n, 300, 3)} for n in range(3)}
    job, stages = job_on(tmp_path, code, files, {"splitSize": 1500}), []

    def damage(stage):
        stages.append(stage)
        if stage.startswith("map") and stages.count(stage) == 1:
            for path in (job.scratch / stage).iterdir():
                data = bytearray(path.read_bytes())
                data[600] ^= 1
                path.write_bytes(data)

    job.after = damage
    job.run(remake_lost_files=True)
    assert table_in(job.output)["n"].to_pylist() == list(range(300))
    (maps,) = {stage for stage in stages if stage.startswith("map")}
    assert (stages.count(maps), len(job.results[maps])) == (2, 6)


@pytest.mark.parametrize(("by", "rows"), [("'k'", []), ("[]", [{"rows": 0}])])
def test_no_rows_have_no_keys_but_have_a_total(tmp_path, by, rows):
    code = f"""
def count(t): return pa.table({{"rows": [len(t)]}})
outputs = [Output(TableStep(lambda t: t[:0], count, source=Input("a"), by={by}))]"""
    assert run_both_ways(tmp_path, code) == rows
    assert table_in(tmp_path / "out").schema.names == ["rows"]


@pytest.mark.parametrize(("name", "text"), [("a.csv", "total\n1\n"), ("a.jsonl", '{"total": 1}\n')])
def test_a_misspelt_name_in_a_schema_is_refused(tmp_path, name, text):
    code = "outputs = [Output(TableStep(source=Input('a', schema=pa.schema(dict(totl='int8')))))]"
    with fails(Reason.INVALID_JOB, "the column 'totl' of `schema`: it has total"):
        run(tmp_path, code, {f"a/{name}": text})


def test_a_total_order_holds_though_the_reducer_mixes_its_rows(tmp_path):
    code = """
def mix(t): return t.sort_by([("n", "descending")])
outputs = [Output(TableStep(reducer=mix, source=Input("a"), by="k", total_order=True))]"""
    found = [(row["k"], -row["n"]) for row in run_both_ways(tmp_path, code)]
    assert found == sorted((n % 7, -n) for n in range(100))


def test_side_data_joins_whatever_the_layouts_of_the_strings(tmp_path):
    code = """
def join(t): return t.join(kreduce.side["b"], "k")
outputs = [Output(TableStep(join, source=Input("a"), side={"b": Input("b")}))]"""
    files = {"a/0.parquet": {"k": pa.array(["x"], pa.large_string())}, "b/0.csv": "k,v\nx,y\n"}
    assert run(tmp_path, code, files).to_pylist() == [{"k": "x", "v": "y"}]


def test_keys_that_are_as_long_as_documents_still_meet(tmp_path):
    code = """
def count(t): return t.group_by("k").aggregate([([], "count_all")]).select(["count_all"])
outputs = [Output(TableStep(reducer=count, source=Input("a"), by="k", reducers=1))]"""
    files = {"a/0.parquet": {"k": [f"{n % 400:5000}" for n in range(1200)]}}
    assert run(tmp_path, code, files, memory=1 << 20)["count_all"].to_pylist() == [3] * 400


def test_parquet_output_has_dictionaries_for_the_columns_that_repeat(tmp_path):
    ids = [f"{n * 7919 % 5000:032x}" for n in random.Random(1).choices(range(5000), k=20_000)]
    code = "outputs = [Output(TableStep(source=Input('a')))]"
    run(tmp_path, code, {"a/0.parquet": {"id": ids, "unique": range(20_000)}})
    group = pq.read_metadata(tmp_path / "out/part-00000.parquet").row_group(0)
    assert [group.column(n).has_dictionary_page for n in (0, 1)] == [True, False]


def test_libraries_get_the_share_of_the_cpus_that_a_task_has(tmp_path):
    write(tmp_path, NUMBERS)
    code = """
import duckdb, polars
def look(t):
    threads = duckdb.sql("select current_setting('threads')").fetchall()[0][0]
    return pa.table({"threads": [[pa.cpu_count(), polars.thread_pool_size(), threads]]})
outputs = [Output(TableStep(look), format="jsonl")]"""
    write_job(tmp_path, HEAD + code)
    assert json.loads(kreduce("run", "job.py", "a", cwd=tmp_path).stdout)["threads"] == [1, 1, 1]


@pytest.mark.parametrize("rows", [10, 1_200_000])
def test_an_array_may_change_after_it_was_given_and_its_column_widen(tmp_path, rows):
    code = f"""
        import numpy
        def give(t):
            numbers = numpy.zeros({rows}, "int64")
            for n in range(3):
                numbers[:] = n
                yield pa.table({{"n": numbers}})
            yield pa.table({{"n": [0.5]}})
        outputs = [Output(TableStep(give, source=Input("a")))]
    """
    found = run(tmp_path, code, NUMBERS)["n"].value_counts().to_pylist()
    assert [tuple(each.values()) for each in found] == [(0, rows), (1, rows), (2, rows), (0.5, 1)]


def test_a_shuffle_with_partitions_for_many_gibibytes_is_compressed(tmp_path):
    table = pa.table({"k": [n % 3 for n in range(3000)], "text": ["words " * 100] * 3000})
    code = "outputs = [Output(TableStep(reducer=lambda t: t, source=Input('a'), by='k'))]"
    sizes = []
    for reducers in (2, 300):
        folder, keep = tmp_path / str(reducers), {"keep": True}
        job = job_on(folder, code, {"a/0.parquet": table}, reducers=reducers, storage=keep).run()
        assert table_in(job.output).sort_by("k") == table.sort_by("k")
        sizes.append(sum(f.stat().st_size for f in Path(job.settings.scratch).glob("map*/*")))
    assert sizes[0] > table["text"].nbytes > 10 * sizes[1]
