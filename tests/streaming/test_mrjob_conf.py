"""An mrjob.conf that would change the result is refused, and any other is no obstacle."""

from pathlib import Path

import pytest

from tests.command import kreduce, write_job

JOB = """
    import os
    from mrjob.job import MRJob

    class Zone(MRJob):
        def mapper(self, _, line):
            yield line, os.environ.get("ZONE")
"""
CONF = """
include: base.conf
runners:
  emr:
    region: eu-north-1
    jobconf: {mapreduce.map.memory.mb: 4096}
  hadoop:
    cmdenv: {ZONE: the-secret}
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.delenv("MRJOB_CONF", raising=False)
    write_job(tmp_path, JOB)
    Path("in").write_text("a\n")
    Path(".mrjob.conf").write_text(CONF)
    Path("base.conf").write_text("runners: {local: {jobconf: {my.limit: 3}, setup: [export A=1]}}")


@pytest.mark.parametrize(
    ("command", "status"),
    [("run job.py in", 1), ("submit job.py in -o out --dry-run", 2), ("submit job in -o out", 2)],
)
def test_what_it_sets_is_named_without_its_values(command, status):
    said = kreduce(*command.split(), status=status).stderr
    assert ".mrjob.conf sets cmdenv ZONE, jobconf my.limit, setup," in said
    assert ("--no-conf" in said, "the-secret" in said) == (True, False)


@pytest.mark.parametrize(
    ("options", "zone"),
    [
        ("--no-conf --cmdenv ZONE=x", '"x"'),
        ("-r hadoop --cmdenv ZONE=x", '"x"'),
        ("-r emr", "null"),
    ],
)
def test_a_job_runs_if_the_file_has_nothing_more_to_say(options, zone):
    assert kreduce("run", "job.py", "in", "--", *options.split()).stdout == f'"a"\t{zone}\n'
