"""Which edits to a job's code make its map stage run again. No edit may leave a stale result."""

import os
import sys
import textwrap
import zipfile

import pytest

from tests.cache.runs import checked, run, write
from tests.command import kreduce, write_job

MAPPER = "def mapper(path, line):\n    yield line, {}\n"
FIRST = MAPPER.replace("mapper", "first")
REDUCER = "def reducer(key, values):\n    yield key, {}\n"
HELP = "def help():\n    return EDIT\n"
PLAIN = MAPPER.format(1)
HELPED = REDUCER.format("sum(values) + help()")
STEP = "from kreduce import Step\n"

# In each, the reducer alone comes to depend on EDIT.
ONLY_THE_REDUCER = {
    "itself": PLAIN + REDUCER.format("sum(values) + EDIT"),
    "a function": HELP + PLAIN + HELPED,
    "a cached function": "import functools\n@functools.lru_cache(maxsize=2)\n"
    + HELP
    + PLAIN
    + HELPED,
    "a local name is alike": HELP + MAPPER.format("[help for help in [1]][0]") + HELPED,
    "a method's name is alike": STEP
    + FIRST.format("line.count('a')")
    + "def count(key, values):\n    yield key, EDIT\nsteps = [Step(first, count)]",
    "a lambda": STEP + FIRST.format(1) + "steps = [Step(first, lambda key, values: [(key, EDIT)])]",
    "an alias": PLAIN + "def total(key, values):\n    yield key, EDIT\nreducer = total",
    "a plain class": "class Size:\n    def __len__(self):\n        return EDIT\n"
    + PLAIN
    + REDUCER.format("len(Size())"),
    "a comment": PLAIN + "# EDIT\n" + REDUCER.format("EDIT"),
}
# In each the mapper does too, though it does not call `help` by name.
THE_MAPPER_TOO = {
    "by a call": MAPPER.format("help()"),
    "by another function": "def other():\n    return help()\n" + MAPPER.format("other()"),
    "by a constant": "N = help()\n" + MAPPER.format("N"),
    "by a table": "TABLE = {'h': help}\n" + MAPPER.format("TABLE['h']()"),
    "by an alias": "other = help\n" + MAPPER.format("other()"),
    "by a default": "def mapper(path, line, n=help()):\n    yield line, n\n",
    "by a default function": "def mapper(path, line, f=help):\n    yield line, f()\n",
    "by a closure": "def make(f):\n    return lambda p, x: [(x, f())]\nmapper = make(help)\n",
    "by a partial": "import functools\ndef go(f, p, x):\n    yield x, f()\n"
    "mapper = functools.partial(go, help)\n",
    "by a method": "class A:\n    def __len__(self):\n        return help()\n"
    + MAPPER.format("len(A())"),
    "by a subclass": "class A(dict):\n    def __missing__(self, key):\n        return help()\n"
    "a = A()\n" + MAPPER.format("a[0]"),
    "by globals()": MAPPER.format("globals()['he' + 'lp']()"),
    "by a pickle": "import pandas, io\n"
    + MAPPER.format("pandas.read_pickle(io.BytesIO(b'ckreduce_job\\nhelp\\n.'))()"),
    "by eval": MAPPER.format("eval('help()')"),
    "by sys.modules": "import sys\n" + MAPPER.format("sys.modules[__name__].help()"),
    "by its own module": "import kreduce_job as own\n" + MAPPER.format("own.help()"),
    "by __globals__": MAPPER.format("mapper.__globals__['help']()"),
    "by a patch": "import textwrap\ntextwrap.patched = help\n"
    + MAPPER.format("textwrap.patched()"),
    "by a comprehension": MAPPER.format("sum(help for help in [0]) + help()"),
    "by the step": STEP
    + "def first(path, line):\n    yield from steps[0].reducer(line, [0])\n"
    + HELPED.replace("reducer", "last")
    + "steps = [Step(first, last)]\n",
    "by the combiner": PLAIN + HELPED + "combiner = reducer\n",
    "by a decorator": "FOUND = []\ndef note(f):\n    FOUND.append(f)\n    return f\n"
    "@note\ndef other():\n    return help()\n" + MAPPER.format("FOUND[0]()"),
}


@pytest.fixture(autouse=True)
def input(tmp_path):
    write(tmp_path, {"in/a": "a\nb\n"})


def after_an_edit(folder, code, helper="", **fields):
    for edit in "12":
        write(folder, {"lib/helper.py": helper.replace("EDIT", edit)})
        sys.path.insert(0, str(folder / "lib"))
        job = checked(folder, code.replace("EDIT", edit), **fields)
    return job


@pytest.mark.parametrize("how", ONLY_THE_REDUCER)
def test_an_edit_that_only_the_reducer_reaches_runs_no_map(tmp_path, how):
    job = after_an_edit(tmp_path, ONLY_THE_REDUCER[how])
    assert job.stages_run == {"reduce-1"}
    assert job.stages["reduce-1"].why == "the job's code changed"


@pytest.mark.parametrize("how", THE_MAPPER_TOO)
def test_an_edit_that_the_mapper_may_reach_runs_it_again(tmp_path, how):
    code = HELP + THE_MAPPER_TOO[how]
    code += "" if "sum(values) + help()" in code else HELPED
    assert after_an_edit(tmp_path, code).stages_run == {"map-1", "reduce-1"}


