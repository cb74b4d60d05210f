"""Refuses the reading of a counter by a name that cannot be meant.

A counter that nothing happened to count is rightly 0. So a name is refused only if the code of the
steps in question cannot count it at all.
"""

from collections.abc import Collection
from functools import lru_cache

from kreduce.api import task_state
from kreduce.program.loading import MODULE
from kreduce.program.model import Program, Step, invalid_job
from kreduce.protocol import unpack_counters
from kreduce.tasks.context import TaskContext


def check_counter_names(context: TaskContext, read_by_until: Collection[str] = ()) -> None:
    """Checks the names that job code has asked for in vain, once it has run."""
    step, missed = context.step, task_state.counters.missed
    before = [*step.source_steps(), *([step] if step.rounds else [])]
    views = [(task_state.counters, [step] if read_by_until else before)]
    views += [(each, [context.program.step_of[w]]) for w, each in task_state.earlier_steps.items()]
    for counters, steps in views:
        for name in sorted(name for name in counters.missed if isinstance(name, str)):
            way_out = _likely_meaning(context, name, counters)
            if way_out and not _may_count(context, steps, name):
                raise _never_counted(step, steps, name, way_out)
    is_constant = read_by_until and missed.issuperset(read_by_until)
    if is_constant and not any(_may_count(context, [step], name) for name in read_by_until):
        raise _never_counted(step, [step], min(read_by_until), "mend the name in `until`")


def _likely_meaning(context: TaskContext, name: str, counted: Collection[str]) -> str | None:
    from difflib import get_close_matches

    if name in unpack_counters(context.task.totals):
        return f"ask the earlier step that counts it, as STEP.counters[{name!r}]"
    return next((f"write {match!r}" for match in get_close_matches(name, counted, n=1)), None)


def _never_counted(reader: Step, steps: list[Step], name: str, way_out: str) -> Exception:
    of = " and ".join(f"step {step.name}" for step in steps) or "the step before, and there is none"
    return invalid_job(
        f"step {reader.name} reads {name!r:.130} among the counters of {of}, where it is never"
        f" counted: {way_out}. If it is meant, call kreduce.count({name!r:.130}, 0) there"
    )


def _may_count(context: TaskContext, steps: list[Step], name: str) -> bool:
    sources = tuple(context.plan.header.code.sources(context.settings.spec).items())
    return any({name, None} & _counted_by(step, context.program, sources) for step in steps)


@lru_cache(maxsize=128)
def _counted_by(
    step: Step, program: Program, sources: tuple[tuple[str, bytes], ...]
) -> set[str | None]:
    from kreduce.program.reach.follow import Reach

    code = [each for given in step.code_by_role().values() for each in given]
    code += filter(None, (getattr(source.origin, "splitter", None) for source in step.sources))
    if any(getattr(each, "__module__", None) not in (MODULE, *dict(sources)) for each in code):
        return {None}  # a command or a package's function, whose source is not at hand
    reach = Reach(dict(sources), program.code_by_role(), program.plain_methods)
    return reach.of(code).mentions.counted
