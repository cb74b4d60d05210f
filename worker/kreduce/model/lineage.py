"""A slow task may hand the rest of its records over to new tasks of its stage, its pieces."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

Handover = tuple[int, int]  # a task, and its number of pieces


class Lineage:
    """The tasks of a stage: first those of the plan, then the pieces of each handover in turn."""

    def __init__(self, planned: int, handovers: Iterable[Handover] = ()) -> None:
        self.planned = self.total = planned
        self.pieces: dict[int, range] = {}  # of each task that has any
        self._parents: list[int] = []
        self._firsts: list[int] = []
        for task, count in handovers:
            self.add(task, count)

    @property
    def handovers(self) -> list[Handover]:
        return [(task, len(pieces)) for task, pieces in self.pieces.items()]

    def add(self, task: int, count: int) -> range:
        """Returns the new tasks."""
        pieces = self.pieces[task] = range(self.total, self.total + count)
        self._parents.append(task)
        self._firsts.append(self.total)
        self.total += count
        return pieces

    def parent_of(self, task: int) -> int | None:
        return None if task < self.planned else self._parents[bisect_right(self._firsts, task) - 1]

    def in_order(self, planned: Iterable[int] | None = None) -> Iterator[int]:
        """These planned tasks, or all, with their pieces: in the order of their records."""
        unseen = [iter(range(self.planned) if planned is None else planned)]
        while unseen:
            if (task := next(unseen[-1], None)) is None:
                unseen.pop()
                continue
            yield task
            if task in self.pieces:
                unseen.append(iter(self.pieces[task]))
