"""`{{date}}` in paths and params: here, on the cluster and on a schedule."""

import datetime
import json
from zoneinfo import ZoneInfo

import pytest
import yaml

import kreduce_client
from kreduce_cli import scheduled_run
from kreduce_client.cluster.schedule import RUN_NAME, RUN_UID
from tests.cli.files import make_files
from tests.command import output_lines, write_job

SUBMIT = ["submit", "wordcount", "-o", "out"]


def spec_of(call, *arguments):
    return yaml.safe_load(call(*SUBMIT, *arguments, "--dry-run").out)["spec"]


def test_a_run_reads_and_writes_its_day(here):
    make_files(here, {f"in/2024-{day}": day.encode() for day in ("02-28", "02-29", "03-01")})
    write_job(here, "import kreduce\ndef mapper(p, line): yield line, kreduce.params['day']")
    options = {"output": "out/{{date}}", "params": {"day": "{{date-1}}"}, "workers": 1}
    kreduce_client.run("job.py", "in/{{{date-1}},{{date}}}", date="2024-03-01", **options)
    assert output_lines(here / "out/2024-03-01") == ["02-29\t2024-02-29", "03-01\t2024-02-29"]


def test_braces_of_globs_and_of_templates_stay(call):
    globs = ["{{a,b},c}", "{a,{b}}", "{{01..12}}", "{date}", "{{date},x}", r"\{\{day\}\}"]
    params = {"a": "Hi {{name}}, {{rate}}", "b": '{"a":{"b":1}}', "c": r"\{{data}} \{{x}}"}
    flags = [f"--param={name}={text}" for name, text in params.items()]
    spec = spec_of(call, *globs, "--input=x={{ date - 5 }}", "--date=2026-01-05", *flags)
    assert spec["input"]["paths"] == globs
    assert spec["inputs"]["x"]["paths"] == ["2025-12-31"]
    assert spec["params"] == params | {"c": r"{{data}} \{{x}}"}


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_today_is_that_of_the_zone(call, zone):
    def today():
        return datetime.datetime.now(ZoneInfo(zone)).date().isoformat()

    before, spec = today(), spec_of(call, "{{date}}", "--time-zone", zone)
    assert spec["input"]["paths"][0] in (before, today())


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        *(([text], f"{text} in {text} is no") for text in ("{{dat}}", "{{date+1}}", "{{date}")),
        *((["in", f"--param=d={{{{{x}}}}}"], "the param d") for x in ("dtae", "Date", "date-")),
        (["https://127.0.0.1/{{day}}?secret"], "in https://127.0.0.1/{{day}} is no"),
        (["{{date-9999999}}"], "N counts days"),
        (["in", "--date=2026-02-30"], "is not a day"),
        (["in", "--time-zone=Europe"], "is not a zone"),
        (["in", "--date=2026-01-05", "--schedule=@daily"], "leave out --date"),
    ],
)
def test_a_wrong_placeholder_day_or_zone_is_refused(call, arguments, said):
    assert said in call(*SUBMIT, *arguments, status=2).err


@pytest.fixture
def start_run(fake, here, monkeypatch):
    """Plays the CronJob's pod. Gives the spec of the job that it makes."""

    def start(stored, annotations):
        fake.put("jobs", "run", metadata={"annotations": annotations})
        (here / "job.json").write_text(stored)
        monkeypatch.setattr(scheduled_run, "JOB_FILE", here / "job.json")
        monkeypatch.setattr(
            scheduled_run, "follow", lambda _, job: job | {"status": {"phase": "Succeeded"}}
        )
        monkeypatch.setenv(RUN_NAME, "run")
        monkeypatch.setenv(RUN_UID, "uid")
        assert scheduled_run.main() == 0
        assert fake.created[-1].keys() == {"apiVersion", "kind", "metadata", "spec"}
        return fake.created[-1]["spec"]

    return start


@pytest.mark.parametrize(
    ("annotations", "day"),
    [
        ({"batch.kubernetes.io/cronjob-scheduled-timestamp": "2025-06-02T03:59:00Z"}, "2025-06-01"),
        ({}, "2025-12-31"),  # by hand, at the start of 2026 in UTC
    ],
)
def test_a_scheduled_run_has_the_day_of_its_schedule(call, fake, start_run, annotations, day):
    timing = "--schedule=59 23 * * *", "--time-zone=America/New_York"
    call(*SUBMIT, "in/{{date}}", "--param=d={{date}}", *timing)
    assert fake.all("cronjobs")[0]["spec"]["timeZone"] == "America/New_York"
    spec = start_run(fake.all("configmaps")[0]["data"]["job.json"], annotations)
    assert (spec["input"]["paths"], spec["params"]) == ([f"in/{day}"], {"d": day})


def test_an_earlier_release_s_schedule_runs_as_it_was_stored(fake, start_run):
    fake.forbidden.add(("GET", "jobs"))  # as by its Role
    spec = {"app": "grep", "params": {"pattern": "{{date}}"}, "output": {"path": "out"}}
    job = {"apiVersion": "kreduce.dev/v1", "kind": "MapReduceJob", "metadata": {}, "spec": spec}
    assert start_run(json.dumps(job), {}) == spec
