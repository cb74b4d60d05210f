"""The counters that job code sees: those of the step or round before, and of earlier steps."""

from collections import Counter

from kreduce.api import task_state
from kreduce.model.shape_counters import without_shapes
from kreduce.model.stages import split_run_name
from kreduce.model.totals import exact_totals
from kreduce.model.work import Until
from kreduce.program.model import Step
from kreduce.protocol import unpack_counters
from kreduce.tasks.context import TaskContext


def provide_counters(context: TaskContext) -> None:
    step, steps = context.step, context.program.steps
    # By step and round. Round 0 is all of a plain step, and what a Repeat does before its loop.
    counted: dict[Step, dict[int, Counter[str]]] = {}
    for run, counters in context.task.counters.items():
        stage, round = split_run_name(run)
        if work := context.stages.get(stage):
            rounds = counted.setdefault(steps[work.step], {})
            rounds.setdefault(round, Counter()).update(without_shapes(unpack_counters(counters)))

    def totals(of: Step, round: int | None = None) -> dict[str, float]:
        """A step's counters. For a Repeat, those of one round, by default the last."""
        rounds = counted.get(of, {})
        chosen = {0, max(rounds, default=0) if round is None else round}
        return exact_totals(rounds.get(each, {}) for each in chosen)

    def of_all_rounds(of: Step) -> dict[str, float]:
        old = context.task.old_rounds.items()
        own = (unpack_counters(n) for stage, n in old if steps[context.stages[stage].step] is of)
        return exact_totals((*counted.get(of, {}).values(), *own))

    if isinstance(context.work, Until):
        before = totals(step, context.round)
    elif context.round > 1:
        before = totals(step, context.round - 1)
    else:
        before = exact_totals(map(totals, step.source_steps()))
    ancestors, written_steps = step.ancestors(), context.program.step_of.items()
    earlier = {
        written: without_shapes(of_all_rounds(each))
        for written, each in written_steps
        if each in ancestors
    }
    task_state.begin_task(before, earlier)
