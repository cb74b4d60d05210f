"""What has been measured. It is saved after every run."""

import os
import platform
import statistics
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import Literal

import msgspec
import psutil
from msgspec import Struct

EARLIER = " (earlier)"  # ends the name of a race that is kept for the peers that a later one lacks


class Reading(Struct, omit_defaults=True):
    seconds: float
    status: int = 0
    cpu: float = 0
    peak: int = 0
    largest: int = 0  # the high-water mark of the largest process: exact, also in a short run
    worker_peaks: list[int] = []
    startup: float = 0  # the part of `seconds` in which Spark or Ray started and ended
    # Of a step with a rate:
    rate_used: float = 0  # its share, from the first call to the last
    burst: float = 0  # the most calls in any time, beyond what the rate gives for that time
    callers: int = 0  # the processes that made calls

    @property
    def work(self) -> float:
        return self.seconds - self.startup


class Run(Struct, omit_defaults=True):
    measure: str
    entrant: str
    round: int
    reading: Reading
    outcome: Literal["finished", "stopped", "out of memory", "failed"]
    digest: str = ""
    problem: str = ""
    commit: str = ""


class Results(Struct):
    format: Literal[1]
    machine: str
    scale: float
    cutoff: float
    versions: dict[str, str] = {}
    runs: list[Run] = []
    elsewhere: dict[str, str] = {}  # the machine of each measure that ran on another

    def of(self, measure: str, entrant: str) -> list[Run]:
        return [run for run in self.runs if (run.measure, run.entrant) == (measure, entrant)]

    def median(self, measure: str, entrant: str, field: str = "work") -> float | None:
        """None if a run failed, or half were stopped. Stopped runs count with the time they got."""
        runs = self.of(measure, entrant)
        outcomes = [run.outcome for run in runs]
        has_failed = "failed" in outcomes or "out of memory" in outcomes
        if has_failed or 2 * outcomes.count("stopped") >= len(runs):
            return None
        return float(statistics.median(getattr(run.reading, field) for run in runs))

    def why_unfinished(self, measure: str, entrant: str) -> str:
        """For an entrant with runs but no median."""
        outcomes = {run.outcome for run in self.of(measure, entrant)} - {"finished", "stopped"}
        return min(outcomes, default=f"over {self.cutoff:g}x")

    def start_again(self, measure: str, peers: Collection[str]) -> None:
        """Drops a race. If the next has only some `peers`, the one with most stays as a whole."""
        earlier = measure + EARLIER
        fields = {
            name: {run.entrant for run in self.runs if run.measure == name}
            for name in (measure, earlier)
        }
        kept = max(fields, key=lambda name: len(fields[name]))
        lacking = {name for name in fields[kept] - {*peers} if not name.startswith("kreduce")}
        runs = [run for run in self.runs if run.measure == kept and peers and lacking]
        machines = {name: self.elsewhere.pop(name, None) for name in fields}
        self.runs = [run for run in self.runs if run.measure not in fields]
        self.runs += [msgspec.structs.replace(run, measure=earlier) for run in runs]
        if runs and (machine := machines[kept]):
            self.elsewhere[earlier] = machine

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".draft")
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n")
        draft.replace(path)


def load(path: Path) -> Results:
    return msgspec.json.decode(path.read_bytes(), type=Results)


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{len(os.sched_getaffinity(0))} cores of {next(models, platform.machine())},"
        f" {psutil.virtual_memory().total / 2**30:.0f} GiB, Linux,"
        f" Python {platform.python_version()}"
    )


def current_commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()
