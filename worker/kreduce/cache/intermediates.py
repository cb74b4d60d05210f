"""With a cache, a job's intermediate files lie there, and some are those of earlier jobs."""

import posixpath
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import BinaryIO

from kreduce.cache.folder import Cache
from kreduce.cache.results import KeptResult
from kreduce.model.ranges import from_ranges
from kreduce.model.reasons import FilesLostError
from kreduce.model.settings import JobSettings
from kreduce.model.stages import FOUND_BY, run_name, split_run_name
from kreduce.model.work import lost, outlet_file
from kreduce.protocol import EMPTY, file_name, in_order
from kreduce.protocol.coordinator_pb2 import Winners
from kreduce.storage import storage_at
from kreduce.tasks.intermediates import Intermediates


class CachedIntermediates(Intermediates):
    outlive_the_job = True

    def __init__(self, settings: JobSettings, cache: Cache) -> None:
        super().__init__(settings)
        self.cache = cache

    def path(self, stage: str, file: str) -> str:
        return self.cache.file_path(stage, self.cache.own_name(file))

    def create(self, path: str) -> AbstractContextManager[BinaryIO]:
        storage_at(path).make_folder(posixpath.dirname(path), parents=True)
        return storage_at(path).create(path)

    def paths_in_earlier_rounds(self, winners: Winners) -> list[dict[int, str]]:
        cache, (stage, last), rounds = self.cache, split_run_name(winners.stage), []
        for run in (run_name(stage, round) for round in range(1, last)):
            if (chosen := cache.chosen(run)) is None:
                raise lost(f"the cache's index of {run}")
            written = (result for result in chosen if result.has_written)
            rounds.append({cache.task_of(r): cache.file_path(run, r.name) for r in written})
        return rounds

    def discard(self, paths: Iterable[str]) -> None:
        self.cache.discard(paths)  # or the next lookup would offer them again

    def _paths(self, stored: bytes, outlet: int) -> dict[int, str]:
        winners = Winners.FromString(stored)
        return {
            at: self.cache.file_path(winners.stage, outlet_file(result.name, outlet))
            for at, result in winning_results(self.cache, winners).items()
            if result.has_written
        }


def winning_results(cache: Cache, winners: Winners) -> dict[int, KeptResult]:
    """The results that a stage's winners stand for, in the order of their records.

    Those that this job made have only their names, and are left out if they have no file.
    """
    results: dict[int, KeptResult] = {}
    for attempt, ranges in winners.tasks.items():
        tasks = [] if attempt == EMPTY else list(from_ranges(ranges))
        if not attempt.startswith(FOUND_BY):
            results |= {at: KeptResult(cache.own_name(file_name(at, attempt))) for at in tasks}
        elif found := cache.found(winners.stage, attempt.removeprefix(FOUND_BY)):
            results |= {at: result for at in tasks if (result := found.results[at])}
        else:
            message = f"the cache's index of {winners.stage} is missing or damaged"
            raise FilesLostError(winners.stage, tasks, message)
    return in_order(winners, results)
