import base64
import json
import threading

import pytest
import yaml

from tests.cli.files import make_files
from tests.command import kreduce, wait_for

JOB = b"import helper\n\ndef mapper(path, line):\n    yield helper.key(line), 1\n"
HELPER = (
    b"from deeper import TAG\n\ndef key(line):\n    return TAG + open('t.bin', 'rb').read().hex()"
)
SUBMIT = ["submit", "job.py", "in", "-o", "out"]


@pytest.fixture(autouse=True)
def project(here):
    files = {"job.py": JOB, "helper.py": HELPER, "deeper.py": b"TAG = 'x'\r\n", "unused.py": b""}
    make_files(here, files | {"t.bin": b"\xff\0", "in": b"line\n"})


def when_submitted(fake, act):
    """Plays the operator."""
    job = lambda: wait_for(lambda: fake.all("mapreducejobs"))[0]  # noqa: E731
    threading.Thread(target=lambda: act(job()), daemon=True).start()


def test_a_dry_run_needs_no_cluster_and_prints_a_manifest_that_runs_elsewhere(call, tmp_path):
    said = call(*SUBMIT, "--file", "t.bin", "--dry-run", "--image", "mine:1", "-n", "far")
    files, job = yaml.safe_load_all(said.out)
    assert sorted(files["data"]) == ["deeper.py", "helper.py"]
    assert base64.b64decode(files["binaryData"]["t.bin"]) == b"\xff\0"
    assert (job["spec"]["image"], job["metadata"]["namespace"]) == ("mine:1", "far")
    assert "shipping deeper.py too" in said.err

    elsewhere = make_files(tmp_path / "elsewhere", {"job.yaml": said.out, "in": b"line\n"})
    kreduce("run", "job.yaml", "--workers", 1, cwd=elsewhere)
    assert (elsewhere / "out/part-00000").read_text() == "xff00\t1\n"


def test_a_manifest_with_a_name_is_the_same_each_time_and_can_be_submitted(call, fake, here):
    first, second = (call(*SUBMIT, "--dry-run", "--name", "mine").out for _ in range(2))
    assert first == second
    (here / "job.yaml").write_bytes(first)
    assert call("submit", "job.yaml").out == b"mine\n"
    job, files = fake.created
    assert job["spec"]["filesFrom"] == files["metadata"]["name"]
    assert files["data"]["helper.py"] == HELPER.decode()


def test_a_schedule_s_dry_run_prints_a_cronjob_and_all_that_it_needs(call):
    said = call(
        *SUBMIT, "--name", "night", "--schedule", "0 2 * * *", "--dry-run", "--image", "i:1"
    )
    objects = list(yaml.safe_load_all(said.out))
    kinds = ["CronJob", "ServiceAccount", "Role", "RoleBinding", "ConfigMap", "ConfigMap"]
    assert [each["kind"] for each in objects] == kinds
    timing, job = objects[0]["spec"], json.loads(objects[4]["data"]["job.json"])
    assert (timing["schedule"], timing["concurrencyPolicy"]) == ("0 2 * * *", "Forbid")
    assert job["spec"]["filesFrom"] == objects[5]["metadata"]["name"]
    assert "without --overwrite" in said.err


def test_a_scheduled_run_asks_each_mesh_for_no_sidecar(call):
    printed = call(*SUBMIT, "--name=night", "--schedule=@daily", "--dry-run").out
    pod = next(yaml.safe_load_all(printed))["spec"]["jobTemplate"]["spec"]["template"]["metadata"]
    assert pod["labels"]["sidecar.istio.io/inject"] == "false"
    assert pod["labels"]["kuma.io/sidecar-injection"] == "disabled"
    assert pod["annotations"]["linkerd.io/inject"] == "disabled"
    assert pod["annotations"]["consul.hashicorp.com/connect-inject"] == "false"


def test_strings_that_kubectl_would_take_for_other_types_are_quoted(call):
    printed = call(*SUBMIT, "--dry-run", "--param", "n=1e3", "--param", "a=y").out.decode()
    assert '"n": "1e3"' in printed
    assert 'a: "y"' in printed


