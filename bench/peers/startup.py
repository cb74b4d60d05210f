"""Tells the meter which part of a peer's run is its work, and not starting or ending a cluster."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

MARKS = Path("work-times")  # empty during the start-up; then when the work began, and ended


@contextmanager
def after_start(start: Callable[[], object]) -> Iterator[None]:
    MARKS.write_text("")
    start()
    began = time.monotonic()
    MARKS.write_text(f"{began}")
    yield
    MARKS.write_text(f"{began} {time.monotonic()}")


def seconds_of_work(process_start: float) -> float:
    """So far. For a peer with no cluster to start, all of its time."""
    now = time.monotonic()
    marks = (
        [float(mark) for mark in MARKS.read_text().split()] if MARKS.exists() else [process_start]
    )
    began, ended = (*marks, now, now)[:2]
    return ended - began
