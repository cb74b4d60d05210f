"""`--cache` as a user meets it: real processes, signals, Streaming and mrjob."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kreduce_cli.verdict import cache_hint
from kreduce_operator.coordinator.progress import Progress, StageStatus
from tests.cache.runs import write
from tests.command import KREDUCE, kreduce, output_lines, wait_for

FLAGS = ["--cache", "cache", "--workers", "2"]
GATED = """
import os, time
from kreduce.observer import unobserved

def mapper(path, line):
    while line == "c" and not unobserved()(os.path.exists)("open"):
        open("waiting", "w").close()
        time.sleep(0.01)
    with open("mapped", "a") as log:
        log.write(line)
    yield line, 1

def reducer(word, counts):
    yield word, sum(counts)
"""


@pytest.fixture(autouse=True)
def input():
    write(Path(), {f"in/{name}": f"{name}\n" for name in "abc"})


def start(output, **options):
    command = [KREDUCE, "run", "job.py", "in", "-o", output, "--cache", "cache", "--workers", "1"]
    return subprocess.Popen(command, start_new_session=True, text=True, **options)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_after_a_signal_only_the_unfinished_tasks_run(how):
    write(Path(), {"job.py": GATED})
    with start("out") as first:
        wait_for(Path("waiting").exists)
        os.killpg(first.pid, how)
    Path("open").touch()

    said = kreduce("run", "job.py", "in", "-o", "again", *FLAGS).stderr

    assert "map-1: left unfinished; reused 2 of 3 tasks" in said
    assert output_lines(Path("again")) == ["a\t1", "b\t1", "c\t1"]
    assert Path("mapped").read_text().rstrip("c") == "ab"


def test_a_second_run_waits_for_the_cache_and_then_reuses_all():
    write(Path(), {"job.py": GATED})
    with start("one") as one:
        wait_for(Path("waiting").exists)
        with start("two", stderr=subprocess.PIPE) as two:
            waits = two.stderr.readline()
            Path("open").touch()
            assert "waiting for another run that uses the cache" in waits
            assert "reused 3 of 3" in two.stderr.read()
    assert (one.returncode, two.returncode, Path("mapped").read_text()) == (0, 0, "abc")


def test_a_shipped_file_counts_by_its_content():
    write(Path(), {"job.py": "def mapper(path, line):\n    yield line, open('tag').read()"})
    for tag, said in [("1", ""), ("1", "reused 3 of 3"), ("2", "map-1: tag changed")]:
        write(Path(), {"tag": tag})
        done = kreduce("run", "job.py", "in", "--file", "tag", *FLAGS)
        assert said in done.stderr
        assert done.stdout == f"a\t{tag}\nb\t{tag}\nc\t{tag}\n"


@pytest.mark.parametrize("is_shipped", [True, False])
def test_streaming_runs_only_the_command_whose_script_changed(is_shipped):
    place = "" if is_shipped else f"{Path.cwd()}/"
    flags = ["-mapper", f"sh {place}map.sh", "-reducer", f"sh {place}reduce.sh"]
    flags += ["-files", "map.sh,reduce.sh"] * is_shipped

    def run(mapped, reduced):
        write(
            Path(),
            {"map.sh": f"# for reduce.sh\nsed s/^/{mapped}/", "reduce.sh": f"sed s/^/{reduced}/"},
        )
        done = kreduce("streaming", *flags, "-input", "in", *FLAGS)
        assert done.stdout.split() == [f"{reduced}{mapped}{line}" for line in "abc"]
        return done.stderr

    run(1, 1)
    assert "map-1: reused 3 of 3" in run(1, 2)
    assert f"map-1: {place and './'}map.sh changed" in run(2, 2)


def test_a_mapper_s_script_that_uses_the_reducer_s_depends_on_it():
    flags = ["-files", "map.sh,reduce.sh", "-mapper", "sh map.sh", "-reducer", "sh reduce.sh"]
    for tag in "12":
        write(Path(), {"map.sh": "sh reduce.sh", "reduce.sh": f"sed s/^/{tag}/"})
        printed = kreduce("streaming", *flags, "-input", "in", *FLAGS).stdout
    assert printed.split() == ["22a", "22b", "22c"]


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("sh 'my jobs/m.sh'", {"my jobs/m.sh": "echo EDIT"}),
        ("sh mapper", {"mapper": "echo EDIT"}),
        ("sed -f x.sed", {"x.sed": "s/.*/EDIT/"}),
        ("sh -c 'cat | sh m.sh'", {"m.sh": "echo EDIT"}),
        ("PYTHON -B -m m", {"m.py": "print('EDIT')"}),
        ("PYTHON -B m.py", {"m.py": "import common", "common.py": "print('EDIT')"}),
        ("PYTHON m.py", {"m.py": "import os; print(os.environ['REGION'])"}),
        ("sh -c 'echo $REGION'", {}),
    ],
)
def test_an_edit_to_what_a_command_runs_is_seen_though_it_is_not_shipped(command, files):
    flags = ["-mapper", command.replace("PYTHON", sys.executable), "-reducer", "NONE"]
    for edit in "12":
        write(Path(), {name: text.replace("EDIT", edit) for name, text in files.items()})
        env = os.environ | {"REGION": edit}
        printed = kreduce("streaming", *flags, "-input", "in/a", *FLAGS, env=env).stdout
    assert printed.split() == ["2"]


def test_a_script_that_is_edited_while_the_job_runs_leaves_no_result_behind():
    flags = ["-mapper", "sh m.sh", "-reducer", "NONE", "-input", "in", "--cache", "cache"]
    script = "echo old; if [ -e edit ]; then mv edit m.sh; fi"
    write(Path(), {"m.sh": script, "edit": "echo new"})
    assert (
        "m.sh changed while the job ran"
        in kreduce("streaming", *flags, "--workers=1", status=1).stderr
    )
    write(Path(), {"m.sh": script})
    assert kreduce("streaming", *flags).stdout.split() == ["old"] * 3


def test_a_job_s_file_may_be_renamed_and_its_time_zone_counts():
    write(Path(), dict.fromkeys(["a.py", "b.py"], "def mapper(path, line):\n    yield line, 1"))
    kreduce("run", "a.py", "in", *FLAGS)
    assert "reused 3 of 3" in kreduce("run", "b.py", "in", *FLAGS).stderr
    said = kreduce("run", "b.py", "in", *FLAGS, env=os.environ | {"TZ": "JST-9"}).stderr
    assert "the time zone changed" in said


def test_a_command_that_asks_for_its_task_s_number_gets_the_right_one():
    flags = ["-mapper", "sh -c 'sed s/^/$mapreduce_task_partition/'", "-reducer", "NONE"]
    kreduce("streaming", *flags, "-input", "in", *FLAGS)
    write(Path(), {"in/0": "z\n"})
    printed = kreduce("streaming", *flags, "-input", "in", *FLAGS).stdout
    assert printed.split() == ["0z", "1a", "2b", "3c"]


@pytest.mark.parametrize(
    "steps", ["", "def steps(self): return [MRStep(self.mapper, self.reducer)]"]
)
def test_mrjob_runs_only_the_method_that_changed(steps):
    steps = steps.replace("self.mapper, self.reducer", "mapper=self.mapper, reducer=self.reducer")

    def run(mapped, reduced):
        job = f"""
from mrjob.job import MRJob
from mrjob.step import MRStep

class Count(MRJob):
    {steps}
    def mapper(self, _, line):
        yield "all", {mapped}
    def factor(self):
        return {reduced}
    def reducer(self, key, values):
        yield key, sum(values) * self.factor()

if __name__ == "__main__":
    Count.run()
"""
        write(Path(), {"job.py": job})
        done = kreduce("run", "job.py", "in", *FLAGS)
        assert done.stdout == f'"all"\t{3 * mapped * reduced}\n'
        return done.stderr

    run(1, 1)
    assert "map-1: reused 3 of 3" in run(1, 2)
    assert "map-1: job.py changed" in run(2, 2)


@pytest.mark.parametrize(
    ("seconds", "completed", "is_told"), [(90, "0-1", True), (5, "0-1", False), (90, "", False)]
)
def test_the_flag_is_mentioned_when_minutes_of_work_were_lost(seconds, completed, is_told):
    stages = [StageStatus("map-1", 3, completed)]
    failed = Progress(phase="Failed", stages=stages, checkpoint=None)
    assert ("--cache DIR" in cache_hint(failed, seconds)) == is_told
