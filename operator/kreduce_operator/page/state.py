"""What the page shows, as JSON. Nothing here changes a coordinator."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from statistics import mean
from typing import Any, NamedTuple

from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.coordinator.timeline import span_of

LISTED_JOBS = 200
# Those that need someone come first. All other phases are of running jobs, and stand at 1.
_RANKS = {"Stalled": 0, "Suspended": 2, "Succeeded": 3, "Failed": 3}


class Job(NamedTuple):
    status: Mapping[str, Any]  # as in a MapReduceJob
    coordinator: Coordinator | None  # None if this process has no timeline of the job
    created: str = ""  # RFC 3339


def encode_state(jobs: Mapping[str, Job], chosen: str = "", wanted: str = "") -> str:
    """The jobs whose name, phase and reason have all `wanted` words, and the whole of one job."""
    newest = sorted(jobs, key=lambda name: jobs[name].created, reverse=True)
    rows = sorted(
        (_summary(name, jobs[name]) for name in newest), key=lambda row: _RANKS.get(row["phase"], 1)
    )
    chosen, words = chosen or (rows[0]["name"] if rows else ""), wanted.lower().split()
    texts = ((row, "{name} {phase} {reason}".format_map(row).lower()) for row in rows)
    rows = [row for row, text in texts if all(word in text for word in words)]
    state = {
        "jobs": rows[:LISTED_JOBS],
        "unlisted": max(0, len(rows) - LISTED_JOBS),
        "job": _detail(chosen, jobs[chosen]) if chosen in jobs else None,
    }
    return json.dumps(state, separators=(",", ":"))


def _summary(name: str, job: Job) -> dict[str, Any]:
    status = job.status
    holding = {c["type"]: c for c in status.get("conditions", ()) if c["status"] == "True"}
    return {
        "name": name,
        "phase": "Stalled" if "Stalled" in holding else status.get("phase", "Pending"),
        "reason": (holding.get("Stalled") or holding.get("Failed", {})).get("reason", ""),
        "age": _seconds_between(job.created, None),
        "maps": status.get("maps", ""),
        "reduces": status.get("reduces", ""),
    }


def _seconds_between(start: str | None, end: str | None) -> int | None:
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    return max(0, int((until - datetime.fromisoformat(start)).total_seconds())) if start else None


def _detail(name: str, job: Job) -> dict[str, object]:
    status, coordinator = job.status, job.coordinator
    lists = "steps", "stages", "failures", "skew", "warnings", "profile"
    detail = {
        **_summary(name, job),
        **{field: status.get(field, []) for field in lists},
        "message": status.get("message", ""),
        "counters": [(key, _shown(n)) for key, n in sorted(status.get("counters", {}).items())],
        "seconds": _seconds_between(status.get("startTime"), status.get("completionTime")),
        "workers": status.get("workers"),
        "timeline": None,
    }
    if coordinator:
        has_ended = coordinator.verdict is not None
        detail["workers"] = (
            coordinator.timeline.most_workers if has_ended else len(coordinator.workers)
        )
        detail["timeline"], detail["left"] = _timeline(coordinator), _time_left(coordinator, status)
    return detail


def _shown(counter: float) -> str:
    """A counter as text, without a float's noise. JavaScript would round a 64-bit integer."""
    return f"{counter if isinstance(counter, int) else float(f'{counter:.12g}'):,}"


def _timeline(coordinator: Coordinator) -> dict[str, object]:
    timeline, now = coordinator.timeline, coordinator.now
    begun = (each for each in coordinator.scheduler.stage.attempts() if each.has_begun)
    running = [span_of(each, now, "running", each.place, each.account.size) for each in begun]
    return {
        "attempts": [*timeline.spans, *running],
        "dropped": timeline.dropped,
        "failed": timeline.outcomes["failed"],
    }


def _time_left(coordinator: Coordinator, status: Mapping[str, Any]) -> dict[str, object] | None:
    """The `seconds` that the part of the job named in `of` still needs, without `later` stages.

    A stage that has not begun has no pace, and a guess from another's would mislead.
    """
    scheduler = coordinator.scheduler
    if scheduler.verdict or scheduler.suspended:
        return None
    stage, graph = scheduler.stage, scheduler.history.graph
    last, seconds = graph.nodes.index(stage.node), None
    left: dict[str, object] = {"of": stage.name}
    if spread := coordinator.spreads.of_stage.get(stage.name):
        pace = (coordinator.now - spread.began) / len(spread.seconds)
        seconds = pace * (stage.total - stage.done)
    step = {each["name"]: each for each in status.get("steps", ())}.get(stage.node.step, {})
    *earlier, present = step.get("roundSeconds") or [0]
    if (loop := graph.loop_of(last)) and earlier:
        seconds = max(0, mean(earlier) * (loop.at_most - step["round"] + 1) - present)
        left, last = {"of": f"step {stage.node.step}", "atMost": loop.until}, loop.last
    later = sum(node.moves_data for node in graph.nodes[last + 1 :])
    return None if seconds is None else left | {"seconds": seconds, "later": later}
