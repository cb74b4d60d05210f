"""Packages, folders and large files on their way to the cluster, and files on a claim."""

import base64
import io
import random
from pathlib import Path
from zipfile import ZipFile

import pytest
import yaml

from tests.cli.files import files_in, make_files
from tests.command import kreduce, output_lines

PACKAGE = {
    "pkg/__init__.py": b"",
    "pkg/job.py": b"""
from .text.words import split

def mapper(path, line):
    yield from ((word, 1) for word in split(line))

def reducer(word, counts):
    yield word, sum(counts)
""",
    "pkg/text/words.py": b"""
import pathlib
STOP = pathlib.Path(__file__).with_name("stop list.txt").read_text().split()

def split(line):
    return [word for word in line.split() if word not in STOP]
""",
    "pkg/text/stop list.txt": b"the",
    "pkg/old.py": b"print 'never imported'",
    "in": b"the cat\n",
}
MODEL = random.Random(1).randbytes(2 << 20)


@pytest.fixture(autouse=True)
def project(here):
    make_files(here, PACKAGE)


@pytest.mark.parametrize("job", ["pkg.job", "pkg/job.py"])
def test_a_package_runs_here_and_where_only_its_manifest_is(call, tmp_path, job):
    assert kreduce("run", job, "in").stdout == "cat\t1\n"
    manifest = call("submit", job, "in", "-o", "out", "--dry-run", "--file=pkg").out
    far = make_files(tmp_path / "far", {"job.yaml": manifest, "in": b"the dog\n"})
    kreduce("run", "job.yaml", cwd=far)
    assert output_lines(far / "out") == ["dog\t1"]


def test_a_mended_reducer_in_a_shipped_package_runs_no_map_again(call, here, tmp_path):
    far = make_files(tmp_path / "far", {"in": b"dog\n"})
    (here / "pkg/old.py").unlink()  # code that cannot be parsed might reach anything

    def run(old, new, file="job.py"):
        (path := here / "pkg" / file).write_text(path.read_text().replace(old, new))
        flags = "-o", "out", "--overwrite", "--cache=cache", "--dry-run", "--file=pkg"
        (far / "job.yaml").write_bytes(call("submit", "pkg.job", "in", *flags).out)
        return kreduce("run", "job.yaml", cwd=far).stderr, output_lines(far / "out")

    run("", "")
    said, lines = run("sum(", "-sum(")
    assert ("map-1: reused 1 of 1" in said, lines) == (True, ["dog\t-1"])
    assert run("[word for", "[word * 2 for", "text/words.py")[1] == ["dogdog\t-1"]
    assert run("the", "dog", "text/stop list.txt")[1] == []


def test_a_cache_here_sees_the_data_of_a_package_that_is_given_as_a_file(here):
    make_files(here, {"pkg/old.py": b""})
    run = "run", "pkg.job", "in", "--cache=cache", "--file=pkg"
    assert kreduce(*run).stdout == "cat\t1\n"
    make_files(here, {"pkg/text/stop list.txt": b"cat"})
    assert kreduce(*run).stdout == "the\t1\n"


def test_a_shipped_module_that_a_later_worker_unpacks_is_not_taken_for_an_edit(here):
    code = b"""
import os, time

def mapper(path, line):
    open(f"{os.environ['MEET']}/{os.getpid()}", "w").close()
    while len(os.listdir(os.environ["MEET"])) < 2:
        time.sleep(0.01)
    yield line, 1
"""
    make_files(here, {"pkg/job.py": code, "in": b"a\nb\n"})
    (here / "meet").mkdir()
    flags = "--file=pkg", "--workers=2", "--split-size=2", f"--env=MEET={here}/meet"
    assert "warning" not in kreduce("run", "pkg.job", "in", *flags).stderr


