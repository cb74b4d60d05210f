"""Intermediate files in S3."""

import pytest

from kreduce.model.reasons import FilesLostError
from kreduce.storage import storage_at
from tests.command import output_lines
from tests.storage.conftest import aws, bucket, server  # noqa: F401
from tests.tables.jobs import job_on, table_in
from tests.tasks.driver import Job, write_input

SORT = "total_order = True\ndef mapper(path, line): yield line, None"


@pytest.fixture
def job(tmp_path, bucket):  # noqa: F811
    write_input(tmp_path, [f"{n * 7919 % 20_011:0100}" for n in range(20_011)])
    job = Job(tmp_path, SORT, memory=8 << 20, input={"splitSize": "400Ki"}, reducers=2)
    job.settings.scratch_root = bucket
    return job


def test_files_are_read_ahead_and_merged_in_several_passes(job):
    assert output_lines(job.run().output) == [f"{n:0100}" for n in range(20_011)]


def test_missing_files_are_named(job):
    def remove_two(stage):
        folder = f"{job.settings.scratch}/map-1"
        for name in sorted(storage_at(folder).names(folder))[1:3]:
            storage_at(folder).remove(f"{folder}/{name}")

    job.after = remove_two
    with pytest.raises(FilesLostError) as raised:
        job.run()
    assert raised.value.indexes == [1, 2]


@pytest.mark.parametrize("memory", [1 << 30, 1 << 20])
def test_tables_are_compressed_and_come_back_whole(tmp_path, bucket, memory):  # noqa: F811
    code = """
    firsts = TableStep(lambda t: t.slice(0, 1), source=Input("a", columns=["n"]))
    copied = TableStep(lambda t: t, source=Input("a"), side={"firsts": firsts})
    outputs = [Output(TableStep(source=copied, by=["n"], total_order=True))]
    """
    numbers = [n * 7919 % 20_011 for n in range(20_011)]
    table = {"n": numbers, "text": [f"{n:0100}" for n in numbers]}
    job = job_on(tmp_path, code, {"a/1.parquet": table}, memory=memory, reducers=2)
    job.settings.scratch_root, sizes = bucket, []
    job.after = lambda stage: sizes.extend(entry.size for entry in storage_at(bucket).walk(bucket))
    found = table_in(job.run().output)
    assert found.to_pydict() == {name: sorted(values) for name, values in table.items()}
    assert 0 < max(sizes) < found.nbytes / 4


@pytest.mark.parametrize("is_ordered", [True, False])
def test_a_join_reads_ranges_of_inputs_and_slices_of_a_shuffle(tmp_path, bucket, is_ordered):  # noqa: F811
    code = """
    a, b = Input("a"), Input("b")
    join = TableStep(reducer=lambda a, b: a.join(b, "k"), source=[a, b], by="k", divisible=a)
    outputs = [Output(join)]
    """
    keys = [n // 3 if is_ordered else n % 2 * n // 3 for n in range(9000)]
    files = {"a/1.parquet": {"k": keys, "n": range(9000)}, "b/1.parquet": {"k": range(3000)}}
    job = job_on(tmp_path, code, files, reducers=3)
    job.settings.scratch_root = f"{bucket}/scratch"
    for name in files:
        with storage_at(bucket).create(path := f"{bucket}/{name}") as file:
            file.write((tmp_path / name).read_bytes())
        job.settings.spec.inputs[name[0]].paths[:] = [path]
    assert table_in(job.run().output).sort_by("n")["k"].to_pylist() == keys
    assert any(stage.startswith("map") for stage in job.results) != is_ordered
