"""What the page shows, as JSON. Nothing here changes a coordinator."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from kreduce_operator.coordinator import Coordinator

LISTED_JOBS = 200


class Job(NamedTuple):
    status: Mapping[str, Any]  # as in a MapReduceJob
    coordinator: Coordinator | None  # None if this process has no timeline of the job
    created: str = ""  # RFC 3339


def encode_state(jobs: Mapping[str, Job], chosen: str = "") -> str:
    """The list of jobs, and the whole of one: `chosen`, or else the first."""
    newest = sorted(jobs, key=lambda name: jobs[name].created, reverse=True)
    names = sorted(newest, key=lambda name: _has_ended(jobs[name]))
    chosen = chosen or next(iter(names), "")
    state = {
        "jobs": [_summary(name, jobs[name]) for name in names[:LISTED_JOBS]],
        "unlisted": max(0, len(names) - LISTED_JOBS),
        "job": _detail(chosen, jobs[chosen]) if chosen in jobs else None,
    }
    return json.dumps(state, separators=(",", ":"))


def _has_ended(job: Job) -> bool:
    return job.status.get("phase") in ("Succeeded", "Failed")


def _summary(name: str, job: Job) -> dict[str, object]:
    status = job.status
    holding = [each["type"] for each in status.get("conditions", ()) if each["status"] == "True"]
    return {
        "name": name,
        "phase": "Stalled" if "Stalled" in holding else status.get("phase", "Pending"),
        "maps": status.get("maps", ""),
        "reduces": status.get("reduces", ""),
    }


def _detail(name: str, job: Job) -> dict[str, object]:
    status = job.status
    return {
        **_summary(name, job),
        **{
            field: status.get(field, [])
            for field in ("steps", "stages", "failures", "skew", "warnings")
        },
        "message": status.get("message", ""),
        # As text, because JavaScript would round a 64-bit integer.
        "counters": [(key, f"{n:,}") for key, n in sorted(status.get("counters", {}).items())],
        "timeline": _timeline(job.coordinator) if job.coordinator else None,
    }


def _timeline(coordinator: Coordinator) -> dict[str, object]:
    timeline, now = coordinator.timeline, round(coordinator.now, 4)
    ended = [
        (
            s.stage,
            s.task,
            s.worker,
            round(s.start, 4),
            round(s.end, 4),
            s.outcome,
            s.backup,
            s.reason,
            s.bytes_read,
        )
        for s in timeline.spans
    ]
    running = [
        (a.id.stage, a.id.task, a.worker, round(a.started, 4), now, "running", a.backup, a.place, 0)
        for a in coordinator.scheduler.stage.attempts()
    ]
    return {
        "attempts": ended + running,
        "dropped": timeline.outcomes.total() - len(ended),
        "failed": timeline.outcomes["failed"],
    }
