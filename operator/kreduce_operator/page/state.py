"""What the page shows, as JSON. Nothing here changes a coordinator."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.coordinator.run_time import run_seconds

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
        "age": _age(job.created),
        "maps": status.get("maps", ""),
        "reduces": status.get("reduces", ""),
        "current": status.get("current"),
    }


def _age(created: str) -> int | None:
    if not created:
        return None
    return max(0, int((datetime.now(UTC) - datetime.fromisoformat(created)).total_seconds()))


def _detail(name: str, job: Job) -> dict[str, object]:
    status, coordinator = job.status, job.coordinator
    lists = "steps", "stages", "failures", "skew", "warnings", "profile"
    detail = {
        **_summary(name, job),
        **{field: status.get(field, []) for field in lists},
        "message": status.get("message", ""),
        "counters": [(key, _shown(n)) for key, n in sorted(status.get("counters", {}).items())],
        "seconds": run_seconds(status),
        "workers": status.get("workers"),
        "timeline": None,
    }
    if coordinator:
        has_ended = coordinator.verdict is not None
        detail["workers"] = (
            coordinator.timeline.most_workers if has_ended else len(coordinator.workers)
        )
        detail["timeline"] = _timeline(coordinator)
        detail["current"] = msgspec.to_builtins(coordinator.outlook())
    return detail


def _shown(counter: float) -> str:
    """A counter as text, without a float's noise. JavaScript would round a 64-bit integer."""
    return f"{counter if isinstance(counter, int) else float(f'{counter:.12g}'):,}"


def _timeline(coordinator: Coordinator) -> dict[str, object]:
    timeline, now = coordinator.timeline, coordinator.now
    begun = (each for each in coordinator.scheduler.stage.attempts() if each.has_begun)
    running = [
        timeline.span_of(each, now, "running", each.place, each.account.size) for each in begun
    ]
    return {
        "attempts": [*timeline.spans, *running],
        "suspensions": list(timeline.suspensions),
        "dropped": timeline.dropped,
        "failed": timeline.outcomes["failed"],
    }
