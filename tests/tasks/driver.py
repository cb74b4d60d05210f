"""Runs a job in this process, one task at a time. The first failure is raised."""

import os
import textwrap
import uuid
from collections import Counter, defaultdict

import msgspec

from kreduce.cache.job_cache import JobCache
from kreduce.front_ends import read_program
from kreduce.protocol.coordinator_pb2 import PollRequest, Report
from kreduce.pulse import Pulse
from kreduce.reasons import FilesLostError
from kreduce.runner import TaskRunner
from kreduce.settings import JobSettings
from kreduce.spec import Spec
from kreduce.worker.child import pack_failure
from kreduce_operator.dispatch import Dispatcher, Poll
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
        self.runner = TaskRunner(
            self.settings, self.pulse, memory, str(self.workspace), read_program, cache
        )
        self.scheduler = Scheduler(self.settings.spec, None, 0)
        self.results = defaultdict(list)
        self.after = lambda stage: None

    @property
    def counters(self):
        return Counter(self.scheduler.history.counters())

    def run(self, remake_lost_files=False):
        scheduler, dispatcher, reports = self.scheduler, Dispatcher(self.scheduler), []
        while not scheduler.finished:
            replies, stage = [], scheduler.stage
            request = PollRequest(worker="w", processes=1, room=1, reports=reports)
            dispatcher.poll(Poll(request, replies.append), 0)
            while not replies:
                assert scheduler.must_save, "the scheduler has no task to give"
                scheduler.saved(scheduler.version)
                dispatcher.offer(0)
            if scheduler.stage is not stage:
                self.after(stage.name)
            if (task := replies[0].task).HasField("id"):
                reports = [self._run_task(task, remake_lost_files)]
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
