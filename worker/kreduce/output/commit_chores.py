"""Whether a commit is large enough to be shared among several workers."""

import math

from kreduce.model.work import Chore

MANY_PARTS = 512
LARGE_OUTPUT = 1 << 30
_PARTS_A_TASK = 32  # it copies them all at once


def choose_chores(
    parts: int, size: int, capacity: int, *, schemas_may_differ: bool, parts_are_copied: bool
) -> dict[Chore, int]:
    """The tasks of each chore, in their order. `size` is a guess at the output's bytes."""
    chores: dict[Chore, int] = {}
    if parts >= MANY_PARTS or size >= LARGE_OUTPUT:
        if schemas_may_differ and (tasks := min(capacity, parts)) > 1:
            chores |= {Chore.SCHEMAS: 1, Chore.REWRITE: tasks}
        if parts_are_copied and (tasks := min(capacity, math.ceil(parts / _PARTS_A_TASK))) > 1:
            chores |= {Chore.BEGIN: 1, Chore.PLACE: tasks}
    return chores