def test_each_job_gets_a_new_valid_name_and_owns_its_files(call, fake, here):
    (here / "job.py").rename(here / "My_Job (2).py")
    names = {call("submit", "My_Job (2).py", "in", "-o", "out").out.strip() for _ in range(2)}
    assert [name[:9] for name in names] == [b"my-job-2-"] * 2
    job, files = fake.created[:2]
    assert files["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]


def test_a_name_that_is_taken_is_refused_with_the_way_out(call, fake):
    fake.job("mine")
    assert "kubectl delete mrjob mine -n team" in call(*SUBMIT, "--name", "mine", status=1).err
    assert not fake.created


def test_a_job_whose_files_are_refused_is_taken_back(call, fake):
    fake.forbidden.add(("POST", "configmaps"))
    assert 'cannot create resource "configmaps"' in call(*SUBMIT, status=1).err
    assert not fake.all("mapreducejobs")


def test_a_job_whose_files_are_refused_replaces_nothing(call, fake):
    old = fake.job("mine")
    fake.forbidden.add(("POST", "configmaps"))
    assert '"configmaps"' in call(*SUBMIT, "--name=mine", "--replace", status=1).err
    assert fake.all("mapreducejobs") == [old]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit", "job.py", "in"], "give -o DIR"),
        ([*SUBMIT, "--file", "big", "--dry-run"], "with big, the job's files exceed a ConfigMap's"),
        ([*SUBMIT, "-o", "https://127.0.0.1/a?sig=1"], "path https://127.0.0.1/a can only be read"),
        ([*SUBMIT, "--cache", "iceberg://a/b.c"], "cache iceberg://a/b.c can only be read"),
        ([*SUBMIT, "--replace"], "needs the --name"),
        ([*SUBMIT, "--cpu", "two"], "is not a number of CPUs"),
        ([*SUBMIT, "--requirements", "none.txt"], "cannot read the requirements none.txt"),
        ([*SUBMIT, "--name", "My_Job"], "is not a Kubernetes name"),
        ([*SUBMIT, "--set", "wrokers=2"], "unknown field `wrokers`"),
        ([*SUBMIT, "--set", "filesFrom=mine", "--file", "t.bin"], "a job has one ConfigMap"),
        ([*SUBMIT, "--wait", "--set", "ttlSecondsAfterFinished=0"], "before its verdict is seen"),
        (["submit", "big.py", "in", "-o", "out"], "exceeds 512 KiB"),
    ],
)
def test_a_wrong_job_is_refused_before_the_cluster_is_asked(call, fake, here, arguments, message):
    make_files(here, {"big": bytes(1 << 20), "big.py": b"#" * 600_000})
    assert message in call(*arguments, status=2).err
    assert not fake.headers


def test_waiting_outlasts_an_outage_and_ends_with_the_users_traceback(call, fake):
    failure = {"task": "map-1/0", "pod": "p", "reason": "JobError", "message": "KeyError: 1"}

    def fail(job):
        wait_for(lambda: fake.all("configmaps"))
        fake.outages = 3
        file = job["metadata"]["annotations"]["kreduce.dev/code-file"]  # as the operator does
        failure["traceback"] = f'  File "{file}", line 4, in mapper\nKeyError: 1'
        job["status"] = {"phase": "Failed", "message": "KeyError: 1 at in:1", "failures": [failure]}

    when_submitted(fake, fail)
    said = call(*SUBMIT, "--wait", "--json", status=1)
    assert said.err.count("still waiting") == 1
    assert 'File "job.py", line 4, in mapper' in said.err
    assert "the job failed: KeyError: 1 at in:1" in said.err
    assert "\x1b" not in said.err
    assert json.loads(said.out)["phase"] == "Failed"


def test_an_input_that_lies_only_on_this_machine_gets_the_command_to_copy_it(call, fake, here):
    make_files(here, {"my books/a.txt": b"", "there": b""})
    message = "the input my books/*.txt matches no file; its top holds there"
    status = {"phase": "Failed", "message": message}
    status["conditions"] = [{"reason": "InputNotFound"}]
    when_submitted(fake, lambda job: job.update(status=status))
    said = call("submit", "wordcount", "there", "my books/*.txt", "-o", "out", "--wait", status=1)
    assert said.err.endswith("kreduce cp 'my books' 'kreduce-data:my books'\n")


def test_a_path_inside_an_archive_gets_the_command_to_copy_the_archive(call, fake, here):
    make_files(here, {"sales.zip": b""})
    status = {"phase": "Failed", "message": "the input sales.zip/2024/*.csv matches no file"}
    status["conditions"] = [{"reason": "InputNotFound"}]
    when_submitted(fake, lambda job: job.update(status=status))
    said = call("submit", "wordcount", "sales.zip/2024/*.csv", "-o", "out", "--wait", status=1)
    assert said.err.endswith("kreduce cp sales.zip kreduce-data:sales.zip\n")


def test_a_job_needs_no_input_and_urls_pass_as_they_are(call, fake):
    urls = ["https://127.0.0.1//a.csv?sig=a,b%2F&x=*", "iceberg://lake/sales.orders"]
    for arguments in ([], ["--set=inputs.a.delimiter=;"], urls):
        call("submit", "job.py", *arguments, "-o", "out")
    none, options, given = (job["spec"] for job in fake.all("mapreducejobs"))
    assert not none.keys() & {"input", "inputs"}
    assert options["inputs"] == {"a": {"delimiter": ";"}}
    assert given["input"] == {"paths": urls}


def test_waiting_ends_if_the_job_is_replaced_by_one_of_its_name(call, fake):
    when_submitted(fake, lambda job: (wait_for(lambda: fake.all("configmaps")), fake.job("mine")))
    assert "mine was deleted" in call(*SUBMIT, "--name", "mine", "--wait", status=1).err
