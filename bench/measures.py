"""What is measured: for each name, the entrants that take turns and the output they must give."""

import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from bench import cluster, corpus, expensive, inputs, readers, remote
from bench.crowd import trials
from bench.entrants import Entrant, Measure
from bench.join_inputs import shuffled_tpch, skewed_tpch
from bench.launch import JOBS, KREDUCE, PEERS, run_isolated
from bench.outputs import digest, digest_of_lines, digest_of_query, digest_of_rows, read_lines
from bench.peers.tpch import SQL, TABLES
from bench.results import Reading
from bench.tpch_inputs import FACTOR, plain_tpch, tpch

RACES = ["words", "median", "sort", "clicks", "books"]
RIVALS = ["spark_rdd", "spark_sql", "dask_bag", "dask_frame", "ray_data", "mrjob"]
MEMORY = {
    **dict.fromkeys(["memory-sort", "memory-keys", "memory-values"], "256Mi"),
    **dict.fromkeys(["memory-join", "memory-by_date"], "512Mi"),
}
CACHED_FILES = 100
JOIN_FACTOR = 3  # TPC-H's scale for the joins, whose runs are long
TABLE_RACES = ["q1", "q3", "by_part", "by_date", "join", "join-random", "join-10"]
# A bag cannot sort, and a data frame gains nothing on lines of words.
UNFIT = {("dask_bag", "sort"), ("dask_frame", "words"), ("dask_frame", "books")}


def _kreduce(job: str, source: Path, *flags: str, name: str = "kreduce") -> Entrant:
    paths = [f"--input={table}={source / table}" for table in TABLES.get(job, [])] or [str(source)]
    command: list[str | Path] = [KREDUCE, "run", JOBS / f"{job}.py", *paths, "-o", "out", *flags]

    def run(work: Path, limit: float) -> Reading:
        _warm(job, source)
        return run_isolated(command, work, limit)

    return Entrant(name, run)


def _peer(peer: str, job: str, source: Path) -> Entrant:
    def run(work: Path, limit: float) -> Reading:
        python = PEERS / "bin" / "python"
        command: list[str | Path] = [python, "-m", "bench.peers", peer, job, source, work / "out"]
        _warm(job, source)
        return run_isolated(command, work, limit)

    return Entrant(peer, run, writes=peer != "floor", is_peer=True, is_cut=peer in RIVALS)


def _warm(job: str, source: Path) -> None:
    """Puts the input in the page cache, from which the run before may have pushed it."""
    for table in TABLES.get(job, ["."]):
        for path in (source / table).rglob("*.*"):
            path.read_bytes()


def _small_file() -> Path:
    return inputs.folder(inputs.words, 0.001) / "00.txt"


def _race(job: str, scale: float) -> Measure:
    source = inputs.folder(getattr(inputs, job), scale)
    peers = ["floor", *["gnu_sort"] * (job == "sort"), "duckdb", "script", *RIVALS]
    entrants = [_peer(peer, job, source) for peer in peers if (peer, job) not in UNFIT]
    if job == "clicks":
        header = "--header=page,country,ms,size"
        entrants.insert(0, _kreduce("clicks_table", source, header, name="kreduce_table"))
    return Measure([_kreduce(job, source), *entrants], _digest_for(job))


def _table_race(job: str, factor: int, scale: float) -> Measure:
    source, floats = tpch(factor * scale), plain_tpch(factor * scale)
    entrants = [_peer(peer, job, source) for peer in ("duckdb", "polars")]
    entrants += [_peer("daft", job, floats)._replace(is_cut=True), _peer("spark_sql", job, source)]
    entrants += [_peer(peer, job, floats) for peer in ("dask_frame", "ray_data")]
    return Measure([_kreduce(job, source), *entrants], _digest_for(job))


def _random_join(scale: float) -> Measure:
    source = shuffled_tpch(JOIN_FACTOR * scale)
    return Measure([_kreduce("join", source), _peer("polars", "join", source)], digest_of_rows)


def _skewed_join(scale: float) -> Measure:
    entrants = []
    for name, make in {"even": shuffled_tpch, "skewed": skewed_tpch}.items():
        source = make(JOIN_FACTOR * scale)
        entrant = _kreduce("join", source, "--memory=512Mi", "--param=divisible=1", name=name)
        entrants.append(entrant._replace(expected=_answer_to("join", source)))
    return Measure(entrants, digest_of_rows)


def _answer_to(job: str, source: Path) -> str:
    """The digest of DuckDB's result. It is kept, since it takes as long as a run."""
    if not (path := source / f"{job}-{duckdb.__version__}.digest").exists():
        path.write_text(digest_of_query(SQL[job], {name: source / name for name in TABLES[job]}))
    return path.read_text()


def _chain(scale: float) -> Measure:
    return Measure(_one_and_five("chain", inputs.folder(inputs.clicks, scale)))


