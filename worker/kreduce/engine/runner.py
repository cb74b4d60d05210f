"""Runs tasks of every kind, one after another, in a task process."""

import gc
import os
from contextlib import closing, suppress

import kreduce
from kreduce.cautions import take_warnings, warn
from kreduce.engine.attempt import Attempt
from kreduce.engine.bad_records import check_totals
from kreduce.engine.children import warn_of_lost_counts
from kreduce.engine.commit import commit
from kreduce.engine.job_errors import JobCode, printable, summary
from kreduce.engine.loading import Loader
from kreduce.engine.map_task import run_map
from kreduce.engine.plan import make_plan
from kreduce.engine.plan_file import open_plan
from kreduce.engine.reduce_task import run_reduce
from kreduce.engine.sample_task import run_sample
from kreduce.engine.until import holds
from kreduce.output.staging import clean
from kreduce.protocol import pack_counters, unpack_counters
from kreduce.protocol.coordinator_pb2 import Result, Task
from kreduce.pulse import Pulse
from kreduce.reasons import Reason, TaskError
from kreduce.settings import JobSettings
from kreduce.shuffle.errors import storage_errors
from kreduce.storage import storage_at

_BODIES = {Task.SAMPLE: run_sample, Task.MAP: run_map, Task.REDUCE: run_reduce}


class TaskRunner:
    """`memory` is what the whole process may hold. `workspace` is a local folder of its own."""

    def __init__(self, settings: JobSettings, pulse: Pulse, memory: int, workspace: str) -> None:
        self._settings = settings
        self._pulse = pulse
        self._memory = memory
        # An absolute path, since job code may change the working folder.
        self._loader = Loader(settings, os.path.abspath(workspace), pulse)

    def run(self, task: Task) -> Result:
        """Raises TaskError, and nothing else."""
        self._pulse.place = ""
        take_warnings()  # those of a failed attempt
        try:
            with storage_errors():
                result = self._run(task)
            result.warnings.update(take_warnings())
            return result
        except TaskError as error:
            failure = error
        except MemoryError:
            failure = TaskError(Reason.OUT_OF_MEMORY, "out of memory", place=self._pulse.place)
        except Exception as error:
            import traceback

            message = f"kreduce itself failed: {summary(error)}"
            failure = TaskError(
                Reason.TASK_CRASHED,
                message,
                place=self._pulse.place,
                traceback=traceback.format_exc(),
            )
        for field in ("message", "place", "traceback"):
            setattr(failure, field, printable(getattr(failure, field)))
        # Its frames hold the attempt's buffers, which the next attempt needs room for.
        failure.__traceback__ = failure.__cause__ = failure.__context__ = None
        gc.collect()
        raise failure

    def _run(self, task: Task) -> Result:
        settings, spec = self._settings, self._settings.spec
        if task.kind == Task.CLEAN:
            clean(settings.scratch, spec.storage.keep)
            return Result()
        check_totals(
            spec.max_bad_records,
            task.totals.ints,
            lambda: open_plan(settings, task.plan).staging.path,
        )
        if not spec.storage.keep:
            for stage in task.free:
                with suppress(OSError):  # CLEAN will try again
                    storage_at(settings.scratch).remove_tree(f"{settings.scratch}/{stage}")
        if task.kind == Task.PLAN:
            return Result(plan=make_plan(settings, task, self._pulse, self._loader))
        if task.kind == Task.COMMIT:
            commit(settings, task, self._pulse)
            return Result()
        try:
            return self._run_job_code(task)
        finally:
            self._loader.check_packages()

    def _run_job_code(self, task: Task) -> Result:
        attempt = Attempt(self._settings, task, self._pulse, self._memory, self._loader)
        kreduce._begin_task(unpack_counters(task.counters))
        if attempt.program.begin_task:
            attempt.program.begin_task(attempt)
        if task.kind == Task.UNTIL:
            with JobCode("until", str):
                return Result(holds=holds(attempt.step.until), empty=True)
        try:
            with closing(attempt.spills), storage_errors():
                _BODIES[task.kind](attempt)
        except TaskError as error:
            if error.reason == Reason.STORAGE_ERROR:
                attempt.plan.check_folders()
            raise
        warn_of_lost_counts()
        _warn_of_older_counters(attempt)
        counters = {} if task.kind == Task.SAMPLE else {**kreduce._counts, **attempt.counters}
        return Result(
            counters=pack_counters(counters), empty=attempt.empty, bytes_read=attempt.bytes_read
        )


def _warn_of_older_counters(attempt: Attempt) -> None:
    step, steps = attempt.task.step, attempt.program.steps
    if any(each.rounds for each in steps[max(0, step - 2) : step]):
        return  # what one round counts, the next need not
    for name in sorted(kreduce._missed & unpack_counters(attempt.task.totals).keys()):
        warn(
            f"counter {name}",
            f"step {step} read kreduce.counters[{name!r}] as 0, since that holds only what the step"
            " before counted: count it again in that step",
        )