def test_a_script_with_a_fallback_for_its_relative_import_stays_a_script(here):
    code = b"""
try:
    from .helper import mapper
except ImportError:
    from helper import mapper
import sibling
"""
    helper = b"def mapper(path, line):\n    yield line, 1"
    make_files(here / "v1.0", {"job.py": code, "helper.py": helper, "sibling.py": b""})
    assert kreduce("run", "v1.0/job.py", "in").stdout == "the cat\t1\n"


def test_a_package_goes_without_its_secrets_and_not_over_that_of_an_image(call, here):
    make_files(here, {"pkg/.env": b"KEY=1", "pkg/venv/lib/big.so": MODEL})
    submit = "submit", "pkg.job", "in", "-o", "out", "--dry-run"
    assert "shipping pkg/ (5 files" in call(*submit, status=2).err
    said = call(*submit, "--image=mine")
    assert ("add --file pkg" in said.err, b"filesFrom" in said.out) == (True, False)


def test_a_packages_data_goes_to_the_jobs_storage_and_into_no_config_map(call, fake, here):
    make_files(here, {"pkg/service-account.json": b"private key"})
    submit = "submit", "pkg.job", "in", "-o", "out"
    refused = call(*submit, "--dry-run", status=2)
    assert (refused.out, "add --file pkg" in refused.err) == (b"", True)
    assert "storage: pkg/service-account.json, pkg/text/stop list.txt\n" in call(*submit).err

    (files,), (job,) = fake.all("configmaps"), fake.all("mapreducejobs")
    (archive,) = map(base64.b64decode, files["binaryData"].values())
    assert "data" not in files
    assert {Path(name).suffix for name in ZipFile(io.BytesIO(archive)).namelist()} == {".py"}
    manifest = yaml.dump_all([files, job]).encode()
    make_files(fake.volume, {"job.yaml": manifest, "in": b"the dog\n"})
    kreduce("run", "job.yaml", cwd=fake.volume)
    assert output_lines(fake.volume / "out") == ["dog\t1"]


def test_a_package_of_source_alone_still_fits_in_a_manifest(call, here):
    make_files(here, {"pkg/py.typed": b"", "pkg/text/stop list.txt": b""})
    assert b"filesFrom" in call("submit", "pkg.job", "in", "-o", "out", "--dry-run").out


def test_a_large_file_is_sent_once_and_reaches_the_working_folder(call, fake, here):
    code = b"def mapper(path, line):\n    yield len(open('my model/w.bin', 'rb').read()), VERSION\n"
    make_files(here, {"my model/w.bin": MODEL, "job.py": code + b"VERSION = 1"})
    submit = "submit", "job.py", "in", "-o", "out", "--file", "my model/"
    assert "sending my model" in call(*submit).err
    make_files(here, {"job.py": code + b"VERSION = 2"})
    (here / "my model/w.bin").touch()
    sent = []
    fake.upward = lambda passed, data: sent.append(len(data)) or data
    assert "my model is there already" in call(*submit).err
    assert sum(sent) < 10_000

    taken = fake.all("mapreducejobs")[0]["metadata"]["name"]
    assert "my model" not in call(*submit, "--name", taken, status=1).err

    job = fake.all("mapreducejobs")[-1] | {"kind": "MapReduceJob"}
    make_files(fake.volume, {"job.yaml": yaml.dump(job).encode(), "in": b"a\n"})
    kreduce("run", "job.yaml", cwd=fake.volume)
    assert output_lines(fake.volume / "out") == [f"{len(MODEL)}\t2"]

    (archive,) = job["spec"]["storedFiles"]
    (fake.volume / archive).write_bytes(b"other")
    said = kreduce("run", "job.yaml", "--overwrite", cwd=fake.volume, status=1).stderr
    assert "is missing or damaged" in said
    assert "sending my model" in call(*submit).err


@pytest.mark.parametrize("file", ["pkg/job.py", "pkg/text/words.py"])
def test_a_syntax_error_is_caught_before_anything_is_sent(call, fake, here, file):
    make_files(here, {file: b"\ndef broken(:\n"})
    submit = "submit", "pkg.job", "in", "-o", "out"
    assert f"{file}, line 2: SyntaxError" in call(*submit, status=2).err
    assert not fake.headers
    call(*submit, "--skip-syntax-check")


