"""What a measure consists of."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench.outputs import digest_of_lines
from bench.results import Reading


class Entrant(NamedTuple):
    name: str
    run: Callable[[Path, float], Reading]  # writes to `out` in the folder, within the seconds
    writes: bool = True
    expected: str = ""  # its output's digest, if not simply that of the first entrant's
    is_peer: bool = False
    is_cut: bool = False  # whether it is stopped at a multiple of the first entrant's time


class Measure(NamedTuple):
    entrants: list[Entrant]
    digest: Callable[[Path], str] = digest_of_lines
    rounds: Callable[[int], int] = lambda asked: asked
