"""A job's code is changed while it runs, and then a task process starts afresh."""

import os
import zipfile
from pathlib import Path

import pytest

from tests.command import kreduce, write_job

JOB = """
    import importlib, os, pathlib, shutil
    {top}

    def mapper(path, line):
        if line == "second" and not os.path.exists("changed"):
            os.mkdir("changed")
            {change}
            os._exit(1)
        {inside}
        yield line, helper.VERSION
"""
EDIT = 'pathlib.Path("{}").write_text("VERSION = 2")'


def run(job="job.py", *, change, top="", inside="pass", status=0):
    for name in ("first", "second"):
        Path(name).write_text(name)
    write_job(Path(), JOB.format(top=top, change=change, inside=inside))
    return kreduce("run", job, "first", "second", "--workers", 1, "--split-size", 9, status=status)


@pytest.mark.parametrize("job", ["job.py", "job"])
@pytest.mark.parametrize("where", ["top", "inside"])
@pytest.mark.parametrize("change", [EDIT.format("kit/helper.py"), 'shutil.rmtree("kit")'])
def test_a_job_keeps_the_modules_that_it_began_with(job, where, change):
    os.mkdir("kit")
    Path("kit/__init__.py").touch()
    Path("kit/helper.py").write_text("from .inner import VERSION")
    Path("kit/inner.py").write_text("VERSION = 1")
    change += f"; {EDIT.format('job.py')}"
    done = run(job, change=change, **{where: "from kit import helper"})
    assert done.stdout == "first\t1\nsecond\t1\n"


def test_a_changed_module_that_no_import_statement_names_fails_the_job():
    Path("helper.py").write_text("VERSION = 1")
    inside = 'helper = importlib.import_module("help" + "er")'
    done = run(change=EDIT.format("helper.py"), inside=inside, status=1)
    assert "helper.py changed while the job ran" in done.stderr


@pytest.mark.parametrize(("upgraded", "status"), [("helper", 1), ("other", 0)])
def test_an_upgraded_package_fails_the_job_that_uses_it(monkeypatch, upgraded, status):
    for name in ("helper", "other"):
        os.makedirs(info := f"site-packages/{name}-1.0.dist-info")
        Path(f"site-packages/{name}.py").write_text("VERSION = 1")
        Path(info, "RECORD").write_text(f"{name}.py,,")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site-packages"))
    info = f"site-packages/{upgraded}-%s.dist-info"
    done = run(
        change=f"os.rename('{info % 1.0}', '{info % 2.0}')", top="import helper", status=status
    )
    assert ("from helper 1.0 to 2.0" in done.stderr) == bool(status)


def write_wheel(folder, version):
    with zipfile.ZipFile(f"{folder}/helper-{version}-py3-none-any.whl", "w") as wheel:
        info = f"helper-{version}.dist-info"
        wheel.writestr("helper.py", f"VERSION = {version}")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: helper\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")


def test_a_later_worker_installs_the_versions_that_the_first_one_got():
    os.mkdir("wheels")
    write_wheel("wheels", 1)
    write_wheel(".", 2)
    publish = 'shutil.move("helper-2-py3-none-any.whl", "wheels"); os.kill(os.getppid(), 9)'
    write_job(Path(), JOB.format(top="import helper", change=publish, inside="pass"))
    Path("in").write_text("second")
    lines = f"requirements=[--no-index, --find-links={os.path.abspath('wheels')}, helper]"
    assert kreduce("run", "job.py", "in", "--workers", 1, "--set", lines).stdout == "second\t1\n"


def test_a_module_that_the_job_writes_for_itself_is_no_change():
    write = 'import sys, tempfile; sys.path.append(d := tempfile.mkdtemp(dir=".")); '
    write += 'pathlib.Path(d, "helper.py").write_text("VERSION = 1"); import helper'
    assert run(change="pass", inside=write).stdout == "first\t1\nsecond\t1\n"


@pytest.mark.parametrize(
    ("inside", "change"),
    [
        ('import sys; sys.path.insert(0, "lib"); import helper', EDIT.format("lib/helper.py")),
        ('helper = importlib.import_module("lib.help" + "er")', 'os.rename("2", "lib/helper.py")'),
    ],
    ids=["in a folder that the job adds", "by an older file"],
)
def test_a_late_module_that_was_replaced_fails_the_job(inside, change):
    os.mkdir("lib")
    Path("lib/helper.py").write_text("VERSION = 1")
    Path("2").write_text("VERSION = 22")
    assert (
        "helper.py changed while the job ran" in run(change=change, inside=inside, status=1).stderr
    )


def test_a_package_that_is_upgraded_under_a_living_process_fails_the_job(monkeypatch):
    os.makedirs("site-packages/helper-1.0.dist-info")
    Path("site-packages/helper-1.0.dist-info/RECORD").write_text("helper.py,,\nlate.py,,")
    for name in ("helper", "late"):
        Path(f"site-packages/{name}.py").write_text("VERSION = 1")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site-packages"))
    info = "site-packages/helper-%s.dist-info"
    inside = f"line == 'first' and os.rename('{info % 1.0}', '{info % 2.0}'); import late"
    os.mkdir("changed")  # so that the process lives on
    done = run(change="pass", top="import helper", inside=inside, status=1)
    assert "from helper 1.0 to 2.0" in done.stderr


def test_an_edited_streaming_script_that_is_not_shipped_fails_the_job():
    script = Path("mapper.sh").absolute()
    script.write_text(f"cat; sed -i s/cat/tac/ {script}")
    for name in ("first", "second"):
        Path(name).write_text(name)
    flags = ["-input", "first", "-input", "second", "--workers", 1, "--split-size", 9]
    done = kreduce("streaming", *flags, "-mapper", f"sh {script}", status=1)
    assert "mapper.sh changed while the job ran" in done.stderr


def test_an_import_finder_of_an_old_library_does_no_harm():
    Path("helper.py").write_text("VERSION = 1")
    finder = 'type("Old", (), {"find_module": lambda *_: None})()'
    top = f"import sys, helper; sys.meta_path.append({finder}); importlib.util.find_spec('absent')"
    assert run(change="pass", top=top).stdout == "first\t1\nsecond\t1\n"
