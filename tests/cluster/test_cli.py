"""The command on a real cluster, as a user who has only the Role of docs/command.md."""

import base64
import json
import os
import re
import subprocess

import pytest
import requests
import yaml

from tests.books import checksum
from tests.cli.files import make_files
from tests.cluster.harness import CLUSTER, ROOT, api, cluster, environment, until
from tests.cluster.texts import CHECKSUM, write_texts
from tests.command import KREDUCE, kreduce, write_job
from tests.s3 import s3_server

(ROLE,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/command.md").read_text(), re.DOTALL)
WORDS = """
import re

def words(line):
    return re.findall(r"[^\\W\\d_]+", line)
"""
JOB = """
from helper import words

def mapper(path, line):
    for word in words(line):
        yield word, 1

def reducer(word, counts):
    yield word, sum(counts)

combiner = reducer
"""


class User:
    def __init__(self, space, folder):
        self.space, self.folder = space, folder
        space.kubectl("apply", "-f", "-", stdin=ROLE)
        space.create("serviceaccounts", "ada")
        space.kubectl(
            "create",
            "rolebinding",
            "ada",
            "--role=kreduce-user",
            f"--serviceaccount={space.name}:ada",
        )
        config = yaml.safe_load(space.kubectl("config", "view", "--flatten", "--minify").stdout)
        token = space.kubectl("create", "token", "ada").stdout.strip()
        config["users"][0]["user"] = {"token": token}
        config["contexts"][0]["context"]["namespace"] = space.name
        (folder / "kubeconfig").write_text(json.dumps(config))
        self.options = {"cwd": folder, "env": environment() | {"KUBECONFIG": "kubeconfig"}}

    def __call__(self, *arguments, status=0):
        return kreduce(*arguments, status=status, **self.options)

    def start(self, *arguments):
        return subprocess.Popen([KREDUCE, *arguments], **self.options)

    def pods(self, label="kreduce.dev/helper"):
        return api("GET", f"{self.space.path}/pods", labelSelector=label)["items"]


@pytest.fixture
def user(space, tmp_path):
    return User(space, tmp_path)


def test_a_user_of_one_namespace_gets_from_local_texts_to_a_local_result(user, tmp_path):
    write_job(tmp_path, JOB)
    write_job(tmp_path, WORDS, "helper.py")

    user("cp", *write_texts(tmp_path), "kreduce-data:texts")
    submit = ["submit", "job.py", "texts/*.txt", "-o", "counts", "--set", "storage.keep=true"]
    name = user(*submit, "--workers", 2, "--reducers", 2, "--wait").stdout.strip()
    user("output", name, "-o", "result")

    assert checksum(tmp_path / "result") == CHECKSUM
    assert re.search(r"reduce-1 +2/2\n(.|\n)*SKEW", user("status", name).stdout)
    pairs = map(json.loads, user("inspect", name, "map-1/0").stdout.splitlines())
    assert any(pair["key"] == "the" and pair["value"] > 100 for pair in pairs)
    assert not user.pods()
    refusal = user("status", "-n", "default", status=1).stderr
    assert 'cannot list resource "mapreducejobs"' in refusal


def test_a_packages_data_reaches_the_pods_and_a_replaced_output_is_refused(user, tmp_path):
    code = "import pkg, pathlib\nKEY = pathlib.Path(pkg.__file__).with_name('key.json').read_text()"
    write_job(tmp_path, f"{code}\ndef map_task(records): yield None, KEY")
    make_files(tmp_path, {"pkg/__init__.py": b"", "pkg/key.json": b"secret"})
    submit = "/usr/share/common-licenses/BSD", "-o", "out", "--overwrite", "--wait"
    assert "pkg/key.json" in user("submit", "job.py", *submit, "--name=first").stderr
    maps = api("GET", f"{user.space.path}/configmaps")["items"]
    sent = [base64.b64decode(data) for each in maps for data in each.get("binaryData", {}).values()]
    assert [(b"pkg/__init__.py" in data, b"secret" in data) for data in sent] == [(True, False)]
    assert user("output", "first").stdout == "secret\n"

    user("submit", "wordcount", *submit, "--name=second")
    assert "was replaced or changed" in user("output", "first", status=1).stderr


def test_a_copy_works_while_a_job_holds_a_read_write_once_claim(user, tmp_path):
    waiting = "import os, time\nwhile not os.path.exists('/data/go'):\n    time.sleep(0.1)\n"
    write_job(tmp_path, waiting + "def mapper(path, line):\n    yield line, None\n")
    (tmp_path / "go").write_text("went\n")
    manifest = user("submit", "job.py", "go", "-o", "out", "--name", "held", "--dry-run").stdout
    user.space.kubectl("apply", "-f", "-", stdin=manifest)
    until(lambda: any(p["status"]["phase"] == "Running" for p in user.pods("kreduce.dev/job-uid")))
    claim = api("GET", f"{user.space.path}/persistentvolumeclaims/kreduce-data")
    assert claim["spec"]["accessModes"] == ["ReadWriteOnce"]

    user("cp", "go", "kreduce-data:")

    assert json.loads(user("status", "held", "--wait", "--json").stdout)["phase"] == "Succeeded"


def test_a_killed_copy_leaves_no_half_file_and_its_pod_ends(user, tmp_path):
    folder = user.space.volume()
    (folder / "huge").write_text("old")
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(20 << 30)
    copy = user.start("cp", "huge", "kreduce-data:")
    try:
        until(lambda: any(draft.stat().st_size for draft in folder.glob(".kreduce-cp-*")))
    finally:
        copy.kill()
        copy.wait()

    until(lambda: [pod["status"]["phase"] for pod in user.pods()] == ["Succeeded"])
    assert os.listdir(folder) == ["huge"]
    user("cp", "kreduce-data:huge", "back")
    assert (tmp_path / "back").read_text() == "old"
    assert not user.pods()


def test_a_failure_is_told_with_its_place_and_its_logs_outlive_the_pods(user, tmp_path):
    write_job(tmp_path, "def mapper(path, line):\n    print('looking')\n    yield 1 / 0, 1\n")
    text = "/usr/share/common-licenses/BSD"
    submit = ["submit", "job.py", text, "-o", "out", "--name", "bug", "--max-attempts", 1]

    said = user(*submit, "--wait", status=1).stderr

    assert 'File "job.py", line 3, in mapper' in said
    assert re.search(r"ZeroDivisionError.*BSD.{1,8}1", said)
    until(lambda: not user.pods("kreduce.dev/job-uid"))
    logs = user("logs", "bug", "map-1/0").stdout
    assert re.match(r"==> map-1/0, .*\nlooking\n(.|\n)*ZeroDivisionError", logs)


def test_logs_and_output_of_a_job_on_s3_need_no_credentials_here(user, tmp_path_factory):
    address = cluster("address")
    with s3_server(tmp_path_factory.mktemp("s3"), address, [CLUSTER, "exec"]) as server:
        user.space.create("secrets", "keys", stringData=server.env)
        write_job(user.folder, "def map_task(lines):\n    print('hello')\n    yield 'a', 1\n")
        worker = {"name": "worker", "envFrom": [{"secretRef": {"name": "keys"}}]}
        template = f"template={json.dumps({'spec': {'containers': [worker]}})}"
        places = ["/usr/share/common-licenses/BSD", "-o", f"{server.folder()}/out"]
        name = user("submit", "job.py", *places, "--set", template, "--wait").stdout.strip()

        assert user("output", name).stdout == "a\t1\n"
        assert "\nhello\n" in user("logs", name).stdout
    assert not api("GET", f"{user.space.path}/persistentvolumeclaims")["items"]


def test_the_page_is_forwarded_for_those_with_the_right(user):
    assert "pods/portforward" in user("ui", status=1).stderr
    with subprocess.Popen([KREDUCE, "ui"], stdout=subprocess.PIPE, env=environment()) as ui:
        try:
            url = ui.stdout.readline().decode().strip()
            for _ in range(2):
                with requests.Session() as browser:
                    browser.trust_env = False
                    assert "</html>" in browser.get(url, timeout=30).text
        finally:
            ui.kill()
