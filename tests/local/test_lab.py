"""The seven tests of the MIT 6.824 MapReduce lab: ten reducers, and one map task a book."""

import itertools
import os
import shutil
from collections import Counter, defaultdict

import pytest

from tests.books import BOOKS, needs_books
from tests.command import kreduce, output_lines, wait_for, write_job
from tests.local.by_hand import coordinator, worker

pytestmark = needs_books
LAB = ["pg-*.txt", "--reducers", 10, "--input-format", "files", "--split-size", 1]


@pytest.fixture
def lab(tmp_path):
    for book in BOOKS.glob("pg-*.txt"):
        shutil.copy(book, tmp_path)
    (tmp_path / "marks").mkdir()
    return tmp_path


def run(lab, job, *flags):
    kreduce("run", job, *LAB, "-o", "out", "--overwrite", "--workers", 3, *flags, cwd=lab)
    return sorted(output_lines(lab / "out"))


def words_by_book(lab):
    return {
        book.name: ["".join(letters) for alpha, letters in runs if alpha]
        for book in sorted(lab.glob("pg-*.txt"))
        for runs in [itertools.groupby(book.read_text(), str.isalpha)]
    }


def test_word_count_equals_a_sequential_run(lab):
    counts = Counter(itertools.chain(*words_by_book(lab).values()))
    assert run(lab, "wordcount") == sorted(f"{word}\t{n}" for word, n in counts.items())


def test_the_index_equals_a_sequential_run(lab):
    index = defaultdict(list)
    for name, words in words_by_book(lab).items():
        for word in set(words):
            index[word].append(name)
    expected = [f"{word}\t{len(names)} {','.join(names)}" for word, names in index.items()]
    assert run(lab, "indexer") == sorted(expected)


# Nobody leaves `meet` before two processes have been inside it at the same time.
MEET = """
    import os, time
    def meet():
        open(f"marks/{os.getpid()}", "w").close()
        deadline = time.time() + 30
        while len(os.listdir("marks")) < 2 and time.time() < deadline:
            time.sleep(0.01)
        return len(os.listdir("marks")) >= 2
"""
SOLE_ATTEMPTS = ["--max-attempts", 1, "--set", "backupTasks=false"]


def test_two_maps_run_at_the_same_time(lab):
    job = write_job(lab, MEET + "    def mapper(path, text): yield None, meet()")
    assert run(lab, job, *SOLE_ATTEMPTS) == ["true"] * 8


def test_two_reduces_run_at_the_same_time(lab):
    functions = """
    def mapper(path, text): return [(n, 0) for n in range(10)]
    def partitioner(key, n): return key
    def reducer(key, values): yield None, meet()
    """
    assert run(lab, write_job(lab, MEET + functions), *SOLE_ATTEMPTS) == ["true"] * 10


def test_without_a_fault_each_map_runs_exactly_once(lab):
    job = """
    import random, tempfile, time
    def mapper(path, text):
        tempfile.mkstemp(prefix=path, dir="marks")
        time.sleep(random.uniform(2, 5))
        yield "maps", 1
    def reducer(key, ones): yield key, sum(ones)
    """
    assert run(lab, write_job(lab, job), "--workers", 4) == ["maps\t8"]
    assert len(os.listdir(lab / "marks")) == 8


def test_the_output_is_final_when_the_first_process_exits(lab):
    job = """
    import time
    def mapper(path, text): yield path, 1
    def reducer(path, ones):
        time.sleep(3 * ("sherlock" in path or "tom" in path))
        yield path, sum(ones)
    """
    with (
        coordinator(write_job(lab, job), *LAB, "-o", "out", cwd=lab) as (first, command),
        worker(command, cwd=lab) as second,
        worker(command, cwd=lab) as third,
    ):
        processes = [first, second, third]
        wait_for(lambda: any(process.poll() is not None for process in processes), every=0.001)
        at_first_exit = output_lines(lab / "out")
        assert [process.wait(30) for process in processes] == [0, 0, 0]
    assert output_lines(lab / "out") == at_first_exit
    assert len(at_first_exit) == 8


def test_crashes_and_stalls_do_not_change_the_output(lab):
    job = """
    import os, random, time
    import kreduce

    def maybe_crash():
        luck = random.SystemRandom().random() if kreduce.params["crash"] == "yes" else 1
        if luck < 1 / 3:
            os._exit(1)
        if luck < 2 / 3:
            time.sleep(random.uniform(0, 10))

    def mapper(path, text):
        maybe_crash()
        return [(n, f"{path} {len(text) % (n + 1)}") for n in range(10)]

    def partitioner(key, n):
        return key  # one key for each reduce task

    def reducer(key, values):
        maybe_crash()
        yield key, list(values)
    """
    path = write_job(lab, job)
    clean = run(lab, path, "--param", "crash=no")
    assert len(clean) == 10
    assert run(lab, path, "--param", "crash=yes", "--max-attempts", 50, "--workers", 5) == clean
