"""Each record of the input is read once, or is counted as skipped, or the job fails."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.model.reasons import Reason
from tests.cache.runs import write
from tests.command import output_lines
from tests.jobs.tasks import fails
from tests.tasks.driver import Job

PATHS = "def mapper(path, line): yield path, line"
HEAD = "import pyarrow as pa, pyarrow.compute as pc\nfrom kreduce import *\n"


@pytest.mark.parametrize("path", ["trial", "trial/part-*", "trial/part-00000", "t*"])
def test_a_trial_s_output_is_the_input_only_of_another_trial(tmp_path, path):
    write(tmp_path, {"in": "a\nb\n"})
    Job(tmp_path, PATHS, limit=1, output={"path": "trial"}).run()
    with fails(Reason.BAD_INPUT, "trial: is the output of a trial"):
        Job(tmp_path, PATHS, input={"paths": [path]}).run()
    assert (
        len(output_lines(Job(tmp_path, PATHS, input={"paths": [path]}, limit=5).run().output)) == 1
    )


def test_a_trial_that_the_pattern_leaves_out_does_no_harm(tmp_path):
    write(tmp_path, {"in/a.txt": "a\n", "in/trial/part-00000": "b\n", "in/trial/_LIMITED": "1"})
    done = Job(tmp_path, PATHS, input={"paths": ["in/**/*.txt"]}).run()
    assert output_lines(done.output) == ["in/a.txt\ta"]


@pytest.mark.parametrize("path", ["in", "in/*", "in/**/*"])
@pytest.mark.parametrize(
    ("link", "target", "read"),
    [
        ("in/latest", "monday", ["in/monday/a"]),
        ("in/a.txt", "monday/a", ["in/monday/a"]),
        ("in/archive", "../old", ["in/archive/b", "in/monday/a"]),
        ("in/b.txt", "../old/b", ["in/b.txt", "in/monday/a"]),
    ],
)
def test_a_file_that_a_link_leads_to_again_is_read_once(tmp_path, path, link, target, read):
    write(tmp_path, {"in/monday/a": "x\n", "old/b": "x\n"})
    os.symlink(target, tmp_path / link)
    done = Job(tmp_path, PATHS, input={"paths": [path]}).run()
    assert output_lines(done.output) == [f"{name}\tx" for name in read]


def skipped(folder, *inputs):
    outputs = [f"Output(TableStep(source=Input({each})), 'o{n}')" for n, each in enumerate(inputs)]
    job = Job(folder, f"{HEAD}outputs = [{', '.join(outputs)}]", maxBadRecords=9).run()
    notes = (job.output / "_skipped.jsonl").read_text().splitlines()
    assert job.counters["kreduce.bad_records"] == len(notes)
    return sorted(json.loads(note)["place"] for note in notes)


def test_two_inputs_of_one_name_count_a_broken_row_once_and_each_its_own_misfits(tmp_path):
    write(tmp_path, {"in/a.csv": "a,b\n1,1\nx,1\n1,x\n1,2,3\n"})
    typed = (f"columns=[{name!r}], schema=pa.schema({{{name!r}: 'int8'}})" for name in "ab")
    assert skipped(tmp_path, *typed) == [f"in/a.csv, line {line}" for line in (3, 4, 5)]


def test_a_broken_row_is_counted_though_the_first_input_leaves_its_file_out(tmp_path):
    write(tmp_path, {"in/day=1/a.csv": "a,b\n1,1\n", "in/day=2/a.csv": "a,b\n1,1\n1\n"})
    assert skipped(tmp_path, "where=pc.field('day') == 1", "") == ["in/day=2/a.csv, line 3"]


@pytest.mark.parametrize("where", ["pc.field('is_valid')", "pc.field('in) ', 'id') == 1"])
def test_where_reads_only_the_columns_that_it_names(tmp_path, where):
    (tmp_path / "in").mkdir()
    for name, id in [("a", 1), ("b", "one")]:
        row = {"id": id, "is_valid": True, "name": name, "in) ": {"id": 1}}
        pq.write_table(pa.Table.from_pylist([row]), tmp_path / f"in/{name}.parquet")
    code = f"{HEAD}outputs = [Output(TableStep(source=Input(columns=['name'], where={where})))]"
    assert pq.read_table(Job(tmp_path, code).run().output).to_pydict() == {"name": ["a", "b"]}
