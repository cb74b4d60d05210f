"""The task before each stage of a job with a cache: finds which of the stage's tasks are done."""

import os
from functools import cache as remembering
from typing import NamedTuple

from kreduce.cache.choice import note_choices
from kreduce.cache.copies import restore
from kreduce.cache.digests import ITS_INPUT, StageDigests
from kreduce.cache.facts import Fact, Kind, PresentState, describe
from kreduce.cache.folder import Cache
from kreduce.cache.intermediates import CachedIntermediates
from kreduce.cache.notes import read_note, write_note
from kreduce.cache.results import Found, KeptResult, digest_of_piece
from kreduce.model.lineage import Lineage
from kreduce.model.ranges import to_ranges
from kreduce.model.spec import MAX_TASKS
from kreduce.model.stages import FOUND_BY, run_name, split_run_name
from kreduce.model.totals import exact_totals
from kreduce.model.warnings import warn
from kreduce.model.work import Lookup
from kreduce.plan.file import OWN_CODE, PlanFile
from kreduce.protocol import file_name, pack_counters, pack_handovers
from kreduce.protocol.coordinator_pb2 import Result, Reuse, Task
from kreduce.storage import map_concurrently

_NAMED = 3  # changes, in the reason why a stage runs again
_LOST = Fact(Kind.SETTING, b"the cache's index", ())


class _Facts(NamedTuple):
    """The `shared` and `sources` of a StageDigests, kept to tell the next run what changed."""

    shared: dict[str, bytes]
    sources: dict[str, bytes]


def look_up(
    stored: CachedIntermediates, present: PresentState, plan: PlanFile, task: Task, work: Lookup
) -> Result:
    """Finds the tasks of the next stage that need not run."""
    cache = stored.cache
    stage = run_name(work.stage, split_run_name(task.id.stage)[1])
    chosen = note_choices(cache, plan, task)
    digests = StageDigests(plan, task, work.stage, chosen, stored, present.variables)
    kept, files, winner = cache.results(stage), cache.files(stage), FOUND_BY + task.id.attempt
    wanted = list(digests.tasks)  # and then the pieces of those that are found
    candidates = _with_pieces(kept, wanted)
    changed = _changed_facts(cache, present, candidates)
    by_digest: dict[bytes, dict[str, KeptResult]] = {}
    for each in candidates:
        if not changed[each.observed]:
            by_digest.setdefault(each.digest, {}).setdefault(each.name, each)
    # Why a task may be missing though nothing has changed.
    problem = "left unfinished" if all(r.digest for r in kept) else "its results could not be kept"

    def find(index: int) -> KeptResult | None:
        """Finds a task's result, and stages its files under the name that the scheduler knows."""
        nonlocal problem
        present.advance()
        staged = plan.staged_path(stage, file_name(index, winner))
        for result in by_digest.get(wanted[index], {}).values():
            if result.knows_task_number and cache.task_of(result) != index:
                problem = "the numbers of its tasks changed"
            elif restore(result, files, staged, present.advance):
                return result
            else:
                problem = "files in the cache are missing or damaged"
        return None

    results: list[KeptResult | None] = []
    lineage = Lineage(len(wanted))
    while tasks := range(len(results), len(wanted)):
        results += map_concurrently(cache.root, find, tasks)
        for index in tasks:
            if (parent := results[index]) and lineage.total + parent.pieces > MAX_TASKS:
                results[index] = None
            elif parent and parent.pieces:
                lineage.add(index, parent.pieces)
                wanted += _pieces_of(parent)
    write_note(cache.found_path(stage, task.id.attempt), Found(wanted, results))

    why = ""  # and it stays so for a stage that the cache has never seen
    if all(results):
        why = digests.changed_files  # which may be why its readers run
    elif before := read_note(cache.facts_path(stage), _Facts):
        done = {result.digest for result in results if result}
        facts = (changed[each.observed] for each in candidates if each.digest not in done)
        read = dict.fromkeys(describe(fact, plan.settings.root) for fact in facts if fact)
        why = _changes(before, digests, [*read], plan.settings.script) or problem
    write_note(cache.facts_path(stage), _Facts(digests.shared, digests.sources))
    found = {index: result for index, result in enumerate(results) if result}
    for result in found.values():
        for kind, line in result.warnings.items():
            warn(kind, line)
    reuse = Reuse(
        tasks=to_ranges(found),
        counters=pack_counters(exact_totals(result.counters for result in found.values())),
        spared=sum(not cache.is_own(result) for result in found.values()),
        why=why,
        handovers=pack_handovers(lineage),
    )
    return Result(reuse=reuse)


def _with_pieces(kept: list[KeptResult], digests: list[bytes]) -> list[KeptResult]:
    """The results with these digests, those of their pieces, and so on."""
    by_digest: dict[bytes, list[KeptResult]] = {}
    for result in kept:
        by_digest.setdefault(result.digest, []).append(result)
    found = [result for digest in digests for result in by_digest.pop(digest, ())]
    for parent in found:  # which grows meanwhile
        found += [result for digest in _pieces_of(parent) for result in by_digest.pop(digest, ())]
    return found


def _pieces_of(result: KeptResult) -> list[bytes]:
    return [digest_of_piece(result.name, piece) for piece in range(1, result.pieces + 1)]


def _changed_facts(
    cache: Cache, present: PresentState, results: list[KeptResult]
) -> dict[bytes, Fact | None]:
    """For each `observed` of the results: a fact that no longer holds, if there is one."""
    notes, holds = cache.observed(result.observed for result in results), remembering(present.holds)
    changed: dict[bytes, Fact | None] = {b"": None}
    for last in notes:
        unjudged = [last]
        while unjudged[-1] not in changed and (note := notes[unjudged[-1]]):
            unjudged.append(note.before)
        fact = changed.setdefault(unjudged.pop(), _LOST)
        for name in reversed(unjudged):
            facts = note.facts if (note := notes[name]) else ()
            fact = changed[name] = fact or next((each for each in facts if not holds(each)), None)
    return changed


def _changes(before: _Facts, now: StageDigests, read: list[str], script: str | None) -> str:
    """Says what has changed since the stage last ran. `read` is what job code read of that."""
    shared, sources = before
    changed = [name for name in now.shared | shared if shared.get(name) != now.shared.get(name)]
    changed = (
        changed
        or read
        or [name for name, value in now.sources.items() if sources.get(name) != value]
    )
    if changed == [ITS_INPUT]:
        return now.changed_files or "input files were touched or replaced"
    names = [os.path.basename(script) if script and n == OWN_CODE else n for n in changed[:_NAMED]]
    more = f" and {len(changed) - _NAMED:,} more" if len(changed) > _NAMED else ""
    return f"{', '.join(names)}{more} changed" if changed else ""
