"""Notes a finished task's result in the cache, before the coordinator hears of it.

A process writes one file for many tasks, and writes it anew after each. So a job that was killed
has lost nothing, and the next one does not have to ask for a file for each task.
"""

import os
from collections.abc import Iterator

from kreduce.cache.copies import keep_copy
from kreduce.cache.facts import Fact
from kreduce.cache.folder import Cache
from kreduce.cache.intermediates import winning_results
from kreduce.cache.notes import write_note
from kreduce.cache.observations import Observations
from kreduce.cache.results import KeptFile, KeptResult, Observed, digest_of_piece
from kreduce.model.reasons import FilesLostError
from kreduce.model.stages import split_run_name
from kreduce.model.warnings import warn, warnings_so_far
from kreduce.model.work import Destination, lookup_name, outlet_file
from kreduce.protocol import winners_of
from kreduce.storage import entry_of
from kreduce.tasks.context import TaskContext
from kreduce.tasks.kinds import kind_of

_RESULTS_A_FILE = 128


class Journal:
    """The results of one task process."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._stage = self._token = ""
        self._results: list[KeptResult] = []
        self._observed = b""
        self._unsaved: list[Fact] = []

    def add(
        self,
        context: TaskContext,
        counters: dict[str, float],
        observations: Observations,
        new_facts: list[Fact],
    ) -> None:
        cache, stage = self._cache, context.task.id.stage
        self._unsaved += new_facts
        if observations.problem:
            warn("not cached", f"some tasks will not be reused, since {observations.problem}")
        elif self._unsaved:
            self._observed = cache.add_observed(Observed(self._observed, self._unsaved))
            self._unsaved = []
        is_reusable = not (observations.problem or context.report.is_provisional)
        result = KeptResult(
            cache.own_name(context.file_name),
            _digest_of_task(context, cache) if is_reusable else b"",
            context.report.has_written,
            tuple(_keep_files(context)),
            counters,
            warnings_so_far(),
            _digest_of_columns(context),
            self._observed,
            observations.knows_task_number,
            context.report.pieces,
        )
        if stage != self._stage or len(self._results) == _RESULTS_A_FILE:
            self._stage, self._token, self._results = stage, os.urandom(8).hex(), []
        write_note(cache.journal_path(stage, self._token), [*self._results, result])
        self._results.append(result)


def _digest_of_task(context: TaskContext, cache: Cache) -> bytes:
    task = context.task
    if task.piece:
        [parent] = winning_results(cache, task.reads[-1]).values()
        return digest_of_piece(parent.name, task.piece)
    lookup = winners_of(task, lookup_name(split_run_name(task.id.stage)[0]))
    if found := cache.found(task.id.stage, next(iter(lookup.tasks))):
        return found.digests[task.id.index]
    message = f"the cache's index of {task.id.stage} is missing or damaged"
    raise FilesLostError(lookup.stage, [0], message)


def _keep_files(context: TaskContext) -> Iterator[KeptFile]:
    kept, staged = (
        path(context.file_name) for path in (context.intermediate_path, context.staged_path)
    )
    for path in context.report.intermediate_files:
        yield KeptFile(path.removeprefix(kept), entry_of(path).size)
    for path in context.report.staged_files:
        suffix = path.removeprefix(staged)
        yield keep_copy(path, kept + suffix, suffix, context.pulse.advance)


def _digest_of_columns(context: TaskContext) -> bytes:
    edges = (n for n, each in enumerate(context.outlets) if each.to is Destination.EDGE)
    files = (outlet_file(context.file_name, n) for n in edges)
    paths = list(map(context.intermediate_path, files)) if context.report.intermediate_files else []
    return kind_of(context.step.records).digest_of_columns(paths) if paths else b""
