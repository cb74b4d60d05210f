"""With a cache, a later job makes the calls that a service has refused, and no others."""

import builtins
from types import SimpleNamespace

import pytest

from kreduce.model.reasons import TaskError
from tests.cache.runs import run
from tests.tasks.driver import write_input

LINES = [f"{n:03}" for n in range(150)]
CODE = """
import kreduce

{kind} mapper(_, line):
    service.calls.append(line)
    kreduce.count("answers")
    if line in service.refuses:
        raise SystemExit("401")
    yield line, None

mapper_retries = {retries}
"""
KINDS = pytest.mark.parametrize("kind", ["def", "async def"])


@pytest.fixture
def service(tmp_path, monkeypatch):
    write_input(tmp_path, LINES)
    monkeypatch.setattr(builtins, "service", SimpleNamespace(), raising=False)
    return builtins.service


def attempt(folder, service, kind, refuses, most, retries=1):
    service.calls, service.refuses = [], refuses
    job = run(folder, CODE.format(kind=kind, retries=retries), maxBadRecords=most)
    _, counters, skipped = job.outcome()
    assert job.lines() == {".": [line for line in LINES if line not in refuses]}
    assert [each["record"] for each in skipped] == refuses
    assert counters["answers"] == len(LINES) - len(refuses)
    assert counters["kreduce.records"] == len(LINES)
    return sorted(service.calls)


@KINDS
def test_only_the_skipped_records_are_called_again_even_with_more_retries(tmp_path, service, kind):
    assert attempt(tmp_path, service, kind, ["000", "070", "071"], 5) == LINES
    assert attempt(tmp_path, service, kind, ["070"], 5, retries=3) == ["000", "070", "071"]
    assert attempt(tmp_path, service, kind, ["070"], 5) == ["070"]
    assert attempt(tmp_path, service, kind, [], 5) == ["070"]
    assert attempt(tmp_path, service, kind, [], 5) == []


@KINDS
@pytest.mark.parametrize(("most", "calls"), [("5%", range(150, 151)), (5, range(6, 140))])
def test_a_job_that_failed_for_its_service_succeeds_once_that_is_back(
    tmp_path, service, kind, most, calls
):
    with pytest.raises(TaskError, match="401"):
        attempt(tmp_path, service, kind, LINES, most)
    assert len(service.calls) in calls
    assert attempt(tmp_path, service, kind, [], most) == LINES
