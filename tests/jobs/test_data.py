"""What goes wrong in people's data, through `kreduce run`."""

import codecs
import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.books import BOOKS, WORDCOUNT, checksum, needs_books
from tests.command import kreduce, output_lines, write_job

OUT = Path("out")
PEAK = """
    def peak_mib():
        status = open("/proc/self/status").read()
        return int(status.split("VmHWM:")[1].split()[0]) // 1024
"""


def run(job, *arguments, status=0):
    job = write_job(Path(), job) if "\n" in job else job
    return kreduce("run", job, "-o", OUT, "--workers", 1, *arguments, status=status)


@needs_books
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_books_as_people_save_them_give_the_clean_checksum(encoding):
    os.mkdir("in")
    for number, book in enumerate(sorted(BOOKS.glob("pg-*.txt"))):
        text = "\ufeff" + book.read_text().replace("\n", "\r\n").rstrip()
        saved = codecs.encode(text, "utf-8" if encoding == "utf-8" else "utf-16-le")
        if number % 2:
            Path(f"in/{book.name}.gz").write_bytes(gzip.compress(saved, 1))
        else:
            Path(f"in/{book.name}").write_bytes(saved)
    run("wordcount", "in", "--encoding", encoding, "--split-size", "64Ki")
    assert checksum(OUT) == WORDCOUNT


def test_a_split_inside_a_line_or_character_changes_no_record():
    Path("in").write_bytes("\ufeffé😀\r\n\r\n語 x\r\nend".encode())
    run("def mapper(path, line): yield None, ascii(line)\n", "in", "--split-size", 1)
    assert output_lines(OUT) == [ascii(line) for line in ("é😀", "", "語 x", "end")]


def test_a_line_end_in_a_quoted_cell_is_one_row():
    Path("in.csv").write_text('a,b\n"1\n2,3",4\n5,6\n')
    job = "input_format = 'csv'\ndef mapper(path, row): yield None, row\n"
    run(job, "in.csv", "--split-size", 2)
    rows = [{"a": "1\n2,3", "b": "4"}, {"a": "5", "b": "6"}]
    assert list(map(json.loads, output_lines(OUT))) == rows


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.txt", b"fine\ncaf\xe9\n", ["a.txt, line 2", "column 4", "--encoding", "not text"]),
        ("a.gz", gzip.compress(b"some words\n" * 10_000)[:-10], ["a.gz", "cut short"]),
        ("none/*.txt", None, ["none/*.txt", "matches no file"]),
    ],
    ids=["not utf-8", "cut gzip", "no match"],
)
def test_input_that_cannot_be_read_is_named_and_leaves_no_output(name, content, told):
    if content:
        Path(name).write_bytes(content)
    said = run("wordcount", name, status=1).stderr
    assert [text for text in told if text not in said] == []
    assert not OUT.exists()


@pytest.mark.parametrize("pattern", ["sales/2062", "sales/2062/*.csv", "sales/*.csv"])
def test_a_wrong_path_is_told_what_lies_near_it(pattern):
    for name in ("2025", "2026", ".hidden", "caf\udce9"):
        Path("sales", name).mkdir(parents=True)
    assert "sales holds 2025, 2026, caf" in run("wordcount", pattern, status=1).stderr


def test_a_huge_gzip_file_is_one_task_in_bounded_memory():
    Path("a.gz").write_bytes(gzip.compress((b"x" * 1023 + b"\n") * 1024) * 400)
    job = """
    def map_task(records):
        yield sum(1 for _ in records), peak_mib()
    """
    run(job.rstrip() + PEAK, "a.gz", "--split-size", "1Ki")
    [(lines, peak)] = (map(int, line.split()) for line in output_lines(OUT))
    assert lines == 400 * 1024
    assert peak < 100


def test_one_key_with_most_values_takes_bounded_memory():
    Path("in").write_text("line\n" * 250)
    job = """
    def mapper(path, line):
        for n in range(1000):
            yield "hot", b"%1000d" % n

    def reducer(key, values):
        yield sum(map(len, values)), peak_mib()
    """
    run(job.rstrip() + PEAK, "in", "--memory", "160Mi")
    [(size, peak)] = (map(int, line.split()) for line in output_lines(OUT))
    assert size == 250 * 10**6
    assert peak < 160


def test_empty_files_and_a_silent_mapper_give_empty_output():
    Path("empty").touch()
    Path("digits").write_text("1 2 3\n")
    run("wordcount", "empty", "digits", "--reducers", 2, "--split-size", 6)
    assert {path.name: path.stat().st_size for path in OUT.iterdir()} == dict.fromkeys(
        ["part-00000", "part-00001", "_SUCCESS"], 0
    )


