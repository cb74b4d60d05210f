"""A job dies in its commit, others write to the output, and then someone finishes that commit."""

import json
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from kreduce.model.reasons import Reason
from kreduce.output.commit import Commit
from kreduce.output.staging import clean
from kreduce.transfer.job_files import finish_commit
from kreduce.transfer.messages import TransferError
from tests.jobs.tasks import fails
from tests.outputs.jobs import files, job_of, parts, write
from tests.outputs.test_delta import rows
from tests.tasks.driver import Job, write_input

BY_DAY = "partition_by=['day']"


def die(job, step="seal"):
    with mock.patch.object(Commit, step, side_effect=SystemExit), pytest.raises(BaseException):  # noqa: B017, PT011
        job.run()
    assert clean(job.settings.scratch)


def numbers(path="out"):
    return [row["n"] for row in rows(path)]


@pytest.mark.parametrize(
    ("mode", "day", "expected"),
    [
        ("overwrite", 2, [1, 3, 4]),
        ("overwritePartitions", 1, [1, 3, 4]),
        ("overwritePartitions", 2, [2, 3, 4]),
        ("append", 1, [1, 2, 3, 4]),
    ],
)
@pytest.mark.parametrize("name", ["", "t"])
def test_a_dead_job_replaces_no_newer_rows_of_a_table(name, mode, day, expected):
    options = {"arguments": f"{name and repr(name) + ','} {BY_DAY}", "format": "delta"}
    write([{"n": 1, "day": 1}], **options)
    die(job_of([{"n": 2, "day": 1}], **options, **{mode: True}))
    write_deltalake(f"out/{name}", pa.table({"n": [3], "day": [day]}), mode="append")
    write([{"n": 4, "day": 1}], **options, append=True)
    assert numbers(f"out/{name}") == expected
    assert not list(Path("out").glob("_kreduce-*"))


@pytest.mark.parametrize(
    ("mode", "newer"),
    [
        ("overwrite", "part-00000-1f-c000.jsonl"),
        ("overwritePartitions", "other.jsonl"),
        ("overwritePartitions", "part-00000.jsonl"),
    ],
)
def test_a_dead_job_replaces_no_newer_file(mode, newer):
    options = {"arguments": BY_DAY, "format": "jsonl"}
    write([{"n": 1, "day": 1}], **options)
    die(job_of([{"n": 2, "day": 1}], **options, **{mode: True}), "clear")
    (newer := Path("out/day=1", newer)).write_text('{"n":300}\n')
    before = files()
    with fails(Reason.OUTPUT_EXISTS, str(newer), "move it away"):
        write([{"n": 4, "day": 1}], **options, append=True)
    assert files() == before
    newer.unlink()
    write([{"n": 4, "day": 1}], **options, append=True)
    assert [part.read_text() for part in parts()] == ['{"n":2}\n', '{"n":4}\n']


@pytest.mark.parametrize("format", ["delta", "jsonl"])
def test_a_table_that_no_longer_fits_a_dead_job_holds_no_other_up(tmp_path, format):
    def job(row):
        code = f"""
            from kreduce import Input, Output, Step
            step = Step(lambda *_: [(None, {row})], source=Input())
            outputs = [Output(step, "a", format="{format}"), Output(step, "t", format="delta")]
        """
        return Job(tmp_path, code, output={"append": True})

    write_input(tmp_path, ["line"])
    write([{"n": 0}], arguments="'other'")
    job({"n": 1}).run()
    die(job({"n": 2, "b": 1}))
    table = pa.table({"n": [3], "b": ["x"]})
    write_deltalake("out/t", table, mode="append", schema_mode="merge")
    if format == "jsonl":  # whose part is there for all to see
        with fails(Reason.OUTPUT_EXISTS, "out/t has changed", "`kreduce commit "):
            job({"n": 4}).run()
        with pytest.raises(TransferError, match="has ended without that table's rows"):
            finish_commit(f"{tmp_path}/out")
        assert Path("out/a/_SUCCESS").exists()
    job({"n": 4}).run()
    assert numbers("out/t") == [1, 3, 4]
    assert numbers("out/a") == [1, 4] if format == "delta" else len(parts("out/a")) == 3
    assert Path("out/_SUCCESS").read_text() == "a\nother\nt\n"


@pytest.mark.parametrize("output", [{"append": True}, {"overwrite": True, "format": "delta"}])
def test_no_release_finishes_a_record_that_it_does_not_understand(output):
    write([{"n": 1}], **output)
    die(job_of([{"n": 2}], **output), "place")
    [record] = Path("out").glob("*.commit/*.json")
    fields = json.loads(record.read_text())
    assert "moves" not in fields  # which the release before requires, whatever the version
    record.write_text(json.dumps(fields | {"version": fields["version"] + 1}))
    with pytest.raises(TransferError, match="a later release"):
        finish_commit(str(Path("out").absolute()))
