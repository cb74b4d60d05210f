"""The status of the stage that runs: what is done, what is left, and which task holds it up."""

from statistics import mean

from kreduce.model.stages import StageKind
from kreduce_operator.coordinator.pace import Pace
from kreduce_operator.coordinator.progress import CurrentStage, StepStatus
from kreduce_operator.coordinator.time_spent import StepTimes
from kreduce_operator.scheduler.scheduler import Scheduler


def outlook(scheduler: Scheduler, pace: Pace, times: StepTimes, now: float) -> CurrentStage | None:
    """A stage that has not begun has no pace, so the time left covers only this one or its loop."""
    if scheduler.verdict or not scheduler.is_planned:
        return None
    stage, graph = pace.stage, scheduler.history.graph
    current = CurrentStage(stage.name, percent=int(100 * pace.share + 1e-4))
    if stage.node.kind is StageKind.MAP:
        current.records, current.completed_records = pace.records, pace.completed_records
    if scheduler.suspended:
        return current
    current.calls_per_second = float(f"{pace.calls_per_second(now):.3g}")
    current.rate = scheduler.placement.rate
    begun = [each for each in stage.attempts() if each.has_begun]
    oldest = min(begun, key=lambda each: each.began, default=None)
    if oldest:
        current.oldest_task, current.oldest_seconds = oldest.id.task, round(now - oldest.began, 1)
    seconds, last = pace.seconds_left(now), graph.nodes.index(stage.node)
    times.fill_in(step := StepStatus(stage.node.step, "Running", round=stage.round))
    *earlier, present = step.round_seconds or [0]
    if (loop := graph.loop_of(last)) and earlier:
        present += times.uncounted(begun, now)
        usual = mean(earlier)
        seconds = max(usual - present, seconds or 0) + usual * (loop.at_most - stage.round)
        current.loop, current.may_end_early, last = stage.node.step, loop.until, loop.last
    if seconds is not None:
        current.seconds_left = round(seconds)
        current.later_stages = sum(node.moves_data for node in graph.nodes[last + 1 :])
    return current
