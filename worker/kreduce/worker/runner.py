"""Runs tasks of every kind, one after another, in a task process."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

import msgspec

from kreduce.api import task_state
from kreduce.arrow.pair_rows import check_one_shape
from kreduce.model.pulse import Pulse
from kreduce.model.reasons import MORE_MEMORY, Reason, TaskError, UnfuseError
from kreduce.model.settings import JobSettings
from kreduce.model.stages import CLEAN, COMMIT, PLAN, split_run_name
from kreduce.model.warnings import take_warnings
from kreduce.model.work import (
    Chore,
    JobCodeWork,
    Keep,
    Lookup,
    Map,
    MergeSegments,
    Reduce,
    Sample,
    Survey,
    Until,
)
from kreduce.observer import observed, unobserved
from kreduce.output.commit_task import commit
from kreduce.output.staging import clean
from kreduce.plan.file import PlanFile, open_plan
from kreduce.plan.planner import make_plan
from kreduce.program.job_errors import JobCode, printable, summary
from kreduce.program.loading import Loader
from kreduce.program.until import ask
from kreduce.protocol import pack_counters
from kreduce.protocol.coordinator_pb2 import Profile, Result, Task
from kreduce.storage import storage_at
from kreduce.storage.errors import storage_errors
from kreduce.tasks.bad_records import check_totals
from kreduce.tasks.calls.rest import fused_step_of_piece, write_rest
from kreduce.tasks.context import TaskContext
from kreduce.tasks.counter_names import check_counter_names
from kreduce.tasks.counters import provide_counters
from kreduce.tasks.intermediates import Intermediates
from kreduce.tasks.kinds import kind_of
from kreduce.tasks.map_task import run_keep, run_map, run_sample, run_survey
from kreduce.tasks.merge_task import run_merge
from kreduce.tasks.pairs.mapping import map_fused_piece
from kreduce.tasks.side import SideLoader
from kreduce.tasks.skew import report_heavy_keys
from kreduce.tasks.working_folder import WorkingFolder
from kreduce.worker import given_tables
from kreduce.worker.failures import pack_failure

if TYPE_CHECKING:
    from kreduce.cache.job_cache import JobCache

_TASKS: dict[type, Callable[[TaskContext, Any], None]] = {
    Survey: run_survey,
    Sample: run_sample,
    Map: run_map,
    MergeSegments: run_merge,
    Reduce: lambda context, work: kind_of(context.step.records).reduce(context, work),
    Keep: run_keep,
}


class TaskRunner:
    """`memory` is what the whole process may hold."""

    def __init__(
        self,
        settings: JobSettings,
        pulse: Pulse,
        memory: int,
        loader: Loader,
        cache: "JobCache | None" = None,
    ) -> None:
        self._settings = settings
        self._pulse = pulse
        self._memory = memory
        self.loader = loader
        self._side = SideLoader()
        self._folder = WorkingFolder()
        self._cache = cache
        self._intermediates = cache.intermediates if cache else Intermediates(settings)

    @unobserved()
    def run(self, task: Task, examine: Callable[[TaskError], None] | None = None) -> Result:
        """Runs a task. It raises TaskError, which `examine` first gets with all its frames."""
        self._pulse.place, self._pulse.size[0] = "", 0
        take_warnings()  # those of a failed attempt
        try:
            with storage_errors():
                result = self.attempt(task)
            result.warnings.update(take_warnings())
            return result
        except TaskError as error:
            failure = error
        except MemoryError:
            failure = TaskError(
                Reason.OUT_OF_MEMORY, f"out of memory: {MORE_MEMORY}", place=self._pulse.place
            )
        except Exception as error:
            import traceback

            message = f"kreduce itself failed: {summary(error)}"
            failure = TaskError(
                Reason.TASK_CRASHED,
                message,
                place=self._pulse.place,
                traceback=traceback.format_exc(),
            )
        if examine:
            examine(failure)
        for field in ("message", "place", "traceback"):
            setattr(failure, field, printable(getattr(failure, field)))
        # Its frames hold the attempt's buffers, which the next attempt needs room for.
        failure.__traceback__ = failure.__cause__ = failure.__context__ = failure.raised = None
        gc.collect()
        raise failure

    def attempt(self, task: Task) -> Result:
        """As `run`, but errors are raised as they are, with their causes and frames."""
        settings, spec = self._settings, self._settings.spec
        if task.id.stage == CLEAN:
            if not spec.storage.keep:
                given_tables.remove_own(settings)
            clean(settings.scratch, spec.storage.keep)
            return Result()
        check_totals(spec, task.totals.ints, lambda: open_plan(settings, task).staging.path)
        check_one_shape(task.totals.ints)
        for stage in () if spec.storage.keep else task.delete:
            with suppress(OSError):  # the clean-up will try again
                storage_at(settings.scratch).remove_tree(f"{settings.scratch}/{stage}")
        if task.id.stage == PLAN:
            settings = given_tables.prepare_for_plan(settings, self._pulse.advance)
            steady = self._cache.planner() if self._cache else None
            with log.installed() if (log := self.loader.import_log) else nullcontext():
                graph = make_plan(settings, task, self._pulse, self.loader, self._memory, steady)
            return Result(graph=msgspec.json.encode(graph))
        if task.id.stage in (COMMIT, *Chore):
            commit(settings, open_plan(settings, task).commit_plan(), task, self._pulse)
            if self._cache and task.id.stage == COMMIT:
                self._cache.tidy(task)
                given_tables.prune_cache(settings)
            return Result()
        plan = open_plan(settings, task)
        if isinstance(work := plan.header.work.get(split_run_name(task.id.stage)[0]), Lookup):
            assert self._cache
            with _folders_checked(plan):
                return self._cache.look_up(plan, task, work, self.loader)
        try:
            return self._run_job_code(plan, task)
        except UnfuseError as error:
            return Result(why_unfuse=error.message)
        finally:
            self.loader.check_packages()

    def _run_job_code(self, plan: PlanFile, task: Task) -> Result:
        context = TaskContext(plan, task, self._memory, self.loader, self._intermediates)
        provide_counters(context)
        self._folder.watch(context, self.loader)
        if context.program.begin_task:
            context.program.begin_task(context)
        if isinstance(context.work, Until):
            task_state.side.clear()
            with JobCode("until", str), observed():
                holds, read = ask(context.step.until)
            check_counter_names(context, read)
            return Result(ends_loop=holds, empty=True)
        with (
            _folders_checked(plan),
            closing(context.spills),
            _profiled(context) as profile,
            observed(),
        ):
            self._do_work(context)
        task_state.collect_counts()
        check_counter_names(context)
        self._folder.check_nothing_was_written()
        # The map tasks will meet the sample's records again, and count then.
        counters = (
            {} if isinstance(context.work, Sample) else task_state.counts | context.report.counters
        )
        if self._cache:
            self.loader.check_packages()  # before the result is offered to later jobs
            with _folders_checked(plan):
                self._cache.keep(context, counters, self.loader)
        return Result(
            counters=pack_counters(counters),
            empty=not context.report.has_written,
            bytes_read=context.report.bytes_read,
            input=printable(context.report.input),
            heavy_keys=report_heavy_keys(context),
            profile=profile(),
            pieces=context.report.pieces,
            failed_piece=context.report.failed_piece,
            failure=pack_failure(failure, task) if (failure := context.report.failure) else None,
        )

    def _do_work(self, context: TaskContext) -> None:
        if (step := fused_step_of_piece(context)) is not None:
            self._pulse.start_over()
            map_fused_piece(context, step)
        else:
            if isinstance(context.work, JobCodeWork):
                self._side.provide(context, context.work.side)
            self._pulse.start_over()  # side data is no part of the task's own input
            _TASKS[type(context.work)](context, context.work)
        if context.report.handovers:
            write_rest(context)


def _profiled(context: TaskContext) -> AbstractContextManager[Callable[[], Profile | None]]:
    if not context.settings.spec.profile:
        return nullcontext(lambda: None)
    from kreduce.tasks.profiling import Profiler

    return Profiler(context).sampling()


@contextmanager
def _folders_checked(plan: PlanFile) -> Iterator[None]:
    try:
        with storage_errors():
            yield
    except TaskError as error:
        if error.reason == Reason.STORAGE_ERROR:
            plan.check_folders()
        raise
