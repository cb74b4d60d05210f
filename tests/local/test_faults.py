"""Real processes that die, hang and lose their files."""

import os
import signal
from collections import Counter

import pytest

from tests.command import kreduce, output_lines, wait_for, write_job
from tests.local.by_hand import coordinator, started, worker

COUNTS = ["a\t7", "b\t4", "c\t2"]
WORDS = """
    import glob, os, signal, time, uuid
    import kreduce

    def first_time(name="once"):
        try:
            os.mkdir(name)
        except FileExistsError:
            return False
        return True

    def wait_for_gate():
        print("waiting")
        while not os.path.exists("gate"):
            time.sleep(0.01)

    def mapper(path, line):
        kreduce.count("lines")
        {fault}
        return [(word, 1) for word in line.split()]

    def reducer(word, ones):
        yield word, sum(ones)
"""


def words(home, fault):
    return write_job(home, WORDS.replace("{fault}", fault))


@pytest.mark.parametrize(
    "fault",
    [
        "os._exit(0)",
        "os.kill(os.getpid(), signal.SIGSEGV)",
        "os.kill(os.getppid(), signal.SIGKILL); sum(range(10**15))",
        "os.kill(os.getppid(), signal.SIGSTOP)",
        "raise SystemExit",
        "time.sleep(600) if os.fork() == 0 else os._exit(1)",
    ],
    ids=["exit", "segfault", "worker killed", "worker frozen", "SystemExit", "leaves a fork"],
)
def test_a_death_changes_neither_output_nor_counters(home, fault):
    done = kreduce("run", words(home, f"if 'c' in line and first_time(): {fault}"), "in")
    assert (home / "once").exists()
    assert done.stdout.splitlines() == COUNTS
    assert done.stderr.endswith("lines: 4\n")


def test_a_partitioner_may_call_hash_though_each_task_has_a_new_process(home, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    job = words(home, "if first_time('died-at-' + path[-5]): os._exit(1)")
    job.write_text(job.read_text() + "def partitioner(word, n): return hash(word) % n")
    done = kreduce("run", job, "in", "--workers", 1, "--split-size", 14, "--reducers", 9)
    assert sorted(done.stdout.splitlines()) == COUNTS


def test_a_slow_task_among_very_short_ones_holds_up_no_other(home):
    (home / "numbers").write_text("".join(f"{n:03}\n" for n in range(600)))
    job = """
    import os, time
    import kreduce

    def mapper(path, line):
        while line == "200" and os.path.getsize("seen") < 599:
            time.sleep(0.01)
        with open("seen", "a") as seen:
            seen.write("x")
        kreduce.count("lines")
        return ()

    def reducer(key, values):
        return ()
    """
    flags = ["--split-size", 4, "--workers", 2, "--set", "backupTasks=false"]
    assert kreduce("run", write_job(home, job), "numbers", *flags).stderr == "lines: 600\n"
    assert (home / "seen").read_text() == "x" * 600


def test_a_task_that_holds_the_gil_times_out_and_runs_again(home):
    job = words(home, "if first_time(): sum(range(10**15))")
    assert kreduce("run", job, "in", "--set", "taskTimeoutSeconds=2").stdout.splitlines() == COUNTS


def test_a_task_that_advances_slowly_outlasts_its_timeout(home):
    flags = ["--set", "taskTimeoutSeconds=3", "--max-attempts", 1]
    done = kreduce("run", words(home, "time.sleep(1.5)"), "in", *flags)
    assert done.stdout.splitlines() == COUNTS


def test_the_deadline_fails_the_job(home):
    flags = ["--set", "activeDeadlineSeconds=1", "-o", "out"]
    done = kreduce("run", words(home, "time.sleep(600)"), "in", *flags, status=1)
    assert "activeDeadlineSeconds" in done.stderr
    assert not (home / "out").exists()


@pytest.mark.parametrize("damage", ["os.remove(path)", "open(path, 'r+b').write(b'x' * 99999)"])
def test_a_damaged_file_is_made_again_and_a_random_mapper_is_read_consistently(home, damage):
    job = f"""
    import glob, os, uuid
    import kreduce

    def mapper(path, line):
        kreduce.count("lines")
        luck = uuid.uuid4().hex
        return [(part, luck) for part in range(3)]

    def partitioner(key, n):
        return key

    def reducer(part, lucks):
        kreduce.count("reduces")
        yield None, " ".join(lucks)
        if not os.path.exists("once"):
            os.mkdir("once")
            path = min(glob.glob("scratch/*/map-1/*"))
            {damage}
    """
    flags = ["--workers", 1, "--reducers", 3, "--split-size", 1, "--max-attempts", 1]
    done = kreduce("run", write_job(home, job), "in", *flags, "--set", "storage.scratch=scratch")
    assert list(Counter(done.stdout.splitlines()).values()) == [3]
    assert done.stderr == "lines: 4\nreduces: 3\n"


def test_input_that_changes_under_the_job_fails_it(home):
    job = words(home, "open('in/b.txt', 'a').write('more')")
    done = kreduce("run", job, "in", "--workers", 1, status=1)
    assert "in/b.txt" in done.stderr
    assert "changed" in done.stderr


def test_a_second_run_waits_for_the_output_and_then_refuses_it(home):
    arguments = ["run", words(home, "wait_for_gate()"), "in", "-o", "out"]
    with started(*arguments) as first:
        assert first.stderr.readline() == "waiting\n"
        with started(*arguments) as second:
            assert "waiting for another run" in second.stderr.readline()
            (home / "gate").touch()
            assert (first.wait(30), second.wait(30)) == (0, 1)
    assert output_lines(home / "out") == COUNTS


def test_workers_come_and_go_and_a_woken_zombie_is_not_counted(home):
    job = words(home, "if first_time(): wait_for_gate()")
    with coordinator(job, "in", "-o", "out") as (run, command), worker(command) as zombie:
        assert zombie.stderr.readline() == "waiting\n"
        zombie.send_signal(signal.SIGSTOP)
        (home / "gate").touch()  # its task process finishes, and writes its file
        with worker(command) as second:
            wait_for((home / "out" / "_SUCCESS").exists)
            zombie.send_signal(signal.SIGCONT)
            assert (run.wait(30), second.wait(30), zombie.wait(30)) == (0, 0, 0)
        assert run.stderr.read().endswith("lines: 4\n")
    assert output_lines(home / "out") == COUNTS
    assert sorted(os.listdir(home)) == ["gate", "in", "job.py", "once", "out"]


def test_a_run_that_nobody_joins_fails_at_the_start_timeout(home):
    flags = ["--workers", 0, "--listen", "127.0.0.1:0", "--set", "startTimeoutSeconds=1"]
    assert "no worker started in 1 s" in kreduce("run", "wordcount", "in", *flags, status=1).stderr


def test_requirements_that_cannot_be_installed_fail_the_job_with_pips_reason(home):
    flags = ["--set", "requirements=[--no-index, no-such-wheel]", "--max-attempts", 1]
    assert "no-such-wheel" in kreduce("run", "wordcount", "in", *flags, status=1).stderr
