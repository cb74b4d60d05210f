"""The cache sees what real task processes read. Each change is seen, and nothing else counts."""

import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kreduce.cache import facts
from kreduce.model.reasons import Reason
from tests.cache.runs import cached_files, run, write
from tests.command import kreduce
from tests.jobs.tasks import fails

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the observer needs Linux")
MAPPER = "def mapper(path, line):\n    yield line, {}\n"


@pytest.fixture(autouse=True)
def input():
    write(Path(), {"in/a": "a\n"})


def cached(*arguments, job="job.py", **options):
    """The value that the job gives, and why its mapper ran again, or None if it did not run."""
    done = kreduce("run", job, "in", "--cache=cache", "--workers=1", *arguments, **options)
    assert "warning" not in done.stderr
    return done.stdout.split()[1], None if "reused 1 of 1" in done.stderr else done.stderr


def text(name):
    return lambda n: write(Path(), {name: str(n)})


def parquet(name):
    return lambda n: pq.write_table(pa.table({"n": [n]}), name)


def set_row(n):
    with closing(sqlite3.connect("rates.db")) as db, db:
        db.execute("pragma journal_mode=wal")
        db.execute("create table if not exists t (n)")
        db.execute("delete from t")
        db.execute("insert into t values (?)", [n])


def set_listing(n):
    for old in Path("folder").glob("*"):
        old.unlink()
    write(Path(), {f"folder/{n}": ""})


def set_link(n):
    write(Path(), {f"versions/{n}/n": str(n)})
    Path("current").unlink(missing_ok=True)
    os.symlink(f"versions/{n}", "current")


# How a job reads a number, and how to set it.
THINGS = {
    "python": ("open('python.txt').read()", text("python.txt")),
    "pyarrow": ("pq.read_table('arrow.parquet')['n'][0].as_py()", parquet("arrow.parquet")),
    "polars": ("polars.read_parquet('polars.parquet').item()", parquet("polars.parquet")),
    "duckdb": ("duckdb.sql(\"from 'duck.parquet'\").fetchall()[0][0]", parquet("duck.parquet")),
    "sqlite": ("sqlite3.connect('rates.db').execute('select n from t').fetchone()[0]", set_row),
    "child": ("subprocess.check_output(['cat', 'child.txt'])", text("child.txt")),
    "listing": ("os.listdir('folder')[0]", set_listing),
    "link": ("open('current/n').read()", set_link),
    "variable": ("os.environ['RA' + 'TE']", lambda n: os.environ.update(RATE=str(n))),
}


def test_the_cached_run_equals_the_plain_one_after_each_change(monkeypatch):
    monkeypatch.setenv("RATE", "")
    chance = random.Random(20)
    numbers = iter(chance.sample(range(100, 1000), 2 * len(THINGS)))
    code = "import duckdb, os, polars, sqlite3, subprocess, pyarrow.parquet as pq\n"
    reads = ", ".join(f"int({read})" for read, _ in THINGS.values())
    write(Path(), {"job.py": code + MAPPER.format(f"[{reads}]")})
    for _, change in THINGS.values():
        change(next(numbers))
    results = [cached()[0]]
    assert cached() == (results[0], None)
    for name in chance.sample(sorted(THINGS), len(THINGS)):
        THINGS[name][1](next(numbers))
        results.append(cached()[0])
        assert results[-1] == kreduce("run", "job.py", "in", "--workers=1").stdout.split()[1], name
    assert len(set(results)) == len(results)
    assert cached() == (results[-1], None)


STAGED = """import os, tempfile
os.symlink(os.path.abspath("x"), f"{(folder := tempfile.mkdtemp())}/link")"""
MADE_IF_MISSING = "try: open('n', 'x')\nexcept FileExistsError: pass"
VENDORED = """import os, sys
def vendored():
    sys.path.append(os.path.abspath("vendor"))
    return __import__("lib").N"""