def test_flags_stand_for_a_pod_template(call, here):
    lines = "\ufeff# x\r\nnumpy==2.1 \\\r\n  --hash=sha256:00  # pinned\r\n\r\n-r more/b.txt\r\n"
    make_files(here, {"r.txt": lines.encode(), "more/b.txt": b"six\n-r ../r.txt\n"})
    flags = "--secret=s3", "--secret=db", "--env=A=$(HOME)", "--requirements=r.txt", "--cpu=2"
    said = call("submit", "wordcount", "in", "-o", "out", *flags, "--gpu=1", "--dry-run")
    spec = yaml.safe_load(said.out)["spec"]
    assert [line.split() for line in spec["requirements"]] == [
        ["numpy==2.1", "--hash=sha256:00"],
        ["six"],
    ]
    limits = {"cpu": "2", "nvidia.com/gpu": 1}
    assert spec["resources"] == {"requests": {"cpu": "2"}, "limits": limits}
    (worker,) = spec["template"]["spec"]["containers"]
    assert worker["env"] == [{"name": "A", "value": "$$(HOME)"}]
    assert worker["envFrom"] == [{"secretRef": {"name": name}} for name in ("s3", "db")]


def test_variables_and_folders_reach_a_local_run(here):
    code = b"import os\ndef mapper(p, line):\n    yield os.environ['A'], len(os.listdir('text'))"
    make_files(here, {"job.py": code})
    assert kreduce("run", "job.py", "in", "--env=A=b=c", "--file=pkg/text").stdout == "b=c\t2\n"


def test_replace_deletes_the_earlier_job_of_that_name(call, fake):
    old = fake.job("mine")
    call("submit", "wordcount", "in", "-o", "new", "--name=mine", "--replace")
    (new,) = fake.all("mapreducejobs")
    assert new["metadata"]["uid"] != old["metadata"]["uid"]


def test_ls_shows_a_folder_or_what_matches(call, fake):
    fake.job()
    make_files(fake.volume, {"a/x.txt": bytes(2048), "a/sub/y": b"", "b.txt": b""})

    def listed(*place):
        return [line.split()[-1] for line in call("ls", *place).out.decode().splitlines()]

    assert listed() == ["a/", "b.txt"]
    assert listed("kreduce-data:a") == ["a/sub/", "a/x.txt"]
    assert b"2KiB" in call("ls", "kreduce-data:*/*.txt").out
    assert "its top holds a, b.txt" in call("ls", "kreduce-data:c", status=1).err
    assert "as in kreduce-data:a" in call("ls", "a", status=2).err


def test_rm_wants_r_for_a_folder_and_spares_what_a_running_job_uses(call, fake):
    names = "logs/1.txt", "logs/1.csv", "out/part-00000", "cache/x", "old/a"
    make_files(fake.volume, dict.fromkeys(names, b""))
    (fake.volume / "alias").symlink_to("logs")
    running = fake.job("busy", {"phase": "Mapping"}, input={"paths": ["logs/*.txt"]}, cache="cache")
    fake.job("done", input={"paths": ["old"]})
    before = files_in(fake.volume)

    def rm(*paths, status=0, flags=("-r",)):
        return call("rm", *flags, *(f"kreduce-data:{path}" for path in paths), status=status).err

    assert "add -r" in rm("old", flags=(), status=1)
    assert "whole claim" in rm("", status=1)
    for used in ("logs", "logs/1.txt", "alias/1.txt", "out/part-*", "cache"):
        assert "the job busy uses" in rm("old", used, status=1)
    assert files_in(fake.volume) == before
    rm("old", "logs/1.csv", "alias")
    assert sorted(files_in(fake.volume)) == ["cache/x", "logs/1.txt", "out/part-00000"]
    running["status"]["phase"] = "Failed"
    rm("*")
    assert not files_in(fake.volume)
