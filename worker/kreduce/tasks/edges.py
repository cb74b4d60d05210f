"""The intermediate files that a task reads, and which earlier task to blame if one is lost."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from kreduce.model.reasons import FilesLostError
from kreduce.model.stages import PLAN
from kreduce.model.work import Feed
from kreduce.program.model import Records
from kreduce.protocol import lineage_of, winners_of
from kreduce.protocol.coordinator_pb2 import Task, Winners
from kreduce.shuffle.file import UnreadableError
from kreduce.tasks.intermediates import Intermediates


class Edges:
    """The files of some feeds: those of the first in the order of its tasks, then the next's."""

    def __init__(
        self, intermediates: Intermediates, task: Task, feeds: Iterable[Feed], records: Records
    ) -> None:
        self.records = records
        self._intermediates = intermediates
        self._feeds: list[tuple[Winners, dict[int, str]]] = []
        self._bands: list[int] = []
        for feed in feeds:
            winners = winners_of(task, feed.stage)
            rounds = intermediates.paths_in_earlier_rounds(winners) if feed.of_all_rounds else []
            # The scheduler has forgotten old rounds, so only a new plan makes their files again.
            self._feeds += [(Winners(stage=PLAN, total=winners.total), each) for each in rounds]
            self._feeds.append((winners, intermediates.paths(winners, feed.outlet)))
            self._bands += [feed.band] * (len(rounds) + 1)

    def paths(self) -> list[str]:
        return [path for _, paths in self._feeds for path in paths.values()]

    def pieces(self, partition: int, partitions: int) -> dict[str, tuple[int, int]]:
        """The files of a shuffle that hold a partition: which it is in each, and of how many."""
        found: dict[str, tuple[int, int]] = {}
        for (_, paths), band in zip(self._feeds, self._bands, strict=True):
            width = band or partitions  # a map task's file holds them all
            bands, (wanted, number) = math.ceil(partitions / width), divmod(partition, width)
            found |= {path: (number, width) for at, path in paths.items() if at % bands == wanted}
        return found

    def run_of(self, index: int, count: int) -> list[tuple[str, str]]:
        """Cuts the files into `count` even runs, and gives one: each file's maker and path.

        A task's pieces stay with it, so that a cache finds the run again.
        """
        total = sum(winners.total for winners, _ in self._feeds)
        start, end, found = index * total // count, (index + 1) * total // count, []
        for winners, paths in self._feeds:
            tasks = lineage_of(winners).in_order(range(max(start, 0), min(end, winners.total)))
            found += [(f"task {at} of {winners.stage}", paths[at]) for at in tasks if at in paths]
            start, end = start - winners.total, end - winners.total
        return found

    def every_nth(self, index: int, count: int) -> list[str]:
        """The files of each feed's tasks `index`, `index + count` and so on."""
        return [
            paths[at]
            for winners, paths in self._feeds
            for at in range(index, winners.total, count)
            if at in paths
        ]

    @contextmanager
    def blaming_makers(self) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            self.report_lost([error])
            raise

    def report_lost(self, errors: Sequence[UnreadableError]) -> None:
        """Raises FilesLostError if any is one of these files. It names those of one stage."""
        problems = {error.path: error.message for error in errors}
        for winners, paths in self._feeds if problems else ():
            if lost := [index for index, path in paths.items() if path in problems]:
                self._intermediates.discard(paths[index] for index in lost)
                more = f", and {len(errors) - 1:,} more cannot be read" if len(errors) > 1 else ""
                message, tasks = (
                    problems[paths[lost[0]]] + more,
                    [0] if winners.stage == PLAN else lost,
                )
                raise FilesLostError(winners.stage, tasks, message) from None
