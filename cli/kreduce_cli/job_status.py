"""A job's status, for people and for scripts. It needs the resource alone."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from kreduce.model.quantity import show_size
from kreduce.model.ranges import from_ranges
from kreduce_cli.verdict import cache_hint
from kreduce_client.cluster.jobs import read_progress
from kreduce_client.errors import UsageError, printable
from kreduce_client.outlook import describe_outlook
from kreduce_client.summary import profile_lines, reuse_of
from kreduce_operator.coordinator.progress import (
    CurrentStage,
    Progress,
    Skew,
    StageStatus,
    StepStatus,
)
from kreduce_operator.coordinator.run_time import run_seconds
from kreduce_operator.k8s.names import Manifest


def check_task(job: Manifest, task: str) -> None:
    """Refuses a stage or task that the job does not have, as far as the status tells."""
    stage, _, index = task.partition("/")
    totals = {each.name: each.total for each in read_progress(job).stages}
    # The status lists only stages that move data, but a failure may name any.
    unlisted = re.fullmatch(r"|plan|commit|clean|(sample|until|lookup|commit)-.*|.*\.\d+", stage)
    if totals and not unlisted and int(index or 0) >= totals.get(stage, 0):
        have = ", ".join(f"{name} (tasks 0 to {total - 1})" for name, total in totals.items())
        raise UsageError(f"the job has no {task}: its stages are {have}")


def summary(job: Manifest) -> Manifest:
    """What --json prints."""
    names = {key: job["metadata"][key] for key in ("name", "namespace", "uid", "creationTimestamp")}
    empty: Manifest = {"phase": "Pending", "message": "", "counters": {}}
    empty |= {"stages": [], "failures": [], "warnings": [], "steps": []}
    fields: Manifest = names | {"output": job["spec"]["output"]["path"]} | empty
    fields |= job.get("status", {})
    fields.pop("checkpoint", None)
    return fields


def describe(job: Manifest) -> str:
    progress, status = read_progress(job), job.get("status", {})
    facts = {
        "Job:": f"{job['metadata']['namespace']}/{job['metadata']['name']}",
        "Phase:": progress.phase,
        "Message:": progress.message,
        "Progress:": _outlook(progress),
        "Time:": _duration(job),
        "Workers:": status.get("workers"),
        "Output:": job["spec"]["output"]["path"],
    }
    stages = [
        (each.label, f"{sum(1 for _ in from_ranges(each.completed))}/{each.total}", _running(each))
        for each in progress.stages
    ]
    cached = [(each.name, reuse_of(each)) for each in progress.stages if reuse_of(each)]
    steps = [_step(each) for each in progress.steps]
    skews = [_skew(each, progress.current) for each in progress.skew]
    heavy = [
        (skew.stage, each.key, _bytes(each.bytes), each.task)
        for skew in progress.skew
        for each in skew.heaviest_keys
    ]
    sections = [
        _table((), [(name, value) for name, value in facts.items() if value]),
        _table(
            ("STEP", "STATE", "TIME", "WORKERS", "READS", "WRITES"), steps if len(steps) > 1 else []
        ),
        _table(("STAGE", "DONE", "RUNNING"), stages),
        _table(("STAGE", "CACHE"), cached),
        _table(("SKEW", "SLOWEST TASK", "LARGEST INPUT", "AMONG"), skews),
        _table(("SKEW", "HEAVIEST KEYS", "SIZE", "TASK"), heavy),
        "\n".join(profile_lines(progress)),
        _table(("COUNTER", "VALUE"), sorted(progress.counters.items())),
        "\n".join(f"Warning: {line}" for line in progress.warnings),
        "\n".join(_failures(progress)),
        "" if job["spec"].get("cache") else cache_hint(progress, age_of(job)),
    ]
    return printable("\n\n".join(filter(None, sections)))


def describe_all(jobs: list[Manifest]) -> str:
    rows = [
        (
            job["metadata"]["name"],
            now.phase,
            now.maps,
            now.reduces,
            _duration(job),
            now.message or _outlook(now),
        )
        for job, now in zip(jobs, map(read_progress, jobs), strict=True)
    ]
    return printable(_table(("NAME", "PHASE", "MAPS", "REDUCES", "TIME", "MESSAGE"), rows))


def _outlook(progress: Progress) -> str:
    current = progress.current
    return f"{current.stage}: {words}" if current and (words := describe_outlook(current)) else ""


def _step(step: StepStatus) -> tuple[str, ...]:
    state = f"{step.label}, round {step.round}" if step.round else step.label
    reads = [*step.sources, *(f"{name} (side)" for name in step.side)]
    writes = ", ".join(name or "output" for name in step.outputs)
    return (
        step.name,
        state,
        f"{step.seconds:.1f} s" if step.seconds else "",
        str(step.workers or ""),
        ", ".join(reads),
        writes,
    )


def _running(stage: StageStatus) -> str:
    return stage.running and f"{'task' if stage.running.isdecimal() else 'tasks'} {stage.running}"


def _skew(skew: Skew, current: CurrentStage | None) -> tuple[str, ...]:
    slowest = f"{skew.slowest_task}: {skew.slowest_seconds:.1f} s"
    if current and current.stage == skew.stage and current.oldest_seconds > skew.slowest_seconds:
        slowest = f"{current.oldest_task}: {current.oldest_seconds:.1f} s so far"
    largest, median = (_bytes(size) for size in (skew.largest_bytes, skew.median_bytes))
    return (
        skew.stage,
        f"{slowest} (median {skew.median_seconds:.1f} s)",
        f"{skew.largest_task}: {largest} (median {median})",
        f"{skew.tasks:,} done" if skew.tasks else "",
    )


def _bytes(size: int) -> str:
    return f"{show_size(size)}B"


def _failures(progress: Progress) -> Iterator[str]:
    """Attempts often fail alike, so only the last of equal tracebacks is shown."""
    for number, failure in enumerate(progress.failures, 1):
        if number == 1:
            yield "FAILED ATTEMPTS"
        place = f" at {failure.input}" if failure.input else ""
        yield f"{failure.task} on {failure.pod}: {failure.reason}: {failure.message}{place}"
        rest = progress.failures[number:]
        if all((later.task, later.printed) != (failure.task, failure.printed) for later in rest):
            yield from (f"    | {line}" for line in failure.printed.splitlines())
        if all(later.traceback != failure.traceback for later in rest):
            yield from (f"    {line}" for line in failure.traceback.splitlines())


def age_of(job: Manifest) -> int:
    """A job's age in seconds, up to its end."""
    end = job.get("status", {}).get("completionTime")
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    since = datetime.fromisoformat(job["metadata"]["creationTimestamp"])
    return max(0, int((until - since).total_seconds()))


def _duration(job: Manifest) -> str:
    """The time that it has run, without its suspensions."""
    status = job.get("status", {})
    ran = run_seconds(status)
    if ran is None:
        ran = 0 if status.get("phase") == "Suspended" else age_of(job)
    minutes, seconds = divmod(ran, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes}m" if hours else f"{minutes}m{seconds}s" if minutes else f"{seconds}s"


def _table(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in (heading, *rows) if row and rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
