"""Runs one job again and again with a cache, in the test's own process."""

import itertools
import json

from kreduce_operator.coordinator.progress import summarise
from tests.tasks.driver import Job

_NUMBERS = itertools.count()
_WORKING = ("sample-", "map-", "merge-", "reduce-", "keep-")


class KilledError(Exception):
    pass


class Run(Job):
    """Each has an output of its own. With `kill_after`, all dies after so many tasks."""

    def __init__(self, folder, code, *, kill_after=None, cache="cache", output=None, **fields):
        output = {"path": f"out{next(_NUMBERS)}", **(output or {})}
        super().__init__(folder, code, output=output, cache=cache, **fields)
        self.ran = []  # the stage and index of each task that moved data
        self._left = kill_after

    def _run_task(self, task, remake_lost_files):
        if self._left == 0 and task.id.stage != "clean":
            raise KilledError
        self._left = self._left and self._left - 1
        report = super()._run_task(task, remake_lost_files)
        if task.id.stage.startswith(_WORKING):
            self.ran.append((task.id.stage, task.id.index))
        return report

    @property
    def stages(self):
        return {each.name: each for each in summarise(self.scheduler, [], [], "").stages}

    @property
    def stages_run(self):
        return {stage for stage, _ in self.ran}

    def lines(self):
        """Of each output folder, in the order of its parts."""
        found = {}
        for part in sorted(self.output.rglob("part-*")):
            folder = str(part.parent.relative_to(self.output))
            found.setdefault(folder, []).extend(part.read_text().splitlines())
        return found

    def outcome(self):
        """All that must be as without a cache."""
        path = self.output / "_skipped.jsonl"
        skipped = list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
        lines = {name: sorted(own) for name, own in self.lines().items()}
        return lines, dict(self.counters), skipped


def run(folder, code, **fields):
    return Run(folder, code, **fields).run(remake_lost_files=True)


def checked(folder, code, **fields):
    """A run with the cache, which gives what one without it does."""
    cached = run(folder, code, **fields)
    assert cached.outcome() == run(folder, code, **fields | {"cache": None}).outcome()
    return cached


def write(folder, files):
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def cached_files(folder):
    return sorted(path for path in (folder / "cache").rglob("*") if path.is_file())


def damage(path, how, where):
    data = bytearray(path.read_bytes())
    if how == "remove" or not data:
        path.unlink()
    elif how == "cut":
        path.write_bytes(data[: where % len(data)])
    else:
        data[where % len(data)] ^= 0x10
        path.write_bytes(data)
