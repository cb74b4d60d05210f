"""About how long a job still needs, as far as its pace so far can tell."""

from collections.abc import Mapping
from statistics import mean
from typing import Any

from kreduce_operator.coordinator.coordinator import Coordinator


def time_left(coordinator: Coordinator, status: Mapping[str, Any]) -> dict[str, object] | None:
    """The `seconds` for what is named in `of`, and how many `later` stages that leaves out.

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
