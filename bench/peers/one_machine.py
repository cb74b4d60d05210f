"""The peers that need no engine started, and the floor."""

import os
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from glob import glob
from multiprocessing import Pool
from pathlib import Path
from statistics import median_low

from bench.jobs import books, clicks
from bench.peers import CORES, TABLES, job_module, show, user_number


def mrjob(job: str, source: str, out: str) -> None:
    """`job` is one of the race's, or the path of a file with an MRJob."""
    file = job if job.endswith(".py") else str(Path(__file__).with_name("mr_jobs.py"))
    flags = ["-q", "-r", "local", f"--num-cores={CORES}", "--no-bootstrap-mrjob", "-o", out]
    environment = {**os.environ, "BENCH_JOB": job, "LC_ALL": "C.UTF-8"}
    os.execve(sys.executable, [sys.executable, file, *flags, source], environment)


def duckdb(job: str, source: str, out: str) -> None:
    import duckdb

    separator, columns = TABLES.get(job, ("\x01", {"line": "string"}))
    rows = f"read_csv($1, columns={columns}, sep='{separator}', auto_detect=false, quote='')"
    count = "select w, count(*) from (select unnest({}) w from input) group by w"
    query = {
        "words": count.format("string_split(line, ' ')"),
        "books": count.format(f"regexp_extract_all(line, '{books.WORD.pattern}')"),
        "median": "select user, quantile_disc(n, 0.5) from input group by user",
        "sort": "from input order by key",
        "clicks": "select page, country, count(*), sum(size), max(ms) from input group by 1, 2",
    }[job]
    os.mkdir(out)
    os.chdir(out)
    duckdb.execute(f"set threads={CORES}")
    duckdb.execute(
        f"copy (with input as (from {rows}) {query}) to 'part-0' (sep '\t', header false)",
        [f"{source}/*"],
    )


def _lines(paths: Iterable[str]) -> Iterable[str]:
    for path in paths:
        with open(path) as file:
            yield from file


def script(job: str, source: str, out: str) -> None:
    """What one writes without a framework: one process, everything in memory."""
    lines = _lines(sorted(glob(f"{source}/*")))
    pairs: Iterable[tuple[object, object]] = ()
    if job == "median":
        groups = defaultdict(list)
        for user, number in map(user_number, lines):
            groups[user].append(number)
        pairs = ((user, median_low(numbers)) for user, numbers in groups.items())
    elif job == "clicks":
        totals: dict[clicks.Key, clicks.Traffic] = {}
        for line in lines:
            for key, part in clicks.mapper("", line):
                totals[key] = clicks.add(totals[key], part) if key in totals else part
        pairs = (clicks.show(*pair) for pair in totals.items())
    elif job != "sort":
        split = str.split if job == "words" else books.WORD.findall
        pairs = Counter(word for line in lines for word in split(line)).items()
    os.mkdir(out)
    with open(f"{out}/part-0", "w") as file:
        file.writelines(sorted(lines) if job == "sort" else (show(pair) + "\n" for pair in pairs))


def gnu_sort(job: str, source: str, out: str) -> None:
    os.mkdir(out)
    command = ["sort", f"--parallel={CORES}", "-S2G", "-o", f"{out}/part-0", *glob(f"{source}/*")]
    os.execvpe("sort", command, {**os.environ, "LC_ALL": "C"})


def _drain(job: str, path: str) -> None:
    mapper, discard = job_module(job).mapper, deque[object](maxlen=0).extend
    with open(path) as file:
        for line in file:
            discard(mapper(path, line))


def floor(job: str, source: str, out: str) -> None:
    """The limit for any engine that calls a Python mapper for each line: that mapper alone."""
    with Pool(CORES) as pool:
        pool.starmap(_drain, [(job, path) for path in glob(f"{source}/*")], chunksize=1)
