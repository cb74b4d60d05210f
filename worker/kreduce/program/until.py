"""Asks a Repeat's `until` whether to stop."""

from collections.abc import Callable, Mapping
from typing import Any

from kreduce.api import task_state


class _Watched(task_state.Counters):
    """Notes the names that are read, so that a misspelt one cannot end the rounds in silence."""

    def __init__(self, read: set[str]) -> None:
        super().__init__(task_state.counters)
        self.missed, self._read = task_state.counters.missed, read

    def __getitem__(self, name: str) -> float:
        self._read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return super().get(name, default)


def ask(until: Callable[[Mapping[str, float]], object] | None) -> tuple[bool, set[str]]:
    """Whether it holds, and the names of the counters that it read."""
    read: set[str] = set()
    return bool(until and until(_Watched(read))), read
