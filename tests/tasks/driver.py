"""Runs a job in this process, one task at a time. The first failure is raised."""

import os
import textwrap
import uuid
from collections import Counter, defaultdict

import msgspec

from kreduce.cache.job_cache import JobCache
from kreduce.model.pulse import Pulse
from kreduce.model.reasons import FilesLostError
from kreduce.model.settings import JobSettings
from kreduce.model.spec import Spec
from kreduce.program.loading import Loader
from kreduce.protocol.coordinator_pb2 import Report
from kreduce.worker.failures import pack_failure
from kreduce.worker.front_ends import read_program
from kreduce.worker.runner import TaskRunner
from kreduce_operator.local.in_process import run_in_process
from kreduce_operator.scheduler.scheduler import Scheduler


class Job:
    """`after(stage)` is called when a stage has finished, for tests that break its files."""

    def __init__(self, folder, code, *, memory=1 << 30, input=None, output=None, **fields):
        spec = {
            "code": textwrap.dedent(code),
            "input": {"paths": ["in"], **(input or {})},
            "output": {"path": "out", **(output or {})},
            "workers": 2,
            **fields,
        }
        if input is None and "inputs" in fields:
            del spec["input"]
        self.settings = JobSettings(
            uid=uuid.uuid4().hex,
            spec=msgspec.convert(spec, Spec),
            root=str(folder),
            scratch_root=f"{folder}/scratch",
        )
        self.output = folder / spec["output"]["path"]
        self.scratch = folder / "scratch" / self.settings.uid
        self.workspace = folder / "workspace"
        self.pulse = Pulse()
        self.pulse.extend_lease(float("inf"))
        # This process is not observed. tests/cache/test_observing.py runs ones that are.
        cache = self.settings.cache and JobCache(self.settings, self.pulse, os.environ, list)
        loader = Loader(self.settings, str(self.workspace), self.pulse, read_program)
        self.runner = TaskRunner(self.settings, self.pulse, memory, loader, cache)
        self.scheduler = Scheduler(self.settings.spec, None, 0)
        self.results = defaultdict(list)
        self.after = lambda stage: None

    @property
    def counters(self):
        return Counter(self.scheduler.history.counters())

    def run(self, remake_lost_files=False):
        scheduler = self.scheduler
        run_in_process(scheduler, lambda task: self._run_task(task, remake_lost_files), self.after)
        assert scheduler.verdict.succeeded, scheduler.verdict.message
        return self

    def _run_task(self, task, remake_lost_files):
        try:
            self.results[task.id.stage].append(result := self.runner.run(task))
        except FilesLostError as error:
            if not remake_lost_files:
                raise
            return Report(id=task.id, failure=pack_failure(error, task))
        return Report(id=task.id, result=result)


def write_input(folder, *files):
    """Each file is a list of lines."""
    (folder / "in").mkdir()
    for number, lines in enumerate(files):
        (folder / "in" / f"{number:05}.txt").write_text("".join(f"{line}\n" for line in lines))
