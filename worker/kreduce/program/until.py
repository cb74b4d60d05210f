"""Asks a Repeat's `until` whether to stop."""

from collections.abc import Callable, Mapping

from kreduce import task_state
from kreduce.cautions import warn


class _Watched(dict[str, float]):
    """A counter never counted is 0, so a misspelt name would end the rounds in silence."""

    def __missing__(self, name: str) -> float:
        from difflib import get_close_matches

        for match in get_close_matches(str(name), self, n=1):
            warn(
                f"counter {name}",
                f"`until` read the counter {name!r}, which this round did not count, "
                f"as 0: did you mean {match!r}?",
            )
        return 0


def holds(until: Callable[[Mapping[str, float]], object] | None) -> bool:
    return bool(until and until(_Watched(task_state.counters)))
