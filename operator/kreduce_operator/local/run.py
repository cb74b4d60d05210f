"""Runs one job on this machine, and leaves no process or intermediate file behind."""

import contextlib
import glob
import os
import shlex
from collections.abc import Callable, Iterator
from itertools import chain, islice

from kreduce.model.settings import JobSettings, is_remote
from kreduce_operator.local.job import LocalJob, Outcome
from kreduce_operator.local.killed_runs import noted
from kreduce_operator.local.output_lock import hold_cache, hold_output
from kreduce_operator.local.pool import Pool

_INPUT_A_WORKER = 2 << 20  # twice the least that the plan gives a task


def run_job(job: LocalJob) -> Outcome:
    """Runs the job until it has a verdict."""
    settings = job.settings
    with contextlib.ExitStack() as stack:
        output = settings.resolve(settings.spec.output.path)
        stack.enter_context(hold_output(output, job.say))
        # The plan refuses one folder for both, and this run must not wait for itself before that.
        if settings.cache and os.path.realpath(settings.cache) != os.path.realpath(output):
            stack.enter_context(hold_cache(settings.cache, job.say))
        if not is_remote(root := settings.scratch_root) and not os.path.exists(root):
            stack.callback(_remove_if_empty, root)
        stack.enter_context(noted(settings, job.folder))
        # After an interruption the workers are stopped before they can clean up.
        unfinished = stack.enter_context(contextlib.ExitStack())
        unfinished.callback(_clean, settings, job.say)
        if job.has_debugger:
            from kreduce_operator.local.debugged import run_debugged

            outcome = run_debugged(job)
        else:
            outcome = _run_with_workers(job)
        if outcome.is_cleaned_up:
            unfinished.pop_all()
    if settings.spec.storage.keep:
        job.say(f"intermediate files are kept in {settings.scratch}")
    return outcome


def _run_with_workers(job: LocalJob) -> Outcome:
    with contextlib.closing(Pool(job)) as pool:
        pool.grow(min(job.workers, _surely_needed(job.settings)))
        from kreduce_operator.local.serve import serve  # loads gRPC while the worker does

        coordinator = serve(job, pool)
    assert coordinator.verdict
    progress, reason = coordinator.progress().progress, str(coordinator.verdict.reason)
    return Outcome(progress, reason, coordinator.finished, coordinator.now, coordinator)


def _surely_needed(settings: JobSettings) -> int:
    """The workers to start before the plan says how many there is work for, by a glance."""
    if settings.cache or settings.spec.limit:
        return 1
    paths = [p for p in map(settings.resolve, settings.spec.input_paths) if not is_remote(p)]
    files = islice(chain.from_iterable(map(_matches, paths)), 100)
    with contextlib.suppress(OSError):  # the plan says what is wrong with a path
        return max(1, sum(map(os.path.getsize, files)) // _INPUT_A_WORKER)
    return 1


def _matches(path: str) -> Iterator[str]:
    if os.path.isdir(path):
        return glob.iglob(f"{glob.escape(path)}/**", recursive=True)
    return glob.iglob(path)


def _clean(settings: JobSettings, say: Callable[[str], None]) -> None:
    from kreduce.output.staging import clean

    with contextlib.suppress(OSError):
        if clean(settings.scratch, keep=settings.spec.storage.keep):
            command = shlex.join(["kreduce", "commit", settings.resolve(settings.spec.output.path)])
            say(f"the commit had begun, so the output is incomplete; to finish it: {command}")


def _remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)