@pytest.mark.parametrize(
    ("top", "read", "edited", "said"),
    [
        ("N = open('n').read()", "N", "n", "./n changed"),
        ("import runpy", "runpy.run_path('lib/h.py')['N']", "lib/h.py", "./lib/h.py changed"),
        ("import importlib", "importlib.import_module('la' + 'te').N", "late.py", "changed"),
        (STAGED, "open(f'{folder}/link/n').read()", "x/n", "./x/n changed"),
        (MADE_IF_MISSING, "open('n').read()", "n", "./n changed"),
        ("", "open('rates-shm').read()", "rates-shm", "./rates-shm changed"),
        (VENDORED, "vendored()", "vendor/lib.py", "changed"),
        ("import glob", "[open(f).read() for f in glob.glob('x/*.cfg')]", "x/n.cfg", "./x/n.cfg"),
    ],
)
def test_a_file_counts_by_its_content(top, read, edited, said):
    write(Path(), {"job.py": f"{top}\n{MAPPER.format(read)}", edited: "N=1"})
    write(Path(), {"vendor/lib-1.dist-info/RECORD": "lib.py,sha256=a,1"})
    first, _ = cached()
    write(Path(), {edited: "N=1"})
    assert cached()[1] is None
    write(Path(), {edited: "N=22"})
    value, why = cached()
    assert (value, said in why) == (first.replace("1", "22"), True)


def test_a_file_that_only_the_first_run_sets_up_counts():
    top = "import os\nif not os.path.isdir('conf'):\n"
    top += "    os.mkdir('conf'), print(1, file=open('conf/rate', 'w'))\n"
    write(Path(), {"job.py": top + MAPPER.format("int(open('conf/rate').read())")})
    assert [cached()[0], cached()] == ["1", ("1", None)]
    write(Path(), {"conf/rate": "2"})
    assert cached() == ("2", "kreduce: map-1: ./conf/rate changed\n")


def test_a_file_that_was_missing_counts():
    write(Path(), {"job.py": "import os\n" + MAPPER.format("os.path.exists('override')")})
    assert [cached()[0], cached()] == ["false", ("false", None)]
    Path("override").touch()
    assert cached()[0] == "true"


def test_only_the_variables_that_are_read_count_and_their_values_are_not_stored(monkeypatch):
    library = "import os\nREGION = len(os.getenv('LIB_TOKEN'))"
    write(Path("site-packages"), {"lib.py": library, "lib-1.dist-info/RECORD": "lib.py,sha256=a,1"})
    write(Path(), {"job.py": "import lib\n" + MAPPER.format("lib.REGION")})
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site-packages"))
    monkeypatch.setenv("LIB_TOKEN", "a-secret")
    cached()
    assert not any(b"a-secret" in path.read_bytes() for path in cached_files(Path()))
    monkeypatch.setenv("OTHER", "x")
    assert cached() == ("8", None)
    monkeypatch.setenv("LIB_TOKEN", "new")
    assert cached() == ("3", "kreduce: map-1: the variable LIB_TOKEN changed\n")


def test_a_folder_with_dist_info_holds_packages_which_count_by_their_record(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("target"))
    write(Path(), {"job.py": "import lib\n" + MAPPER.format("lib.N")})
    for n in ("1", "22"):
        record = f"lib/__init__.py,sha256={n},1"
        write(Path("target"), {"lib/__init__.py": f"N = {n}", "lib-1.dist-info/RECORD": record})
        value, why = cached()
    assert (value, why) == ("22", "kreduce: map-1: the package lib changed\n")


@pytest.mark.parametrize("job", ["link/job.py", "job"])
def test_a_configuration_beside_the_job_counts_however_the_job_is_named(monkeypatch, job):
    code = "import pathlib\nN = pathlib.Path(__file__).with_name('config').read_text()\n"
    write(Path("real"), {"job.py": code + MAPPER.format("N")})
    os.symlink("real", "link")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("link"))
    for n in "12":
        write(Path("real"), {"config": n})
        assert [cached(job=job)[0], cached(job=job)] == [n, (n, None)]


@pytest.mark.parametrize(
    ("read", "is_reused"),
    [
        ("'one'", True),
        ("open('n').read()", False),
        ("open(os.path.dirname(__file__) + '/n').read()", False),
        ("os.path.basename(os.getcwd())", False),
        ("'two' if importlib.util.find_spec('extra') else 'one'", False),
    ],
)
def test_a_copy_of_the_job_in_another_folder_reuses_what_did_not_depend_on_it(read, is_reused):
    flags, code = [Path("in").absolute(), "--cache", Path("cache").absolute()], MAPPER.format(read)
    for name in ("one", "two"):
        write(Path(name), {"job.py": f"import importlib.util, os\n{code}", "n": name})
        write(Path("two"), {"extra.py": ""})
        done = kreduce("run", "job.py", *flags, cwd=name)
    assert done.stdout == ("a\tone\n" if is_reused else "a\ttwo\n")
    assert ("reused 1 of 1" in done.stderr) == is_reused


