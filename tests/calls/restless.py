"""Makes the tasks of this process hand their rest over at random, as if their mappers were slow."""

import random
from contextlib import contextmanager
from unittest.mock import patch

from kreduce.tasks.calls import serial
from kreduce.tasks.calls.pace import Pace
from kreduce.tasks.pairs import fused


@contextmanager
def handing_over(seed):
    """With the seed 0, nothing changes."""
    chance = random.Random(seed)

    def wants_to_stop(pace):
        return pace.may_hand_over and pace._calls == 1 and chance.random() < 0.3

    def map_or_put_off(step, flat, map_now=fused.FusedStep._map):
        cut = 2 * chance.randint(0, len(flat) // 2) if chance.random() < 0.7 else len(flat)
        map_now(step, flat[:cut])
        step._put_off(flat[cut:])

    if not seed:
        yield
        return
    with (
        patch.object(serial, "NOTICED", -1),
        patch.object(fused.FusedStep, "_map", map_or_put_off),
        patch.multiple(Pace, wants_to_stop=wants_to_stop, count_pieces=lambda _, n: min(n, 2)),
    ):
        yield
