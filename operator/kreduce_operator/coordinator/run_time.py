"""How long a job has run, by its status."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any


def run_seconds(status: Mapping[str, Any]) -> int | None:
    """Without the time for which it was suspended. None if it has never started."""
    earlier: int | None = status.get("earlierSeconds")
    if not (start := status.get("startTime")):
        return earlier
    end = status.get("completionTime")
    until = datetime.fromisoformat(end) if end else datetime.now(UTC)
    return (earlier or 0) + max(0, int((until - datetime.fromisoformat(start)).total_seconds()))