def test_a_new_function_and_import_for_the_reducer_run_no_map(tmp_path):
    run(tmp_path, PLAIN + REDUCER.format(1))
    help = "import math\n" + HELP.replace("EDIT", "math.pi")
    assert checked(tmp_path, help + PLAIN + HELPED).stages_run == {"reduce-1"}


def test_a_name_that_is_imported_from_elsewhere_runs_the_map_again(tmp_path):
    for module in ("math", "cmath"):
        job = checked(tmp_path, f"from {module} import sqrt\n" + MAPPER.format("str(sqrt(4))"))
    assert job.stages_run == {"map-1"}


@pytest.mark.parametrize(
    ("imports", "mapped", "reduced", "maps_again"),
    [
        ("import helper", "helper.same()", "helper.help()", False),
        ("from helper import help as h, same", "same()", "h()", False),
        ("from helper import *", "help()", "help()", True),
        ("from helper import help as h", "h()", "h()", True),
        ("import helper as h", "h.help()", "h.help()", True),
        ("import helper", "getattr(helper, 'help')()", "helper.help()", True),
        (
            "import helper, string",
            "string.Formatter().get_field('0.help', [helper], {})[0]()",
            "helper.help()",
            True,
        ),
    ],
)
def test_a_helper_module_is_followed_too(tmp_path, imports, mapped, reduced, maps_again):
    code = f"{imports}\n" + MAPPER.format(mapped) + REDUCER.format(f"sum(values) + {reduced}")
    job = after_an_edit(tmp_path, code, HELP + "def same():\n    return 1\n")
    assert job.stages["map-1"].why == "helper.py changed" * maps_again
    assert job.stages["map-1"].reused == (not maps_again)


def test_a_module_in_a_folder_that_the_mapper_adds_to_the_path_is_not_trusted(tmp_path):
    code = """
        import sys
        def mapper(path, line):
            sys.path.append("own")
            import late
            yield line, late.N
    """
    for edit in ("1", "22"):
        write(tmp_path, {"own/late.py": f"N = {edit}"})
        printed = kreduce("run", write_job(tmp_path, code), "in", "--cache=cache").stdout
    assert printed.split() == ["a", "22", "b", "22"]


def test_a_module_in_a_zip_file_counts(tmp_path):
    code = "def mapper(path, line):\n    import zipped\n    yield line, zipped.N"
    env, said = os.environ | {"PYTHONPATH": str(tmp_path / "l.zip")}, []
    for edit in "122":
        with zipfile.ZipFile(tmp_path / "l.zip", "w") as packed:
            packed.writestr(zipfile.ZipInfo("zipped.py"), f"N = {edit}")
        done = kreduce("run", write_job(tmp_path, code), "in", "--cache=cache", env=env)
        said.append((done.stdout.split()[1], "reused" in done.stderr))
    assert said == [("1", False), ("2", False), ("2", True)]


def test_a_package_s_folder_needs_no_init_file(tmp_path):
    write(
        tmp_path,
        {"pk/__init__.py": "", "pk/base.py": "N = 1", "pk/sub/u.py": "from ..base import N"},
    )
    job = write_job(tmp_path, "def mapper(p, x):\n    from pk.sub import u\n    yield x, u.N")
    kreduce("run", job, "in", "--cache=cache")
    assert "reused 1 of 1" in kreduce("run", job, "in", "--cache=cache").stderr


def test_side_data_that_only_the_reducer_reads_runs_no_map(tmp_path):
    code = f"""
import kreduce
from kreduce import Input, Output, Step
{FIRST.format(1)}
def last(key, values):
    yield key, kreduce.side["s"][0]
outputs = [Output(Step(first, last, source=Input("a"), side={{"s": Input("s")}}, name="x"))]
"""
    for edit in "12":
        write(tmp_path, {"s": edit})
        job = checked(tmp_path, code, inputs={"a": {"paths": ["in"]}, "s": {"paths": ["s"]}})
    assert job.stages_run == {"map-side-s", "reduce-x"}


def test_params_count(tmp_path):
    code = "import kreduce\n" + MAPPER.format("kreduce.params['p']")
    run(tmp_path, code, params={"p": "1"})
    assert checked(tmp_path, code, params={"p": "1"}).ran == []
    assert checked(tmp_path, code, params={"p": "2"}).stages["map-1"].why == "the param p changed"


def test_a_package_counts_also_if_it_is_built_anew_under_one_version(tmp_path):
    sys.path.append(str(site := tmp_path / "site-packages"))
    for version, content, why in [("1", "a", ""), ("2", "a", "my-lib"), ("2", "b", "my-lib")]:
        for old in site.glob("*.dist-info"):
            old.rename(site / f"my_lib-{version}.dist-info")
        record = {"direct_url.json": "{}", "RECORD": f"my_lib.py,sha256={content},1\n"}
        write(site / f"my_lib-{version}.dist-info", record)
        assert run(tmp_path, PLAIN).stages["map-1"].why == (why and f"the package {why} changed")


@pytest.mark.parametrize(("read", "ran"), [("1", 1), ("kreduce.counters['lines']", 2)])
def test_counters_count_only_for_code_that_may_read_them(tmp_path, read, ran):
    code = f"""
        import kreduce
        def first(path, line):
            kreduce.count("lines")
            yield line, 1
        def second(line, one):
            yield line, {read}
        steps = [kreduce.Step(first), kreduce.Step(second)]
    """
    run(tmp_path, textwrap.dedent(code))
    write(tmp_path, {"in/b": "c\n"})
    assert [stage for stage, _ in checked(tmp_path, code).ran].count("map-2") == ran
