"""How many workers each step has, or had."""

from collections import Counter

from kreduce_operator.coordinator.progress import Progress, StepStatus
from kreduce_operator.scheduler.stage import Stage


class StepWorkers:
    def __init__(self, saved: Progress | None) -> None:
        self._most = Counter({step.name: step.workers for step in (saved.steps if saved else ())})

    def note(self, stage: Stage) -> None:
        if not stage.node.looks_up:
            for step in stage.node.step, *stage.node.fused:
                self._most[step] = max(self._most[step], len(stage.busy_workers))

    def fill_in(self, step: StepStatus, stage: Stage) -> None:
        is_running = step.state == "Running"
        step.workers = len(stage.busy_workers) if is_running else self._most[step.name]