def test_what_the_job_only_writes_does_not_count():
    code = "import tempfile\n" + MAPPER.format("open('log', 'a').write('x') + scratch()")
    code += "def scratch():\n    with tempfile.NamedTemporaryFile() as f:\n"
    write(Path(), {"job.py": code + "        return len(open(f.name).read())"})
    cached()
    assert cached() == ("1", None)


def compile_c(source, *flags):
    source = f"#include <stdio.h>\n#include <stdlib.h>\n{source}"
    subprocess.run(["gcc", *flags, "-xc", "-"], input=source, text=True, check=True)


def test_a_library_that_a_pool_s_worker_loads_counts():
    code = """import ctypes, multiprocessing
def work(): return ctypes.CDLL("./libn.so").n()
def mapper(path, line):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        yield line, pool.apply(work)"""
    write(Path(), {"job.py": code})
    for n in "12":
        compile_c(f"int n() {{ return {n}; }}", "-shared", "-o", "libn.so")
        assert cached()[0] == n


def test_a_file_that_appears_while_the_job_runs_is_not_taken_for_its_own():
    code = """import os
from kreduce.observer import unobserved
def mapper(path, line):
    yield line, open("override").read() if os.path.exists("override") else "none"
    with unobserved():  # as if by someone else
        if os.path.exists("coming"):
            os.rename("coming", "override")"""
    write(Path(), {"job.py": code, "in/b": "b\n", "coming": "5"})
    command = "run", "job.py", "in", "--cache=cache", "--workers=1"
    assert kreduce(*command).stdout == "a\tnone\nb\t5\n"
    os.remove("override")
    assert kreduce(*command).stdout == "a\tnone\nb\tnone\n"


@pytest.mark.parametrize(
    ("read", "is_reused"), [("os.environ['TERM']", False), ("len(os.environ.copy()) * 0", True)]
)
def test_a_terminal_s_variable_counts_only_if_it_is_read_by_name(monkeypatch, read, is_reused):
    write(Path(), {"job.py": "import os\n" + MAPPER.format(read)})
    for term in ("spring", "fall"):
        monkeypatch.setenv("TERM", term)
        _, why = cached()
    assert (why is None) == is_reused


@pytest.mark.parametrize("more", ["", 'system("true");'])
def test_a_task_that_ran_a_static_program_is_not_reused(more):
    compile_c(f'int main() {{ putchar(getc(fopen("n", "r"))); {more} }}', "-static", "-o", "tool")
    code = "import subprocess\n" + MAPPER.format("subprocess.check_output('./tool', text=True)")
    for n in "12":
        write(Path(), {"job.py": code, "n": n})
        done = kreduce("run", "job.py", "in", "--cache=cache")
        assert (done.stdout, "linked statically" in done.stderr) == (f"a\t{n}\n", True)


def test_an_input_is_judged_by_opening_it_since_nfs_answers_a_stat_from_its_cache(monkeypatch):
    run(Path.cwd(), MAPPER.format(1))
    path, real_stat, real_open = os.path.abspath("in/a"), os.stat, open
    stale = {path: os.stat(path)}

    def fresh_open(name, *arguments, **options):
        stale.pop(name, None)
        return real_open(name, *arguments, **options)

    write(Path(), {"in/a": "b\n"})
    monkeypatch.setattr(os, "stat", lambda name, **how: stale.get(name) or real_stat(name, **how))
    monkeypatch.setattr(facts, "open", fresh_open, raising=False)
    with fails(Reason.INPUT_CHANGED, "in/a"):  # as without a cache, and not the old result
        run(Path.cwd(), MAPPER.format(1))


def test_the_cache_of_a_tagged_loop_grows_with_its_rounds(tmp_path):
    code = """
import os
from kreduce import *
def step(key, value):
    yield key, value
    yield to("trace", key, os.urandom(50_000).hex())
outputs = [Output(Repeat(Step(step), at_most={})["trace"])]"""
    sizes = []
    for rounds in (4, 40):
        write(folder := tmp_path / str(rounds), {"in/a": "a\n"})
        assert len(run(folder, code.format(rounds)).lines()["."]) == rounds
        sizes.append(sum(path.stat().st_size for path in cached_files(folder)))
    assert sizes[1] < 11 * sizes[0]