def _chain_of_tables(scale: float) -> Measure:
    source = tpch(JOIN_FACTOR * scale) / "lineitem"
    return Measure(_one_and_five("chain_tables", source), digest_of_rows)


def _one_and_five(job: str, source: Path) -> list[Entrant]:
    flags = {"one": "--param=steps=1", "five": "--param=steps=5"}
    return [_kreduce(job, source, flag, name=name) for name, flag in flags.items()]


def _digest_for(job: str) -> Callable[[Path], str]:
    if job not in TABLES:
        return partial(digest_of_lines, ordered=job == "sort")
    if job == "q1":  # its sums are too large for a float to hold four decimals
        return partial(digest_of_rows, number="float")
    return partial(digest_of_rows, ordered_by="l_shipdate" if job == "by_date" else "")


def _scaling(scale: float) -> Measure:
    source = inputs.folder(inputs.words, scale / 16)
    return Measure([_kreduce("compute", source, f"--workers={n}", name=str(n)) for n in (1, 2)])


def _startup(scale: float) -> Measure:
    twice: list[str | Path] = ["sh", "-c", '"$0" -c "$1" && "$0" -c "$1"', sys.executable]
    python = Entrant("python", partial(run_isolated, [*twice, "import grpc"]), writes=False)
    return Measure([_kreduce("words", _small_file()), python], rounds=lambda asked: 3 * asked)


def task_counts(scale: float) -> dict[str, int]:
    """The run of two tasks shows what of the others' time is start-up."""
    return {"two": 2, "some": max(3, int(2000 * scale)), "many": max(4, int(20_000 * scale))}


def _tasks(scale: float) -> Measure:
    entrants = []
    for name, count in task_counts(scale).items():
        source = inputs.folder(inputs.tasks, count)
        entrant = _kreduce("empty", source, f"--split-size={inputs.TASK_BYTES}", name=name)
        entrants.append(entrant._replace(expected=digest([[b"tasks\t%d" % count]])))
    return Measure(entrants)


def _backups(scale: float) -> Measure:
    source = inputs.folder(inputs.tasks, 12)
    flags = "--workers=4", f"--split-size={inputs.TASK_BYTES}"

    def slowed(work: Path, limit: float) -> Reading:
        marker = work / "slow"
        reading = _kreduce("sleepy", source, *flags, f"--param=slow={marker}").run(work, limit)
        assert reading.status or marker.is_symlink(), "no worker was slowed"
        return reading

    clean = _kreduce("sleepy", source, *flags, name="clean")
    return Measure([clean, Entrant("slowed", slowed)], rounds=lambda asked: 1)


def _right_answer(kind: str, source: Path) -> str:
    if kind != "values":
        return digest(read_lines(source))
    total = sum(int(line[2:]) for lines in read_lines(source) for line in lines)
    return digest([[b"k\t%d" % total]])


def _memory(kind: str, scale: float) -> Measure:
    entrants, limit = [], f"--memory={MEMORY[f'memory-{kind}']}"
    for name, times in {"tenth": 1, "whole": 10}.items():
        if kind in TABLES:
            source = tpch(FACTOR * scale * times / 10)
            entrant = _kreduce(kind, source, limit, name=name)
            expected = _answer_to(kind, source)
        else:
            source = inputs.folder(getattr(inputs, kind), scale * times)
            entrant = _kreduce("sort" if kind == "sort" else "totals", source, limit, name=name)
            expected = _right_answer(kind, source)
        entrants.append(entrant._replace(expected=expected))
    return Measure(entrants, _digest_for(kind), rounds=lambda asked: 1)


def _cached(scale: float) -> Measure:
    """From `first` on, each run starts with the cache that the one before it left."""
    sources, home = sorted(inputs.folder(inputs.words, scale).iterdir()), inputs.DATA / "cached"
    files, cache = home / "in", home / "cache"
    counts = [Counter(path.read_bytes().split()) for path in sources]

    def link(n: int) -> None:
        (files / f"{n:03}.txt").symlink_to(sources[n % len(sources)])

    def begin() -> None:
        shutil.rmtree(home, ignore_errors=True)
        files.mkdir(parents=True)
        for n in range(CACHED_FILES):
            link(n)

    def entrant(name: str, before: Callable[[], object], more: int = 0) -> Entrant:
        def run(work: Path, limit: float) -> Reading:
            before()
            flags = [f"--cache={cache}"] * (name != "no cache")
            return _kreduce("words", files, *flags).run(work, limit)

        total = Counter[bytes]()
        for n in range(CACHED_FILES + more) if name == "no cache" or more else ():
            total.update(counts[n % len(counts)])
        lines = [b"%s\t%d" % each for each in total.items()]
        return Entrant(name, run, expected=digest([lines]) if lines else "")

    reduced = cache / "_kreduce_cache/results/reduce-1"
    entrants = [entrant("no cache", begin), entrant("first", str), entrant("unchanged", str)]
    entrants.append(entrant("reduce", partial(shutil.rmtree, reduced)))
    return Measure([*entrants, entrant("new file", partial(link, CACHED_FILES), more=1)])


