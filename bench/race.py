"""Runs a measure's entrants in turns, and checks what each wrote."""

import os
import signal
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

import psutil

from bench.entrants import Entrant, Measure
from bench.launch import peer_versions
from bench.outputs import OutputError
from bench.results import Reading, Results, Run, current_commit

LONGEST_SECONDS = 1200.0


def race(
    name: str, measure: Measure, results: Results, rounds: int, only: Collection[str]
) -> Iterator[Run]:
    """Adds the runs that `results` lacks, and yields each."""
    first = measure.entrants[0]
    for round in range(1, measure.rounds(rounds) + 1):
        for entrant in measure.entrants:
            outcomes = {run.round: run.outcome for run in results.of(name, entrant.name)}
            if round in outcomes or outcomes.get(1, "finished") != "finished":
                continue
            if only and entrant.is_peer and entrant.name not in only:
                continue
            pace = [run for run in results.of(name, first.name) if run.outcome == "finished"]
            if entrant is not first and not pace:
                return  # there is nothing to compare with
            limit = None
            if entrant.is_peer:
                results.versions = peer_versions()
                if entrant.is_cut and results.cutoff:
                    limit = results.cutoff * pace[:round][-1].reading.seconds
            expected = entrant.expected or (pace[0].digest if pace else "")
            results.runs.append(_run(name, round, measure, entrant, limit, expected))
            yield results.runs[-1]


def _run(
    name: str, round: int, measure: Measure, entrant: Entrant, limit: float | None, expected: str
) -> Run:
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        work = Path(folder)
        os.sync()  # so that nobody's fsync pays for what an earlier run wrote
        reading = entrant.run(work, limit or LONGEST_SECONDS)
        run = Run(name, entrant.name, round, reading, "finished", commit=current_commit())
        if reading.status and limit and reading.work >= limit:
            run.outcome = "stopped"
        elif entrant.is_peer and _ran_out_of_memory(reading):
            run.outcome = "out of memory"
        elif reading.status:
            log = (work / "log").read_text(errors="replace")
            run.problem = f"exit status {reading.status}: {log[-1500:]}"
        elif entrant.writes:
            try:
                run.digest = measure.digest(work / "out")
            except OutputError as error:
                run.problem = str(error)
            if run.digest and expected not in ("", run.digest):
                run.problem = f"the output differs: count and sum {run.digest}, not {expected}"
    if run.problem:
        run.outcome = "failed"
    return run


def _ran_out_of_memory(reading: Reading) -> bool:
    """The kernel kills the largest process then, and leaves no other sign."""
    return reading.status == -signal.SIGKILL and reading.peak > 0.8 * psutil.virtual_memory().total
