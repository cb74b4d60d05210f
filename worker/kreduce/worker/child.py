"""The main loop of a task process: a task comes in, a report goes out."""

import gc

if __name__ == "__main__":
    gc.disable()  # imports make no garbage

import faulthandler
import fcntl
import os
import select
import signal
import sys
from functools import partial
from importlib import import_module
from io import BufferedReader
from typing import TYPE_CHECKING

import msgspec

from kreduce import observer
from kreduce.model.pulse import Pulse
from kreduce.model.reasons import TaskError
from kreduce.model.settings import Setup
from kreduce.program.children import watch_forks
from kreduce.program.loading import FrontEnd, Loader, load_in_child
from kreduce.program.preloading import ImportLog, follow_log
from kreduce.protocol import coordinator_pb2 as pb
from kreduce.worker import frames, limits
from kreduce.worker.duckdb_share import DuckDBShare
from kreduce.worker.failures import pack_failure
from kreduce.worker.front_ends import read_program
from kreduce.worker.gpus import VISIBLE_DEVICES
from kreduce.worker.polars_share import share_with_polars
from kreduce.worker.runner import TaskRunner

if TYPE_CHECKING:
    from kreduce.cache.job_cache import JobCache


def main(requests: int, replies: int, page: int, lifeline: int) -> None:
    _die_with_supervisor(lifeline)
    faulthandler.enable()
    gc.freeze()  # the job's collections need not look at what kreduce imported
    gc.enable()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    for descriptor in (requests, replies, page, lifeline):
        os.set_inheritable(descriptor, False)
    inbox, outbox = os.fdopen(requests, "rb"), os.fdopen(replies, "wb")
    if (first := frames.receive(inbox)) is None:
        return
    setup, pulse = msgspec.json.decode(first, type=Setup), Pulse(page)
    runner = prepare_runner(setup, pulse, read_program)
    # A cache must see each import as the job makes it, and requirements may replace any package.
    if not (setup.settings.cache or setup.settings.spec.requirements):
        runner.loader.import_log = ImportLog(setup.import_log)
        runner.loader.preloaded = _preload(setup.import_log, inbox)
    printing = os.dup(1)
    while (message := frames.receive(inbox)) is not None:
        task = pb.Task.FromString(message)
        pulse.last_words = os.environ.get("KREDUCE_LAST_WORDS") if task.alone else None
        try:
            report = pb.Report(id=task.id, result=runner.run(task))
        except TaskError as error:
            report = pb.Report(id=task.id, failure=pack_failure(error, task))
        pulse.place = ""
        _flush_or_reopen(printing)
        frames.send(outbox, report.SerializeToString())


def prepare_runner(setup: Setup, pulse: Pulse, front_end: FrontEnd) -> TaskRunner:
    """Makes this process one for tasks."""
    sys.path.append(os.getcwd())  # last, so that a user's queue.py hides no module of ours
    cache = _open_cache(setup, pulse) if setup.settings.cache else None
    limits.limit_threads(setup.cpus)
    if setup.devices:
        os.environ[VISIBLE_DEVICES] = setup.devices
    limits.keep_freed_memory(setup.memory)
    DuckDBShare(setup.memory, setup.workspace).install()
    share_with_polars(setup.memory, setup.workspace)
    loader = Loader(setup.settings, setup.workspace, pulse, front_end)
    runner = TaskRunner(setup.settings, pulse, setup.memory, loader, cache)
    watch_forks()
    return runner


def _preload(log: str, inbox: BufferedReader) -> set[str]:
    """Uses the time until the first task. Returns the modules that it has imported."""
    before = set(sys.modules)
    gc.disable()
    for name in follow_log(log, partial(_has_message, inbox)):
        if name == "pyarrow.compute":
            import_module("kreduce.tasks.tables")
    gc.freeze()
    gc.enable()
    return sys.modules.keys() - before


def _has_message(inbox: BufferedReader, seconds: float) -> bool:
    os.set_blocking(inbox.fileno(), False)
    is_buffered = bool(inbox.peek(1))
    os.set_blocking(inbox.fileno(), True)
    return is_buffered or bool(select.select([inbox], [], [], seconds)[0])


def _open_cache(setup: Setup, pulse: Pulse) -> "JobCache":
    from kreduce.cache.job_cache import JobCache

    variables = dict(os.environ)
    return JobCache(setup.settings, pulse, variables, observer.start(f"{setup.workspace}/observed"))


def _flush_or_reopen(printing: int) -> None:
    """Job code may have closed its standard output, and the next task may want to print."""
    for number, name in ((1, "stdout"), (2, "stderr")):
        try:
            getattr(sys, name).flush()
        except (AttributeError, OSError, ValueError):
            os.dup2(printing, number)
            setattr(sys, name, os.fdopen(number, "w", 1, errors="backslashreplace", closefd=False))


def _die_with_supervisor(lifeline: int) -> None:
    """The kernel signals this process group when the pipe closes, whatever job code is doing."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    else:  # outside Linux, only once Python code runs again
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
elif __name__ == "__mp_main__":  # multiprocessing runs the main module again in what it spawns
    load_in_child(execute=False)
