"""Takes a job through its stages in this process, as the scheduler would with no faults."""

import textwrap
import uuid
from collections import Counter
from itertools import count

import msgspec

from kreduce.engine.runner import TaskRunner
from kreduce.protocol import EMPTY, pack_counters, unpack_counters
from kreduce.protocol.coordinator_pb2 import AttemptId, Task, Winners
from kreduce.pulse import Pulse
from kreduce.ranges import group_ranges
from kreduce.settings import JobSettings
from kreduce.spec import Spec


class Job:
    """`after(stage)` is called when a stage has finished, for tests that break its files."""

    def __init__(self, folder, code, *, memory=1 << 30, input=None, output=None, **fields):
        spec = {
            "code": textwrap.dedent(code),
            "input": {"paths": ["in"], **(input or {})},
            "output": {"path": "out", **(output or {})},
            **fields,
        }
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
        self.runner = TaskRunner(self.settings, self.pulse, memory, str(self.workspace))
        self.counters = Counter()
        self.results = {}
        self.after = lambda stage: None
        self._attempts = count()
        self._plan = None

    def stage(self, name, kind, total=1, **fields):
        totals = pack_counters({k: v for k, v in self.counters.items() if k.startswith("kreduce.")})
        attempt, labels = f"1.{next(self._attempts)}", {}
        results = self.results[name] = []
        for index in range(total):
            id = AttemptId(stage=name, index=index, attempt=attempt)
            task = Task(id=id, kind=kind, plan=self._plan, totals=totals, capacity=2, **fields)
            results.append(self.runner.run(task))
            labels[index] = EMPTY if results[-1].empty else attempt
        self.counters.update(self._counted(name))
        self.after(name)
        return Winners(stage=name, total=total, tasks=group_ranges(labels))

    def run(self):
        self._plan = self.stage("plan", Task.PLAN)
        plan = self.results["plan"][0].plan
        source = first_map = None
        before = Counter()
        for number, step in enumerate(plan.steps, 1):
            for round in range(1, max(1, step.rounds) + 1):
                name = f"{number}.{round}" if step.rounds else str(number)
                last = number == len(plan.steps)
                shared = {"step": number, "partitions": step.partitions}
                shared["counters"] = pack_counters(before)
                sample = None
                if step.samples:
                    sample = self.stage(f"sample-{name}", Task.SAMPLE, source=source, **shared)
                source = self.stage(
                    f"map-{name}",
                    Task.MAP,
                    source.total if source else plan.splits,
                    source=source,
                    sample=sample,
                    final=last and not step.partitions,
                    **shared,
                )
                first_map = first_map or source
                before = self._counted(f"map-{name}")
                if step.partitions:
                    stage, total = f"reduce-{name}", step.partitions
                    source = self.stage(
                        stage, Task.REDUCE, total, source=source, final=last, **shared
                    )
                    before.update(self._counted(stage))
                if step.until:
                    counters = pack_counters(before)
                    self.stage(f"until-{name}", Task.UNTIL, step=number, counters=counters)
                    if self.results[f"until-{name}"][0].holds:
                        break
        self.stage("commit", Task.COMMIT, source=source, first_map=first_map)
        self.stage("clean", Task.CLEAN)
        return self

    def _counted(self, stage):
        counted = Counter()
        for result in self.results[stage]:
            counted.update(unpack_counters(result.counters))
        return counted


def write_input(folder, *files):
    """Each file is a list of lines."""
    (folder / "in").mkdir()
    for number, lines in enumerate(files):
        (folder / "in" / f"{number:05}.txt").write_text("".join(f"{line}\n" for line in lines))
