"""Starts `kreduce` in the background, and a coordinator and its workers as a person would."""

import shlex
import subprocess
from contextlib import contextmanager

from tests.command import KREDUCE


@contextmanager
def started(*arguments, **options):
    command = [KREDUCE, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def coordinator(*arguments, **options):
    """Yields the process, and the arguments of the `kreduce worker` command that it printed."""
    with started("run", *arguments, "--workers", 0, "--listen", "127.0.0.1:0", **options) as run:
        line = next(line for line in run.stderr if line.startswith("kreduce worker"))
        yield run, shlex.split(line)[1:]


def worker(command, **options):
    return started(*command, **options)
