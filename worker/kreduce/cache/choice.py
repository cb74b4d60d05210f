"""Notes which results a job goes on with. At its end, all others are removed.

A task may have several results, as after a backup. The next job must take the same one, or the
later stages, which were made from that one, would not be found.
"""

from kreduce.cache.folder import Cache
from kreduce.cache.intermediates import winning_results
from kreduce.cache.notes import digest
from kreduce.cache.results import KeptResult
from kreduce.model.ranges import from_ranges
from kreduce.model.stages import split_run_name
from kreduce.plan.file import PlanFile
from kreduce.protocol import EMPTY
from kreduce.protocol.coordinator_pb2 import Task, Winners


def note_choices(cache: Cache, plan: PlanFile, task: Task) -> dict[str, list[KeptResult]]:
    """Notes and returns the results of the stages that a task reads, by stage without the round."""
    read = {split_run_name(winners.stage)[0]: winners for winners in task.reads}
    return {name: _note_choice(cache, read[name]) for name in read if name in plan.header.recipes}


def _note_choice(cache: Cache, winners: Winners) -> list[KeptResult]:
    own = {result.name: result for result in cache.results(winners.stage, only_own=True)}
    winning = winning_results(cache, winners).values()
    chosen = [own.get(each.name) or (each if each.digest else _unknown(each)) for each in winning]
    # The coordinator does not say which attempt it was that wrote nothing, so all such stay.
    empty = set(from_ranges(winners.tasks.get(EMPTY, "")))
    chosen += [r for r in own.values() if not r.has_written and cache.task_of(r) in empty]
    cache.choose(winners.stage, chosen)
    return chosen


def _unknown(result: KeptResult) -> KeptResult:
    """A result whose journal is lost. It is not reused, and its columns are like no other's."""
    return KeptResult(result.name, columns=digest(result.name))
