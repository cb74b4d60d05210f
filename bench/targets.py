"""The targets, and how far the results are from each."""

from collections.abc import Iterator
from typing import NamedTuple

from bench.cluster import IDLE_JOBS
from bench.crowd.trials import TASKS, WORKERS
from bench.expensive import SLOW_RECORDS, SLOW_SECONDS, SLOW_WORKERS
from bench.measures import CACHED_FILES, MEMORY, task_counts
from bench.reader_inputs import KINDS
from bench.results import Results
from kreduce.model.quantity import parse_size

FLAT = 1.2  # a cost that grows less than this, for ten times the tasks or input, is called flat


class Target(NamedTuple):
    measure: str
    target: str
    measured: str
    holds: bool | None  # None for a figure that has no target


def targets(results: Results) -> Iterator[Target]:
    """Those whose runs are in `results`."""
    time = results.median
    yield from _against_daft(results)
    for name, entrant, base, most, what in [
        ("q1", "kreduce", "duckdb", 1.4, "`q1`, against DuckDB"),
        ("q3", "kreduce", "duckdb", 2, "`q3`, against DuckDB"),
        ("by_part", "kreduce", "duckdb", 1.6, "`by_part`, against DuckDB"),
        ("join", "kreduce", "polars", 1.3, "`join`, against Polars"),
        ("join-random", "kreduce", "polars", 1.9, "`join-random`, against Polars"),
        ("join-skew", "skewed", "even", 1.3, "`join-skew`, against even keys"),
        ("clean", "kreduce", "datatrove", 0.4, "`clean`, against datatrove's MinHash"),
        ("chain", "five", "one", 1.2, "`chain`: five map-only steps, against one"),
        ("chain-tables", "five", "one", 1.2, "`chain-tables`: five `TableStep`s, against one"),
        ("words", "kreduce", "floor", 1.8, "`words`, against the floor"),
        ("median", "kreduce", "floor", 1.8, "`median`, against the floor"),
        ("clicks", "kreduce_table", "dask_frame", 1, "`clicks` as a `TableStep`, against Dask"),
        ("sort", "kreduce", "gnu_sort", 1.5, "`sort`, against GNU sort"),
        ("startup", "kreduce", "python", 1.5, "One small file, against importing grpc twice"),
        ("backups", "slowed", "clean", 1.5, "One worker of four ten times slower, against none"),
        ("ask", "kreduce", "asyncio_script", 1.2, "20,000 calls, against a bare asyncio script"),
        ("cache", "first", "no cache", 1.1, "A first run with a cache, against one with none"),
        ("cache", "unchanged", "no cache", 0.1, "An unchanged run, against one with no cache"),
        *[(name, "whole", "tenth", 12, f"`{name}`, against a tenth of it") for name in MEMORY],
    ]:
        if (ours := time(name, entrant)) and (theirs := time(name, base)):
            measured = f"{ours / theirs:.2f}x ({ours:.2f} s, {theirs:.2f} s)"
            yield Target(what, f"at most {most}x the time", measured, ours <= most * theirs)
    for name, entrant, base, least, what in [
        ("scaling", "2", "1", 1.8, "Two workers, against one"),
        ("s3-large", "kreduce", "bare", 0.8, "One large file in S3, against a bare download"),
        ("mrjob", "kreduce", "mrjob", 1.5, "An unchanged mrjob job, against its local runner"),
    ]:
        if (ours := time(name, entrant)) and (theirs := time(name, base)):
            measured = f"{theirs / ours:.2f}x ({ours:.2f} s, {theirs:.2f} s)"
            yield Target(what, f"at least {least}x as fast", measured, theirs >= least * ours)
    yield from _expensive(results)
    yield from _readers(results)
    yield from _new_file(results)
    yield from _tasks(results)
    yield from _memory(results)
    yield from _on_s3(results)
    yield from _cluster(results)
    yield from _operator(results)


def _operator(results: Results) -> Iterator[Target]:
    for name, entrant, most, what in [
        ("operator", "workers", 100, f"{WORKERS:,} workers, with no lease lost"),
        ("operator", "restart", 100, "the same across a restart"),
        ("cluster-idle", "cluster", 2, f"{IDLE_JOBS} suspended or ended jobs"),
    ]:
        if seconds := results.median(name, entrant):
            share = 100 * (results.median(name, entrant, "cpu") or 0) / seconds
            target = f"under {most}% of a core"
            yield Target(f"The operator: {what}", target, f"{share:.1f}%", share < most)
    if seconds := results.median("operator", "tasks"):
        what, rate = "The operator: tasks handed out and ended", TASKS / seconds
        yield Target(what, "at least 5,000 a second", f"{rate:,.0f} a second", rate >= 5000)


def _against_daft(results: Results) -> Iterator[Target]:
    for job in "q1", "q3", "join":
        ours, theirs = results.median(job, "kreduce"), results.median(job, "daft")
        what, target = f"`{job}`, against Daft", "less time"
        if ours and theirs:
            measured = f"{ours / theirs:.2f}x ({ours:.2f} s, {theirs:.2f} s)"
            yield Target(what, target, measured, ours < theirs)
        elif ours and results.of(job, "daft"):
            why = results.why_unfinished(job, "daft")
            yield Target(what, target, f"Daft: {why}", why != "failed")


