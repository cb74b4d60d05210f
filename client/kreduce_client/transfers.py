"""What the user sees of a transfer of files: its bar on a terminal, its size and its errors."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kreduce.model.quantity import show_size
from kreduce.transfer.messages import Listing, TransferError, explain
from kreduce_client.errors import KreduceError


@contextmanager
def copy_bar(listing: Listing) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each number of bytes that has been copied."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=listing.size)
        yield lambda size: bar.advance(task, size)


def amount(listing: Listing) -> str:
    return f"{listing.files} file{'s' * (listing.files != 1)} ({show_size(listing.size)}B)"


@contextmanager
def explained() -> Iterator[None]:
    """Turns the failure of a transfer, or of a file in it, into a KreduceError."""
    try:
        yield
    except BrokenPipeError:  # the command's reader has left, which needs no message
        raise
    except (OSError, TransferError) as error:
        raise KreduceError(explain(error)) from error
