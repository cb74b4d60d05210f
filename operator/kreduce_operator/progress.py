"""The scheduler's state as people read it: the fields of a MapReduceJob's status."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Struct

from kreduce.ranges import to_ranges
from kreduce.spec import doc
from kreduce_operator.scheduler.checkpoint import Checkpoint, Counters
from kreduce_operator.scheduler.pipeline import Pipeline
from kreduce_operator.scheduler.route import Kind, Position
from kreduce_operator.scheduler.scheduler import Scheduler

Phase = Literal["Pending", "Mapping", "Reducing", "Suspended", "Succeeded", "Failed"]


class StageStatus(Struct, omit_defaults=True):
    name: Annotated[str, doc("map-1, reduce-1, ...; map-2.3 is round 3, rounds-2 the old rounds.")]
    total: Annotated[int, doc("The number of tasks.")]
    completed: Annotated[str, doc("The completed tasks, as ranges: 0-4,6.")] = ""
    running: Annotated[str, doc("The tasks in progress. The rest are idle.")] = ""


class FailureStatus(Struct, omit_defaults=True):
    task: Annotated[str, doc("The stage and the task's index: map-1/3.")]
    pod: Annotated[str, doc("The worker that ran the attempt.")]
    reason: Annotated[str, doc("The kind of failure.")]
    message: Annotated[str, doc("What went wrong, in one line.")]
    input: Annotated[str, doc("The input file and line, or the key.")] = ""
    traceback: Annotated[str, doc("The end of the job's own traceback.")] = ""


class Skew(Struct, rename="camel"):
    stage: Annotated[str, doc("The stage.")]
    slowest_task: Annotated[int, doc("The completed task that took longest.")]
    slowest_seconds: Annotated[float, doc("How long it took.")]
    median_seconds: Annotated[float, doc("How long the median task took.")]
    largest_task: Annotated[int, doc("The task that read most: in a reduce, the partition.")]
    largest_bytes: Annotated[int, doc("How much it read.")]
    median_bytes: Annotated[int, doc("How much the median task read.")]


class Progress(Struct, kw_only=True):
    phase: Annotated[Phase, doc("Where the job is.")]
    message: Annotated[str, doc("One line: why it waits, or why it failed.")] = ""
    maps: Annotated[str, doc("Completed and total map tasks, for display.")] = ""
    reduces: Annotated[str, doc("Completed and total reduce tasks, for display.")] = ""
    stages: Annotated[list[StageStatus], doc("The map and reduce stages.")] = []
    failures: Annotated[list[FailureStatus], doc("The last few failed attempts.")] = []
    warnings: Annotated[list[str], doc("Things that are allowed, and probably not meant.")] = []
    counters: Annotated[Counters, doc("The sums of kreduce.count over completed tasks.")] = {}
    skew: Annotated[list[Skew], doc("How uneven the tasks of the last few stages were.")] = []
    checkpoint: Annotated[Checkpoint, doc("What the operator resumes from. Not for clients.")]


def summarise(
    scheduler: Scheduler, failures: Sequence[FailureStatus], skew: list[Skew], message: str
) -> Progress:
    pipeline = scheduler.pipeline
    ahead = _ahead(pipeline)
    live = [stage for stage in pipeline.stages if stage.position.makes_pairs]
    tallies = [(position, total, total) for position, total in pipeline.past.totals]
    tallies += [(stage.position, len(stage.winners), stage.total) for stage in live]
    tallies += [(position, 0, total) for position, total in ahead]

    def tally(kind: Kind) -> str:
        rows = [(done, total) for position, done, total in tallies if position.kind is kind]
        return f"{sum(row[0] for row in rows)}/{sum(row[1] for row in rows)}" if tallies else ""

    stages = _behind(pipeline)
    stages += [
        StageStatus(s.name, s.total, to_ranges(s.winners), to_ranges(s.running)) for s in live
    ]
    stages += [StageStatus(position.name, total) for position, total in ahead]
    return Progress(
        phase=_phase(scheduler),
        message=message,
        maps=tally(Kind.MAP),
        reduces=tally(Kind.REDUCE),
        stages=stages,
        failures=list(failures),
        warnings=list(scheduler.warnings.values()),
        counters=pipeline.counters(),
        skew=skew,
        checkpoint=scheduler.checkpoint(),
    )


def _phase(scheduler: Scheduler) -> Phase:
    if scheduler.verdict:
        return "Succeeded" if scheduler.verdict.succeeded else "Failed"
    if scheduler.suspended:
        return "Suspended"
    kinds = [stage.position.kind for stage in scheduler.pipeline.stages]
    work = [kind for kind in kinds if kind in (Kind.SAMPLE, Kind.MAP, Kind.REDUCE)]
    if not work:
        return "Pending"
    return "Reducing" if work[-1] is Kind.REDUCE else "Mapping"


def _behind(pipeline: Pipeline) -> list[StageStatus]:
    totals: dict[str, int] = {}
    for position, total in pipeline.past.totals:
        name = f"rounds-{position.step}" if position.round else position.name
        totals[name] = totals.get(name, 0) + total
    return [
        StageStatus(name, total, f"0-{total - 1}" if total > 1 else "0")
        for name, total in totals.items()
    ]


def _ahead(pipeline: Pipeline) -> list[tuple[Position, int]]:
    """The stages that are sure to come: each Repeat is taken to end with its present round."""
    route, position = pipeline.route, pipeline.stages[-1].position
    ahead = []
    while route and position.kind is not Kind.COMMIT:
        position = route.after(position, converged=True)
        if position.makes_pairs:
            ahead.append((position, route.total(position)))
    return ahead
