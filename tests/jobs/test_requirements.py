"""Job code gets the packages that it asked for, or the plan names the clash."""

import hashlib
import os
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.command import kreduce, write_job


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("wheels")
    Path("in").write_text("a\n")


def wheel(name, release, files=None, needs=()):
    info = f"{name}-{release}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {release}"]
    files = (files or {f"{name}_asked.py": f"VERSION = {release!r}"}) | {
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in needs)]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in files)
    with zipfile.ZipFile(path := f"wheels/{name}-{release}-py3-none-any.whl", "w") as archive:
        for file, text in files.items():
            archive.writestr(file, text)
    return Path(path)


def requiring(*lines):
    sources = ["--no-index", f"--find-links={os.path.abspath('wheels')}"]
    Path("requirements.txt").write_text("\n".join([*sources, *lines]))
    return "--requirements=requirements.txt", "--workers=1"


def run(imports, value, *lines, status=0):
    write_job(Path(), f"import {imports}\ndef mapper(path, line):\n    yield None, {value}")
    return kreduce("run", "job.py", "in", *requiring(*lines), status=status)


@pytest.mark.parametrize("name", ["msgspec", "protobuf", "pyarrow"])
def test_a_package_that_needs_another_version_of_ours_is_refused_by_name(name):
    wheel(name, "0.1")
    wheel("tool", "1", needs=[f"{name}<0.2"])
    said = run("os", "1", "tool", status=1).stderr
    assert f"need another {name} than {version(name)}" in said
    assert f"{name}<0.2" in said


def test_the_clash_is_named_also_where_hashes_pin_the_version():
    digest = hashlib.sha256(wheel("pyarrow", "0.1").read_bytes()).hexdigest()
    said = run("os", "1", f"pyarrow==0.1 --hash=sha256:{digest}", status=1).stderr
    assert "need another pyarrow" in said


def test_a_package_that_takes_any_version_gets_ours_and_not_the_newest():
    for release in (version("pyarrow"), "999"):
        wheel("pyarrow", release)
    wheel("tool", "1", needs=["pyarrow>=1"])
    assert run("pyarrow_asked", "pyarrow_asked.VERSION", "tool").stdout.strip() == version(
        "pyarrow"
    )


def test_a_module_of_plain_python_that_was_loaded_already_gives_way():
    wheel("typing_extensions", "0.1", {"typing_extensions.py": "VERSION = 'asked for'"})
    done = run("typing_extensions", "typing_extensions.VERSION", "typing_extensions==0.1")
    assert done.stdout == "asked for\n"


def test_a_command_may_have_any_version_of_ours():
    wheel("msgspec", "0.1", {"msgspec.py": "VERSION = 'asked for'"})
    mapper = f"{sys.executable} -c 'import msgspec; print(msgspec.VERSION)'"
    flags = "-input", "in", "-mapper", mapper, *requiring("msgspec==0.1")
    assert kreduce("streaming", *flags).stdout == "asked for\n"


def test_a_pth_file_counts_in_the_task_and_in_a_python_that_it_starts(monkeypatch):
    pth = "inner\nimport sys; sys.hooked = 'hooked'\n"
    wheel("tool", "1", {"tool.pth": pth, "inner/tool.py": "NAME = 'tool'"})
    os.mkdir("site-packages")
    Path("site-packages/sitecustomize.py").write_text("import sys; sys.own = 'own'")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site-packages"))
    code = "import sys, tool; print(tool.NAME, sys.hooked, sys.own, end='')"
    child = f"subprocess.check_output([sys.executable, '-c', {code!r}], text=True)"
    done = run("subprocess, sys, tool", f"' '.join([tool.NAME, sys.hooked, {child}])", "tool")
    assert done.stdout == "tool hooked tool hooked own\n"