def _unchanged_mrjob(scale: float) -> Measure:
    source = inputs.folder(inputs.words_file, scale / 32)  # mrjob starts processes for each file
    peer = _peer("mrjob", str(JOBS / "mr_words.py"), source)
    return Measure([_kreduce("mr_words", source), peer])


def _operator(scale: float) -> Measure:
    runs: dict[str, Callable[[Path, float], Reading]] = {
        "workers": partial(trials.hold_workers, False),
        "restart": partial(trials.hold_workers, True),
        "tasks": trials.hand_out_tasks,
    }
    return Measure([Entrant(name, run, writes=False) for name, run in runs.items()])


LOCAL: dict[str, Callable[[float], Measure]] = {
    **{job: partial(_race, job) for job in RACES},
    **{job: partial(_table_race, job, FACTOR) for job in ("q1", "q3", "by_part", "by_date")},
    "join": partial(_table_race, "join", JOIN_FACTOR),
    "join-random": _random_join,
    "join-skew": _skewed_join,
    "join-10": partial(_table_race, "join", FACTOR),
    "chain": _chain,
    "chain-tables": _chain_of_tables,
    "scaling": _scaling,
    "startup": _startup,
    "tasks": _tasks,
    "operator": _operator,
    "backups": _backups,
    "slow": expensive.slow_mapper,
    "ask": expensive.many_calls,
    "rate": expensive.rate,
    "clean": corpus.clean,
    "readers": readers.against_libraries,
    "readers-memory": readers.memory,
    "cache": _cached,
    "mrjob": _unchanged_mrjob,
    **{name: partial(_memory, name.removeprefix("memory-")) for name in MEMORY},
}
# The files of the input, the lines in each, and each entrant's flags. They have no scale.
S3: dict[str, tuple[int, int, dict[str, list[str]]]] = {
    "s3-large": (0, 0, {"kreduce": [], "bare": []}),
    "s3-files": (2000, 1, {"kreduce": ["--reducers=2"]}),
    "s3-commit": (
        1,
        1,
        {form: ["--reducers=200", f"--output-format={form}"] for form in ("text", "parquet")},
    ),
}
CLUSTER = ["cluster-start", "cluster-words", "cluster-memory", "cluster-idle", "cluster-rate"]


def _on_cluster(name: str, scale: float) -> tuple[Path, Measure]:
    def pods(job: str, **fields: object) -> Entrant:
        return Entrant("cluster", partial(cluster.run_kreduce, job, fields))

    if name == "cluster-start":
        batch = Entrant("batch", cluster.run_batch_job, writes=False)
        return _small_file().parent, Measure([pods("words"), batch])
    if name == "cluster-idle":
        idle = Entrant("cluster", cluster.hold_idle_jobs, writes=False)
        return _small_file().parent, Measure([idle], rounds=lambda asked: 1)
    if name == "cluster-rate":
        return expensive.rate_under_faults()
    shape = {"workers": 2, "processes": 1}  # as `kreduce run` has on two cores
    if name == "cluster-words":
        source = inputs.folder(inputs.words, scale)
        return source, Measure([_kreduce("words", source), pods("words", **shape)])
    source = inputs.folder(inputs.values, 10 * scale)
    # With one attempt, a task that is killed for its memory fails the job.
    entrant = pods(
        "totals", resources={"limits": {"memory": MEMORY["memory-values"]}}, maxAttempts=1, **shape
    )
    entrant = entrant._replace(expected=_right_answer("values", source))
    return source, Measure([entrant], rounds=lambda asked: 1)


def _on_s3(name: str, bucket: remote.Bucket) -> Measure:
    files, lines, forms = S3[name]
    if name == "s3-large":
        bucket.fill_large()
        return Measure([Entrant(reader, partial(bucket.download, reader)) for reader in forms])
    bucket.fill(files, lines)
    expected = digest([[b"%d\t%d" % (key, files * lines) for key in range(remote.KEYS)]])
    runs = {form: partial(bucket.run, flags, name == "s3-commit") for form, flags in forms.items()}
    return Measure(
        [Entrant(form, run, expected=expected) for form, run in runs.items()], _digest_of_pairs
    )


def _digest_of_pairs(folder: Path) -> str:
    if not any(folder.glob("*.parquet")):
        return digest_of_lines(folder)
    rows = pq.read_table(folder).to_pylist()
    return digest([[b"%d\t%d" % (row["key"], row["value"]) for row in rows]])


@contextmanager
def prepare(name: str, scale: float) -> Iterator[Measure]:
    if name in LOCAL:
        yield LOCAL[name](scale)
    elif name in S3:
        with remote.slow_bucket() as bucket:
            yield _on_s3(name, bucket)
    else:
        source, measure = _on_cluster(name, scale)
        with cluster.claim_with(source):
            yield measure
