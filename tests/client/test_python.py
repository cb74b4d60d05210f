"""kreduce_client on this machine, from a script and from a notebook's kernel."""

import datetime
import gc
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel

import kreduce_client
from tests.cli.files import make_files
from tests.command import kreduce, wait_for, write_job

SALES = """
    import datetime
    from kreduce import Input, Output, Step, count, params, to

    def sort(path, row):
        count("rows")
        if int(row["total"]) < int(params["least"]):
            yield to("small", row["city"], 1)
        else:
            yield None, row | {"year": 2025, "day": datetime.date(2025, 1, int(row["total"]))}

    step = Step(sort, source=Input("orders", format="csv"))
    outputs = [
        Output(step, "kept", format=params["format"], partition_by=["year", "city"]),
        Output(step["small"], "small", compression="zstd"),
    ]
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_files(tmp_path, {"in": b"b a\na\n", "o.csv": "city,total\nÅs/N,9\nBo,1\n".encode()})


@pytest.mark.parametrize(
    ("format", "day"), [("parquet", datetime.date(2025, 1, 9)), ("jsonl", "2025-01-09")]
)
def test_named_partitioned_and_compressed_outputs_come_back_as_tables(here, format, day):
    params = {"least": 5, "format": format}
    inputs = {"orders": here / "o.csv"}
    job = kreduce_client.run(write_job(here, SALES), inputs, output=Path("out"), params=params)
    assert (job.phase, job.counters) == ("Succeeded", {"rows": 2})
    assert job.read("kept").to_pylist() == [
        {"total": "9", "day": day, "year": 2025, "city": "Ås/N"}
    ]
    assert job.read("small").to_pandas()["line"].tolist() == ["Bo\t1"]
    for name in (None, "other"):
        with pytest.raises(kreduce_client.UsageError, match="its outputs are kept, small"):
            job.read(name)


def test_a_job_reads_its_own_result_or_none(here):
    make_files(here, {"a": b"a\n", "b": b"b\n"})
    first = kreduce_client.run("wordcount", "a", output="out", reducers=1)
    assert first.read()["line"].to_pylist() == first.read()["line"].to_pylist() == ["a\t1"]
    second = kreduce_client.run("wordcount", "b", output="out", reducers=1, overwrite=True)
    with pytest.raises(kreduce_client.KreduceError, match="replaced or changed after this job"):
        first.read()
    assert second.read()["line"].to_pylist() == ["b\t1"]
    (here / "out/part-00000").unlink()
    with pytest.raises(kreduce_client.KreduceError, match="replaced or changed"):
        second.read()


def test_without_an_output_the_result_lasts_as_long_as_the_job():
    job = kreduce_client.run("wordcount", "in", reducers=1)
    assert job.read().to_pydict() == {"line": ["a\t2", "b\t1"]}
    folder = job.output
    del job
    gc.collect()
    assert not os.path.exists(folder)


def test_a_failure_has_the_reason_and_the_users_traceback(here):
    write_job(here, "def mapper(path, line):\n    yield int(line), 1")
    with pytest.raises(kreduce_client.JobFailed, match="at in, line 1") as raised:
        kreduce_client.run("job.py", ["in"], max_attempts=1)
    assert raised.value.reason == "JobError"
    assert 'job.py", line 2, in mapper' in raised.value.traceback


@pytest.mark.parametrize(
    ("options", "said"),
    [({"worker": 2}, "no option worker: it has"), ({"workers": "x"}, "workers")],
)
def test_a_wrong_option_is_named(options, said):
    with pytest.raises(kreduce_client.UsageError, match=said):
        kreduce_client.run("wordcount", ["in"], **options)


STARTS_ITSELF = """
    import kreduce_client

    def mapper(path, line):
        yield line, 1

    if {guard}:
        print(len(kreduce_client.{call}, "in").read()))
"""


def run_script(here, guard, call):
    script = write_job(here, STARTS_ITSELF.format(guard=guard, call=call))
    return subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize("call", ["run(__file__", "run('job'"])
def test_a_script_that_starts_itself_without_a_guard_is_told_so(here, call):
    done = run_script(here, "True", call)
    assert (done.returncode, done.stdout) == (1, "")
    (message,) = re.findall(r"JobFailed: .*", done.stderr)
    assert 'under `if __name__ == "__main__":`' in message


def test_a_job_whose_top_level_submits_it_sends_nothing(here):
    write_job(here, STARTS_ITSELF.format(guard="True", call="submit(__file__"))
    env = os.environ | {"KUBECONFIG": str(here / "none")}
    assert "starts itself" in kreduce("run", "job.py", "in", status=1, env=env).stderr


def test_a_script_may_start_itself_under_a_guard_and_another_job_without_one(here):
    assert run_script(here, "__name__ == '__main__'", "run(__file__").stdout == "2\n"
    write_job(here, STARTS_ITSELF.format(guard="True", call="run('wordcount'"))
    assert kreduce("run", "job.py", "in", "--workers=1").stdout == "b a\t1\na\t1\n"


def test_the_examples_of_the_manual_that_need_no_cluster(here):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    job, example = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]
    make_files(here, {"job.py": job.encode(), "books/a.txt": b"wonderful wonderful life\n"})
    exec(example, names := {})
    assert names["frame"].to_dict("records") == [{"word": "wonderful", "count": 2}]


@pytest.fixture
def kernel(here):
    env = os.environ | {"IPYTHONDIR": str(here / "ipython")}
    manager, client = start_new_kernel(cwd=str(here), env=env)

    def execute(code):
        shown = []
        reply = client.execute_interactive(textwrap.dedent(code), output_hook=shown.append)
        return reply["content"], shown

    execute.manager, execute.client = manager, client
    yield execute
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_notebook_shows_progress_in_place_and_what_tasks_print(kernel, here):
    write_job(here, "def mapper(path, line):\n    print('saw', line)\n    yield line, 1")
    reply, shown = kernel("""
        import asyncio, kreduce_client
        asyncio.get_running_loop()
        for _ in range(2):
            assert len(kreduce_client.run("job.py", ["in"]).read()) == 2
    """)
    assert reply["status"] == "ok", reply
    kinds = [message["msg_type"] for message in shown]
    blocks = [m["content"]["data"]["text/plain"] for m in shown if "display_data" in m["msg_type"]]
    assert kinds.count("display_data") == 2
    assert re.fullmatch(r"Succeeded\nmap-1  █{30}  1/1 *", blocks[-1])
    printed = "".join(m["content"]["text"] for m in shown if m["msg_type"] == "stream")
    assert printed == "saw b a\nsaw a\n" * 2


def test_interrupting_a_notebook_stops_the_job_and_leaves_nothing(kernel, here):
    write_job(here, "import time\ndef mapper(p, l):\n    open('began', 'w')\n    time.sleep(999)")
    cell = kernel.client.execute(
        "import kreduce_client; kreduce_client.run('job.py', 'in', output='out')"
    )
    wait_for((here / "began").exists)
    kernel.manager.interrupt_kernel()
    # A kernel that was slow to start has also answered each of the client's "are you ready?".
    replies = iter(lambda: kernel.client.get_shell_msg(timeout=60), None)
    reply = next(reply for reply in replies if reply["parent_header"]["msg_id"] == cell)
    assert reply["content"]["ename"] == "KeyboardInterrupt"
    assert not (here / "out").exists()
