"""Takes a job's files through planning, reading, staging and commit, in the test's own process."""

import math
import tempfile
import uuid
from contextlib import contextmanager

import msgspec
import pytest

from kreduce.arrow.pair_rows import PairRows
from kreduce.formats import format_named
from kreduce.formats.interface import PartOptions
from kreduce.formats.source import refuse
from kreduce.inputs.listing import list_input
from kreduce.inputs.reader import Reader
from kreduce.model.pulse import Pulse
from kreduce.model.reasons import TaskError
from kreduce.model.settings import JobSettings
from kreduce.model.spec import InputSpec, Spec
from kreduce.output.commit_task import commit
from kreduce.output.parts import write_part
from kreduce.plan.file import open_plan
from kreduce.plan.planner import make_plan
from kreduce.program.loading import Loader
from kreduce.protocol import file_name
from kreduce.protocol.coordinator_pb2 import AttemptId, Task, Winners
from kreduce.worker.front_ends import read_program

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


def list_files(*patterns):
    reader = Reader(InputSpec(), "/", format_named("lines"))
    return list_input(patterns, reader, lambda: None).files


class Job:
    def __init__(
        self,
        root,
        *paths,
        capacity=2,
        scratch=None,
        files=None,
        output=None,
        app="wordcount",
        **options,
    ):
        spec = {
            "app": app,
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
        self.graph = make_plan(self.settings, task, living_pulse(), self.loader(), 1 << 30)
        self.plan = open_plan(self.settings, Task(reads=[PLAN]))
        [self.input] = self.plan.header.inputs
        self.parts = 0
        self.old_graph = b""

    def loader(self, workspace=None):
        return Loader(
            self.settings, str(workspace or _WORKSPACE.name), living_pulse(), read_program
        )

    def splits(self):
        return [self.plan.split(self.input, index) for index in range(self.input.splits)]

    def read(self, split, skip=refuse, memory=1 << 30):
        return self.plan.reader(self.input, memory).read(split, skip, None)

    def batches(self, skip=refuse):
        for split in self.splits():
            yield from self.read(split, skip)

    def values(self, skip=refuse):
        return [value for batch in self.batches(skip) for value in batch.values]

    def places(self, skip=refuse):
        return [b.place(at) for b in self.batches(skip) for at in range(len(b.values))]

    def staged_path(self, stage, index=0, attempt="a"):
        return f"{self.plan.staging.path}/{self.plan.staged_name(stage, file_name(index, attempt))}"

    def stage(self, *parts, schema=None, attempt="a"):
        [output], separator = self.plan.header.outputs, self.settings.spec.output.separator
        options = PartOptions(output.compression, separator, schema, self.workspace, PairRows())
        format = format_named(output.format)
        for index, pairs in enumerate(parts):
            with write_part(self.staged_path("reduce-1", index, attempt), format, options) as part:
                for pair in pairs:
                    part.write(part.prepare(*pair))
        self.parts = len(parts)
        return self

    def commit(self, attempt="c", pulse=None):
        tasks = {"a": f"0-{self.parts - 1}"}
        reads = [Winners(stage=s, total=self.parts, tasks=tasks) for s in ("reduce-1", "map-1")]
        task = Task(id=AttemptId(attempt=attempt), reads=[PLAN, *reads], graph=self.old_graph)
        commit(self.settings, self.plan.commit_plan(), task, pulse or living_pulse())
