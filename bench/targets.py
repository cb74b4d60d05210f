"""The targets, and how far the results are from each."""

from collections.abc import Iterator
from typing import NamedTuple

from bench.measures import MEMORY, MEMORY_LIMIT, RACES, RIVALS, UNFIT, task_counts
from bench.results import Results
from kreduce.quantity import parse_size

FLAT = 1.2  # a cost that grows less than this, for ten times the tasks, is called flat


class Target(NamedTuple):
    measure: str
    target: str
    measured: str
    holds: bool


def targets(results: Results) -> Iterator[Target]:
    """Those whose runs are in `results`."""
    time = results.median
    for name, entrant, base, most, what in [
        ("words", "kreduce", "floor", 2.5, "`words`, against the floor"),
        ("median", "kreduce", "floor", 2, "`median`, against the floor"),
        ("sort", "kreduce", "gnu_sort", 1.5, "`sort`, against GNU sort"),
        ("startup", "kreduce", "python", 1.5, "One small file, against importing grpc twice"),
        ("backups", "slowed", "clean", 1.5, "One worker of four ten times slower, against none"),
        *[(name, "whole", "tenth", 12, f"`{name}`, against a tenth of it") for name in MEMORY],
    ]:
        if (ours := time(name, entrant)) and (theirs := time(name, base)):
            measured = f"{ours / theirs:.2f}x ({ours:.2f} s, {theirs:.2f} s)"
            yield Target(what, f"at most {most}x the time", measured, ours <= most * theirs)
    for name, entrant, base, least, what in [
        ("scaling", "2", "1", 1.8, "Two workers, against one"),
        ("mrjob", "kreduce", "mrjob", 1.5, "An unchanged mrjob job, against its local runner"),
    ]:
        if (ours := time(name, entrant)) and (theirs := time(name, base)):
            measured = f"{theirs / ours:.2f}x ({ours:.2f} s, {theirs:.2f} s)"
            yield Target(what, f"at least {least}x as fast", measured, theirs >= least * ours)
    yield from _against_rivals(results)
    yield from _tasks(results)
    yield from _memory(results)
    yield from _cluster(results)


def _against_rivals(results: Results) -> Iterator[Target]:
    for job in RACES:
        ours = results.median(job, "kreduce")
        raced = {rival: results.of(job, rival) for rival in RIVALS if (rival, job) not in UNFIT}
        failed = any(run.outcome == "failed" for runs in raced.values() for run in runs)
        if not ours or failed or not all(raced.values()):
            continue  # the fastest is not known
        times = [(seconds, rival) for rival in raced if (seconds := results.median(job, rival))]
        if times:
            ratio = min(times)[0] / ours
            measured = f"{ratio:.2f}x (`{min(times)[1]}`)"
        else:
            ratio, measured = results.cutoff, f"over {results.cutoff:g}x"
        what = f"`{job}`, against the fastest of Spark, Dask, Ray and mrjob"
        yield Target(what, "at least 3x as fast", measured, ratio >= 3)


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
    for name in MEMORY:
        if results.median(name, "whole"):
            peaks = results.of(name, "whole")[0].reading.worker_peaks
            yield Target(
                f"`{name}`, each worker's peak with `--memory {MEMORY_LIMIT}`",
                "under the limit",
                ", ".join(f"{peak / 2**20:.0f} MiB" for peak in peaks),
                bool(peaks) and max(peaks) < parse_size(MEMORY_LIMIT),
            )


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
        what = f"`memory-values` in pods with a limit of {MEMORY_LIMIT}"
        yield Target(what, "no task is killed", f"finished in {seconds:.0f} s", True)
