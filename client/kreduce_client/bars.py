"""Follows a job: a bar for each stage on a terminal or in a notebook, otherwise plain lines."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from kreduce.model.ranges import from_ranges
from kreduce_client.errors import printable, say
from kreduce_client.outlook import describe_outlook

if TYPE_CHECKING:
    from kreduce_operator.coordinator.progress import Progress

Watch = Callable[["Progress"], None]


def following() -> AbstractContextManager[Watch]:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return nullcontext(notebook_bars(ipython.display.display))
    return live_bars() if sys.stderr.isatty() else nullcontext(plain_messages())


def _rows(progress: "Progress") -> Iterator[tuple[str, float, str, str]]:
    """Each stage's name, the share that is done, its count of tasks, and how it goes."""
    current = progress.current
    for stage in progress.stages:
        done, running = (sum(1 for _ in from_ranges(r)) for r in (stage.completed, stage.running))
        share, notes = done / stage.total, [f"{running} running" if running else ""]
        if current and current.stage == stage.name:
            share = max(share, current.percent / 100)
            notes.append(describe_outlook(current))
        yield stage.label, share, f"{done}/{stage.total}", ", ".join(filter(None, notes))


def notebook_bars(display: Callable[..., object]) -> Watch:
    """One block of plain text that changes in place, which needs no widget."""
    id, shown = os.urandom(8).hex(), ""

    def watch(progress: "Progress") -> None:
        nonlocal shown
        lines = [f"{progress.phase}: {progress.message}".removesuffix(": ")]
        width = max((len(stage.label) for stage in progress.stages), default=0)
        for name, share, tasks, note in _rows(progress):
            lines.append(f"{name:{width}}  {'█' * int(30 * share):░<30}  {tasks}  {note}")
        if (text := printable("\n".join(lines))) != shown:
            display({"text/plain": text}, raw=True, display_id=id, update=bool(shown))
            shown = text

    return watch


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
        width = 36 if console.width >= 110 else 16  # the figures of a slow stage need the room
        for name, share, tasks, note in _rows(progress):
            table.add_row(Text(name), ProgressBar(1, share, width=width), tasks, Text(note))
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
