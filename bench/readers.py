"""The measures of readers that wrap a library: their time against its own, and their memory."""

import json
import os
import sys
from pathlib import Path

from bench.entrants import Entrant, Measure
from bench.launch import JOBS, KREDUCE, run_isolated
from bench.outputs import read_lines
from bench.reader_inputs import KINDS, Kind, Sample, copies, sample
from bench.results import Reading


def against_libraries(scale: float) -> Measure:
    """The entrant `KIND start` reads a few records, and so shows kreduce's start-up."""
    entrants = []
    for name, kind in KINDS.items():
        few, whole = sample(name, 0), sample(name, scale)
        alone = [sys.executable, "-m", "bench.peers.libraries", name, kind.field, str(few.path)]
        entrants += [
            _entrant(name, _kreduce(kind), whole),
            _entrant(f"{name} start", _kreduce(kind), few),
            _entrant(f"{name} alone", alone, whole),
        ]
    # Arrow's library is so fast that the calls of a TableStep show beside it.
    in_step = _kreduce(KINDS["arrow"]._replace(format="rows"))
    entrants += [
        _entrant("arrow step", in_step, sample("arrow", scale)),
        _entrant("arrow step start", in_step, sample("arrow", 0)),
    ]
    # Each time is the difference of two short runs, and so is noisy.
    return Measure(entrants, _sum_of_tallies, rounds=lambda asked: 3 * asked - 2)


def memory(scale: float) -> Measure:
    """One task reads all of an input, so that cutting it does not hide any growth."""
    entrants = []
    for name in KINDS:
        tenth = sample(name, scale / 10)
        # calamine holds a sheet whole, and Excel limits its size, so more data is more workbooks.
        whole = copies(tenth, 10) if name == "xlsx" else sample(name, scale)
        command = _kreduce(KINDS[name], "--split-size=1Ti")
        entrants += [_entrant(f"{name} tenth", command, tenth)]
        entrants += [_entrant(f"{name} whole", command, whole)]
    return Measure(entrants, _sum_of_tallies, rounds=lambda asked: 1)


def _kreduce(kind: Kind, *flags: str) -> list[str]:
    job = "records" if kind.field else "batches" if kind.format == "batches" else "tables"
    flags += "--workers=1", "--processes=1", "--output-format=jsonl", "--output=out"
    flags += f"--input-format={kind.format}", *[f"--param=field={kind.field}"] * bool(kind.field)
    return [str(KREDUCE), "run", *flags, str(JOBS / f"tally_{job}.py")]


def _entrant(name: str, command: list[str], input: Sample) -> Entrant:
    def run(work: Path, limit: float) -> Reading:
        for path in filter(Path.is_file, input.folder.rglob("*")):
            path.read_bytes()  # into the page cache
        # On one core, since some of the libraries have threads.
        pinned = "taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))
        return run_isolated([*pinned, *command, input.path], work, limit)

    return Entrant(name, run, expected=f"{input.records}:{input.total}")


def _sum_of_tallies(folder: Path) -> str:
    tallies = [json.loads(line) for lines in read_lines(folder) for line in lines]
    return ":".join(str(sum(each[name] for each in tallies)) for name in ("count", "total"))