def test_100000_tiny_files_are_packed_into_few_tasks():
    os.mkdir("some")
    os.mkdir("in")
    for number in range(1000):
        Path(f"some/{number}").write_text("word\n")
    for number in range(100):
        shutil.copytree("some", f"in/{number}", copy_function=os.link)
    run("def map_task(records): yield None, sum(1 for _ in records)\n", "in")
    counts = list(map(int, output_lines(OUT)))
    assert sum(counts) == 100_000
    assert len(counts) <= 4


def test_each_key_reaches_one_reducer_though_hashes_differ(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    Path("in").write_text("line\n" * 8)
    job = """
        import os, time

        def mapper(path, line):
            open(f"seen-{hash('a')}", "w").close()
            while sum(name.startswith("seen-") for name in os.listdir()) < 2:
                time.sleep(0.01)
            for n in range(50):
                yield (f"key {n}", None, b"x"), 1

        def reducer(key, ones):
            yield key[0], sum(ones)
    """
    run(job, "in", "--workers", 2, "--reducers", 7, "--split-size", 5)
    assert sorted(output_lines(OUT)) == sorted(f"key {n}\t8" for n in range(50))


def test_a_record_that_outlasts_the_lease_is_not_taken_for_a_crash():
    Path("in").write_text("line\n")
    job = """
        import ctypes

        def mapper(path, line):
            open("calls", "a").write(".")
            ctypes.PyDLL(None).sleep(12)  # holds the GIL all the while
            yield line, None
    """
    run(job, "in", "--max-attempts", 1)
    assert (output_lines(OUT), Path("calls").read_text()) == (["line"], ".")


def test_a_helper_beside_the_job_or_shipped_with_it_is_found():
    for folder in ("jobs", "lib"):
        os.mkdir(folder)
    Path("in").write_text("a\n")
    Path("jobs/near.py").write_text("A = 'near'")
    Path("lib/far.py").write_text("B = open('side.txt').read()")
    Path("lib/side.txt").write_text("far")
    source = "import near, far\ndef mapper(path, line): yield near.A, far.B\n"
    job = str(write_job(Path("jobs"), source))
    said = run(job, "in", status=1).stderr
    assert "No module named 'far'" in said
    assert "--file" in said
    run(job, "in", "--file", "lib/far.py", "--file", "lib/side.txt")
    assert output_lines(OUT) == ["near\tfar"]


def test_a_counter_for_every_record_meets_a_stated_limit():
    Path("in").write_text("".join(f"{n}\n" for n in range(1000)))
    job = "import kreduce\ndef mapper(path, line): kreduce.count(line)\n"
    assert "256 counters" in run(job, "in", "--max-bad-records", "100%", status=1).stderr


def test_a_full_disk_is_reported_as_such():
    Path("in").write_text("line\n")
    job = """
        import glob, os

        def mapper(path, line):
            [part] = glob.glob("out/_kreduce-*/map-1-0*")
            for link in glob.glob("/proc/self/fd/*"):
                if os.path.realpath(link) == os.path.realpath(part):
                    os.dup2(os.open("/dev/full", os.O_WRONLY), int(os.path.basename(link)))
            yield line, 1
    """
    assert "disk is full" in run(job, "in", "--max-attempts", 1, status=1).stderr
    assert not OUT.exists()


def test_a_splitter_reads_compressed_files_and_the_jobs_classes_pickle():
    Path("in.gz").write_bytes(gzip.compress(b"abcdab"))
    job = """
        from __future__ import annotations
        import dataclasses

        @dataclasses.dataclass
        class Place:
            offset: int

        def splitter(path, file):
            while record := file.read(2):
                yield record.decode(), Place(file.tell() - 2)

        def reducer(key, places):
            yield key, [place.offset for place in places]
    """
    run(job, "in.gz")
    assert output_lines(OUT) == ["ab\t[0,4]", "cd\t[2]"]


def test_word_count_of_word_count_is_the_same_as_two_jobs_and_as_two_steps():
    Path("one").write_text("a a b b a a b")
    Path("two").write_text("c a b a a c")
    kreduce("run", "wordcount", "one", "two", "-o", "counts", "--workers", 1)
    assert output_lines(Path("counts")) == ["a\t7", "b\t4", "c\t2"]
    Path("counts/_SUCCESS").write_text("marker files are left out")
    run("wordcount", "counts")
    as_two_jobs = output_lines(OUT)
    job = """
        import kreduce
        from kreduce_apps import wordcount

        def again(word, count):
            return wordcount.mapper("", f"{word} {count}")

        steps = [
            kreduce.Step(mapper=wordcount.mapper, reducer=wordcount.reducer),
            kreduce.Step(mapper=again, reducer=wordcount.reducer),
        ]
    """
    assert "already exists" in run(job, "one", "two", status=1).stderr
    run(job, "one", "two", "--overwrite")
    assert output_lines(OUT) == as_two_jobs == ["a\t1", "b\t1", "c\t1"]
    assert sorted(os.listdir(OUT)) == ["_SUCCESS", "part-00000"]
