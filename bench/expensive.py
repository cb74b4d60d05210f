"""The measures of steps that are slow, make many calls at once, or have a rate."""

import gzip
import sys
from functools import partial
from pathlib import Path

from bench import cluster, inputs
from bench.entrants import Entrant, Measure
from bench.launch import JOBS, KREDUCE, PEERS, run_isolated
from bench.outputs import digest, read_lines
from bench.results import Reading

SLOW_RECORDS, SLOW_SECONDS, SLOW_WORKERS = 400, 0.1, 8
CALLS, CALL_SECONDS = 20_000, 0.2
RATE, RATE_CALLS = 50, 1500


def _numbers(count: int) -> tuple[Path, str]:
    """A folder, and the digest of an output that has its lines."""
    source = inputs.folder(inputs.numbers, count)
    return source, digest(read_lines(source))


def _run(job: str, source: Path, *flags: str) -> list[str | Path]:
    return [KREDUCE, "run", JOBS / f"{job}.py", source, "-o", "out", *flags]


def _served(command: list[str | Path], work: Path, limit: float) -> Reading:
    service = sys.executable, "-m", "bench.service", str(CALL_SECONDS)
    return run_isolated([*service, *command], work, limit)


def slow_mapper(scale: float) -> Measure:
    """The entrant `start` sleeps for no time, and so shows what of the others' time is start-up."""
    source, expected = _numbers(SLOW_RECORDS)

    def run(name: str, work: Path, limit: float) -> Reading:
        path, notes = source, work / "notes"
        if name == "gzip":
            (path := work / "in.gz").write_bytes(gzip.compress((source / "00.txt").read_bytes()))
        flags = [f"--workers={SLOW_WORKERS}", f"--param=notes={notes}"]
        flags += [f"--param=seconds={SLOW_SECONDS * (name != 'start')}"]
        flags += ["--param=behind=1"] * (name == "reducer")
        reading = run_isolated(_run("slow", path, *flags), work, limit)
        calls = reading.status or len(notes.read_text().splitlines())
        assert reading.status or calls == SLOW_RECORDS, f"there were {calls} calls"
        return reading

    names = "start", "file", "gzip", "reducer"
    return Measure([Entrant(name, partial(run, name), expected=expected) for name in names])


def many_calls(scale: float) -> Measure:
    source, expected = _numbers(max(1, int(CALLS * scale)))
    command = _run("ask", source, "--workers=1", "--processes=1")
    entrants = [Entrant("kreduce", partial(_served, command), expected=expected)]
    for peer in "asyncio_script", "ray_data", "daft":
        command = [PEERS / "bin" / "python", "-m", "bench.peers", peer, "ask", source, "out"]
        entrants.append(Entrant(peer, partial(_served, command), is_peer=True))
    return Measure(entrants)


def rate(scale: float) -> Measure:
    """As the service sees it. Four workers have a task each."""
    source, expected = _numbers(RATE_CALLS)
    flags = "--workers=4", "--split-size=1600", f"--set=steps.1.rate={RATE}/s"

    def run(work: Path, limit: float) -> Reading:
        reading = _served(_run("ask", source, *flags), work, limit)
        return reading if reading.status else _with_calls(reading, work / "arrivals")

    return Measure([Entrant("kreduce", run, expected=expected)])


def rate_under_faults() -> tuple[Path, Measure]:
    source, expected = _numbers(3 * RATE_CALLS)
    fields = {
        "params": {"seconds": "0.01", "notes": "/data/notes"},
        "steps": {"wait": {"rate": f"{RATE}/s", "workers": 2}},
        "processes": 1,
    }

    def run(work: Path, limit: float) -> Reading:
        with cluster.upheaval("wait"):
            reading = cluster.run_kreduce("slow", fields, work, limit)
        cluster.copy_out("notes", work / "notes")
        return _with_calls(reading, work / "notes")

    return source, Measure([Entrant("cluster", run, expected=expected)], rounds=lambda asked: 1)


def _with_calls(reading: Reading, notes: Path) -> Reading:
    """Each line has a call's time, and may have its process."""
    calls = [line.partition(" ") for line in notes.read_text().splitlines()]
    times = sorted(float(time) for time, _, _ in calls)
    reading.callers = len({caller for _, _, caller in calls if caller})
    reading.rate_used = (len(times) - 1) / (times[-1] - times[0]) / RATE
    lowest = 0.0  # of the calls so far, less those that the rate gives until then
    for count, time in enumerate(times):
        lowest = min(lowest, ahead := count - RATE * (time - times[0]))
        reading.burst = max(reading.burst, ahead - lowest + 1)
    return reading
