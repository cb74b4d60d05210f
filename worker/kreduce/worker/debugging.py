"""Runs tasks in the user's own process, and opens pdb where job code raises or has a breakpoint."""

import bdb
import contextlib
import importlib
import math
import os
import pdb
import sys
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType
from typing import Any

import msgspec

from kreduce.model import PACKAGE_FOLDER
from kreduce.model.pulse import Pulse
from kreduce.model.reasons import TaskError
from kreduce.model.settings import JobSettings, Setup
from kreduce.program.model import Program
from kreduce.protocol.coordinator_pb2 import Report, Task
from kreduce.worker import limits
from kreduce.worker.child import prepare_runner
from kreduce.worker.failures import pack_failure
from kreduce.worker.front_ends import read_program

_NOT_JOB_CODE = PACKAGE_FOLDER, importlib.__file__, "<frozen importlib"


@contextlib.contextmanager
def debugged_tasks(
    settings: JobSettings, memory: int, workspace: str
) -> Iterator[Callable[[Task], Report]]:
    """Gives the function that runs a task. Leaving the debugger raises KeyboardInterrupt."""
    (pulse := Pulse()).extend_lease(math.inf)
    os.makedirs(workspace)
    steps = settings.spec.steps.items()
    settings.spec.steps = {n: msgspec.structs.replace(s, concurrency=1) for n, s in steps}
    runner = prepare_runner(Setup(settings, memory, limits.cpus(), workspace), pulse, _one_by_one)
    debugger = _Debugger()

    def run_task(task: Task) -> Report:
        task.most_pieces = 0  # a failing call is raised at once, and not handed over
        pulse.rate[0] = pulse.rate_share[0] = task.rate
        pulse.rate_share[1] = math.inf
        try:
            report = Report(id=task.id, result=runner.run(task, debugger.examine))
        except TaskError as error:
            report = Report(id=task.id, failure=pack_failure(error, task))
        debugger.stop_if_left()  # a job that skips bad records may have skipped the interrupt
        return report

    sys.breakpointhook = debugger.on_breakpoint
    with _printing_to_stderr(), contextlib.chdir("."):  # a job may move into its shipped files
        yield run_task


def _one_by_one(settings: JobSettings, folder: str | None) -> Program:
    """Concurrent calls would talk over each other at the prompt."""
    program = read_program(settings, folder)
    for step in program.steps:
        step.asks = msgspec.structs.replace(step.asks, concurrency=1)
    return program


@contextlib.contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Standard output is for the job's result."""
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    result = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(result, 1)
        os.close(result)


class _Debugger(pdb.Pdb):
    def __init__(self) -> None:
        super().__init__(nosigint=True)  # Ctrl-C stops the job, as in any run
        self._was_left = False

    def stop_if_left(self) -> None:
        if self._was_left:
            raise KeyboardInterrupt

    def on_breakpoint(self, *_: object, **__: object) -> None:
        self.stop_if_left()
        self.set_trace(sys._getframe(1))

    def trace_dispatch(self, frame: FrameType, event: str, arg: Any) -> Any:
        try:
            return super().trace_dispatch(frame, event, arg)
        except bdb.BdbQuit:  # `retries` would take that for a failure of the mapper
            self._was_left = True
            raise KeyboardInterrupt from None

    def examine(self, failure: TaskError) -> None:
        # A failure to load the job has the user's traceback, and its error as the context.
        error = failure.raised or (failure.__context__ if failure.traceback else None)
        self._was_left |= isinstance(error, bdb.BdbQuit | KeyboardInterrupt)
        self.stop_if_left()
        print(failure.traceback, end="", file=sys.stderr)
        if error and (trace := _in_job_code(error.__traceback__)):
            place = f" at {failure.place}" if failure.place else ""
            print(f"kreduce: {failure.message}{place}", file=sys.stderr)
            pdb.post_mortem(trace)


def _in_job_code(trace: TracebackType | None) -> TracebackType | None:
    """The traceback without the frames of kreduce and of the import system."""
    entries = []
    while trace:
        entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        file = entry.tb_frame.f_code.co_filename
        if not (file.startswith(_NOT_JOB_CODE) or "kreduce/core/" in file):  # Cython's are relative
            trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return trace
