"""Runs a job for `kreduce run --pdb`: each task in this process, and only once."""

import os

import msgspec

from kreduce.worker import limits
from kreduce.worker.debugging import debugged_tasks
from kreduce_operator.coordinator.progress import summarise
from kreduce_operator.local.in_process import run_in_process
from kreduce_operator.local.job import LocalJob, Outcome
from kreduce_operator.scheduler.scheduler import Scheduler


def run_debugged(job: LocalJob) -> Outcome:
    os.environ.update(job.variables)
    memory = limits.process_memory(job.memory or limits.memory_limit(), 1)
    scheduler = Scheduler(msgspec.structs.replace(job.settings.spec, max_attempts=1), None, 0)
    with debugged_tasks(job.settings, memory, f"{job.folder}/worker/0") as run_task:
        run_in_process(scheduler, run_task)
    verdict = scheduler.verdict
    assert verdict
    # The failure's traceback was shown before the debugger opened.
    progress = summarise(scheduler, [], [], verdict.message)
    return Outcome(progress, str(verdict.reason), is_cleaned_up=False)
