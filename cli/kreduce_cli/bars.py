"""Follows a job on standard error: a bar for each stage on a terminal, otherwise plain lines."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kreduce.ranges import from_ranges
from kreduce_cli.errors import printable, say

if TYPE_CHECKING:
    from kreduce_operator.progress import Progress

Watch = Callable[["Progress"], None]


@contextmanager
def live_bars() -> Iterator[Watch]:
    """While it lasts, what is printed to `sys.stderr` appears above the bars."""
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.spinner import Spinner
    from rich.table import Table
    from rich.text import Text

    spinner = Spinner("line")  # moves at each refresh, with or without a new status

    def watch(progress: "Progress") -> None:
        table = Table.grid(padding=(0, 2))
        for stage in progress.stages:
            done = sum(1 for _ in from_ranges(stage.completed))
            running = sum(1 for _ in from_ranges(stage.running))
            bar = ProgressBar(stage.total, done, width=36)
            table.add_row(
                stage.name, bar, f"{done}/{stage.total}", f"{running} running" if running else ""
            )
        over = progress.phase in ("Succeeded", "Failed")
        note = progress.message or ("" if progress.stages else "planning")
        spinner.update(text=Text(printable(note) or " ", style="yellow"))
        live.update(table if over else Group(table, spinner))

    console = Console(stderr=True, soft_wrap=True)
    with Live(console=console, redirect_stdout=False, refresh_per_second=5) as live:
        yield watch


def plain_messages() -> Watch:
    """Says why a job waits, each time that changes."""
    last = ""

    def watch(progress: "Progress") -> None:
        nonlocal last
        waits = progress.phase != "Failed" and not progress.message.startswith("retrying")
        if waits and progress.message not in ("", last):
            say(last := progress.message)

    return watch


@contextmanager
def above_bars() -> Iterator[int]:
    """A descriptor for other processes to print to, without breaking the bars."""
    read, write = os.pipe()

    def copy() -> None:
        with open(read, errors="replace") as lines:
            for line in lines:
                sys.stderr.write(line)

    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    try:
        yield write
    finally:
        os.close(write)
        thread.join(1)