def _expensive(results: Results) -> Iterator[Target]:
    most = 2 * SLOW_RECORDS * SLOW_SECONDS / SLOW_WORKERS
    sources = {"file": "a small file", "gzip": "a gzip file", "reducer": "one reducer"}
    for name, source in sources.items():
        if (start := results.median("slow", "start")) and (whole := results.median("slow", name)):
            what, seconds = f"A slow mapper, from {source}, after start-up", whole - start
            yield Target(what, f"at most {most:g} s", f"{seconds:.2f} s", seconds <= most)
    if used := results.median("rate", "kreduce", "rate_used"):
        yield Target("The share of a rate that is used", "at least 90%", f"{used:.1%}", used >= 0.9)
    if burst := results.median("cluster-rate", "cluster", "burst"):
        callers = results.median("cluster-rate", "cluster", "callers") or 0
        yield Target(
            "Calls beyond the rate, as workers come and die and the operator restarts",
            "at most one for each process",
            f"{burst:.1f}, with {callers:.0f} processes",
            burst <= callers,
        )


def _readers(results: Results) -> Iterator[Target]:
    for kind, entrant in [*((kind, kind) for kind in KINDS), ("arrow", "arrow step")]:
        whole, start, alone = (
            results.median("readers", n) for n in (entrant, f"{entrant} start", f"{kind} alone")
        )
        if not (whole and start and alone):
            continue
        measured = f"{(whole - start) / alone:.2f}x ({whole - start:.2f} s, {alone:.2f} s)"
        if entrant == kind:
            what = f"Reading `{kind}`, against its library alone, after start-up"
            yield Target(what, "at most 1.3x the time", measured, 0 < whole - start <= 1.3 * alone)
        else:
            what = f"The same for `{kind}`, with the calls of a `TableStep`"
            yield Target(what, "none", measured, None)
    for kind in KINDS:
        names = f"{kind} whole", f"{kind} tenth"
        if all(results.median("readers-memory", name) for name in names):
            runs = (results.of("readers-memory", name)[0] for name in names)
            high, low = (run.reading.largest >> 20 for run in runs)
            what = f"The largest process in reading `{kind}`, against a tenth of it"
            measured = f"{high / low:.2f}x ({high} MiB, {low} MiB)"
            yield Target(what, f"flat: at most {FLAT}x", measured, high <= FLAT * low)


def _new_file(results: Results) -> Iterator[Target]:
    names = "no cache", "unchanged", "reduce", "new file"
    plain, unchanged, reduced, new = (results.median("cache", name) for name in names)
    if plain and unchanged and reduced and new:
        stage = reduced - unchanged
        most = 0.1 * plain + stage + (plain - stage) / CACHED_FILES
        target = "at most that 0.1x, the reduce stage and the file's map"
        yield Target("A run after a new file", target, f"{new:.2f} s of {most:.2f} s", new <= most)


def _tasks(results: Results) -> Iterator[Target]:
    counts = task_counts(results.scale)
    two, some, many = (results.median("tasks", name) for name in counts)
    if two and some and many:
        what, rate = f"{counts['many']:,} empty tasks", counts["many"] / many
        yield Target(what, "at least 1,000 a second", f"{rate:,.0f} a second", rate >= 1000)
        low, high = (some - two) / (counts["some"] - 2), (many - two) / (counts["many"] - 2)
        yield Target(
            f"Cost of a task among {counts['many']:,}, against among {counts['some']:,}",
            f"flat: at most {FLAT}x",
            f"{high / low:.2f}x ({high * 1000:.2f} ms, {low * 1000:.2f} ms)",
            0 < high <= FLAT * low,
        )


def _memory(results: Results) -> Iterator[Target]:
    for name, limit in MEMORY.items():
        if results.median(name, "whole"):
            peaks = results.of(name, "whole")[0].reading.worker_peaks
            yield Target(
                f"`{name}`, each worker's peak with `--memory {limit}`",
                "under the limit",
                ", ".join(f"{peak / 2**20:.0f} MiB" for peak in peaks),
                bool(peaks) and max(peaks) < parse_size(limit),
            )


def _on_s3(results: Results) -> Iterator[Target]:
    for name, entrant, most, what in [
        ("s3-files", "kreduce", 15, "2,000 small files"),
        ("s3-commit", "text", 2, "The commit of 200 parts"),
        ("s3-commit", "parquet", 2, "The commit of 200 Parquet parts"),
    ]:
        if seconds := results.median(name, entrant):
            yield Target(f"{what} in S3", f"at most {most} s", f"{seconds:.2f} s", seconds <= most)


def _cluster(results: Results) -> Iterator[Target]:
    time = results.median
    start, batch = time("cluster-start", "cluster"), time("cluster-start", "batch")
    if start and batch:
        yield Target(
            "`kubectl apply` to Complete, against a batch/v1 Job",
            "at most 2 s more",
            f"{start - batch:+.2f} s ({start:.2f} s, {batch:.2f} s)",
            start - batch <= 2,
        )
    pods, local = time("cluster-words", "cluster"), time("cluster-words", "kreduce")
    if start and pods and local:
        yield Target(
            "`words` on the cluster less that start-up, against the local run",
            "at most 1.3x the time",
            f"{(pods - start) / local:.2f}x ({pods:.2f} s, {local:.2f} s)",
            pods - start <= 1.3 * local,
        )
    if seconds := time("cluster-memory", "cluster"):
        what = f"`memory-values` in pods with a limit of {MEMORY['memory-values']}"
        yield Target(what, "no task is killed", f"finished in {seconds:.0f} s", True)
