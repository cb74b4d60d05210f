"""Takes a job's files through planning, reading, staging and commit, in the test's own process."""

import math
import tempfile
import uuid
from contextlib import contextmanager

import msgspec
import pytest

from kreduce.engine.commit import commit
from kreduce.engine.loading import Loader
from kreduce.engine.plan import make_plan
from kreduce.engine.plan_file import open_plan
from kreduce.engine.program import Program
from kreduce.formats.source import refuse
from kreduce.protocol.coordinator_pb2 import AttemptId, Task, Winners
from kreduce.pulse import Pulse
from kreduce.reasons import TaskError
from kreduce.settings import JobSettings
from kreduce.spec import Spec

_WORKSPACE = tempfile.TemporaryDirectory()
PLAN = Winners(stage="plan", total=1, tasks={"p": "0"})


def living_pulse():
    pulse = Pulse()
    pulse.extend_lease(math.inf)
    return pulse


@contextmanager
def fails(reason, *texts):
    """Expects a TaskError whose one-line message holds all the texts."""
    with pytest.raises(TaskError) as caught:
        yield caught
    assert caught.value.reason == reason, caught.value.message
    assert "\n" not in caught.value.message
    for text in texts:
        assert text in caught.value.message


class Job:
    def __init__(self, root, *paths, capacity=2, scratch=None, files=None, output=None, **options):
        spec = {
            "app": "wordcount",
            "input": {"paths": paths or [__file__], **options},
            "output": {"path": "out", **(output or {})},
        }
        self.workspace = str(root)
        self.settings = JobSettings(
            uid=uuid.uuid4().hex,
            spec=msgspec.convert(spec, Spec),
            root=str(root),
            scratch_root=scratch or f"{root}/.scratch",
            files=files,
        )
        task = Task(id=AttemptId(stage="plan", attempt="p"), capacity=capacity)
        self.summary = make_plan(self.settings, task, living_pulse(), self.loader())
        self.plan = open_plan(self.settings, PLAN)
        self.parts = 0

    def loader(self, workspace=None):
        return Loader(self.settings, str(workspace or _WORKSPACE.name), living_pulse())

    def splits(self):
        return [self.plan.split(index) for index in range(self.summary.splits)]

    def batches(self, skip=refuse):
        for split in self.splits():
            yield from self.plan.read(split, Program(()), skip)

    def values(self, skip=refuse):
        return [value for batch in self.batches(skip) for value in batch.values]

    def places(self, skip=refuse):
        return [b.place(at) for b in self.batches(skip) for at in range(len(b.values))]

    def stage(self, *parts, schema=None, attempt="a"):
        program = Program((), output_schema=schema)
        for index, pairs in enumerate(parts):
            name = AttemptId(index=index, attempt=attempt)
            with self.plan.write_part(name, program, self.workspace) as part:
                for pair in pairs:
                    part.write(part.prepare(*pair))
        self.parts = len(parts)
        return self

    def commit(self, attempt="c", pulse=None):
        winners = Winners(stage="map-1", total=self.parts, tasks={"a": f"0-{self.parts - 1}"})
        task = Task(id=AttemptId(attempt=attempt), plan=PLAN, source=winners, first_map=winners)
        commit(self.settings, task, pulse or living_pulse())
