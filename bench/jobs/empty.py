"""Tasks that do nothing. The second step writes down how many there were."""

from collections.abc import Iterable, Iterator

import kreduce


def note_task(records: Iterable[tuple[str, str]]) -> Iterator[tuple[str, int]]:
    kreduce.count("tasks")
    yield from ()


def tell(records: Iterable[tuple[str, int]]) -> Iterator[tuple[str, int]]:
    yield "tasks", int(kreduce.counters["tasks"])


steps = [
    kreduce.Step(map_task=note_task, reducer=lambda key, values: ()),
    kreduce.Step(map_task=tell),
]
