"""What the crowd puts the operator through. A reading's CPU is the operator's alone."""

import asyncio
import json
import resource
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from bench.crowd.operator import new_job
from bench.crowd.workers import Crowd
from bench.launch import ROOT
from bench.results import Reading
from kreduce_operator.coordinator.certificates import make_certificate
from kreduce_operator.scheduler.roster import LEASE_SECONDS

WORKERS = 3000
STARTS_A_SECOND = 200  # faster than any cluster starts pods
BUSY_WORKERS, TASKS = 100, 50_000
WATCHED_SECONDS = 2 * LEASE_SECONDS


class _Operator:
    def __init__(self, work: Path, workers: int) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        key, self.certificate = make_certificate()
        (work / "key").write_bytes(key)
        (work / "certificate").write_bytes(self.certificate)
        (work / "job.json").write_text(json.dumps(new_job(workers)))
        self._work = work
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-m", "bench.crowd.operator", self._work, self.address]
        with (self._work / "log").open("ab") as log:
            self.process = psutil.Popen(command, cwd=ROOT, stderr=log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def cpu(self) -> float:
        return float(sum(self.process.cpu_times()[:2]))


@asynccontextmanager
async def _running(
    work: Path, workers: int, tasks: int, limit: float
) -> AsyncIterator[tuple[_Operator, Crowd]]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    operator, started = _Operator(work, workers), []
    crowd = Crowd(operator.address, operator.certificate, tasks, endless=tasks == workers)
    try:
        async with asyncio.timeout(limit):
            for number in range(workers):
                started.append(asyncio.create_task(crowd.work(f"w{number}")))
                await asyncio.sleep(1 / STARTS_A_SECOND)
            yield operator, crowd
    finally:
        for each in started:
            each.cancel()
        await asyncio.gather(*started, return_exceptions=True)
        operator.kill()


async def _until(crowd: Crowd, condition: Callable[[], bool]) -> None:
    while not (condition() or crowd.lost):
        await asyncio.sleep(0.1)


def _reading(work: Path, operator: _Operator, crowd: Crowd, since: float, cpu: float) -> Reading:
    """Its status is not 0 if a lease was lost."""
    twice = crowd.handed_out.total() - len(crowd.handed_out)
    failures = json.loads((work / "job.json").read_bytes())["status"].get("failures", [])
    with (work / "log").open("a") as log:
        print(f"{crowd.lost} lost, {twice} handed out twice, failures: {failures}", file=log)
    status = int(bool(crowd.lost or twice or failures))
    peak = operator.process.memory_info().rss
    return Reading(time.monotonic() - since, status, operator.cpu() - cpu, peak)


def hold_workers(restart: bool, work: Path, limit: float) -> Reading:
    """Each worker has one long task. With `restart`, the operator is killed and started again."""

    async def trial() -> Reading:
        async with _running(work, WORKERS, WORKERS, limit) as (operator, crowd):
            await _until(crowd, lambda: len(crowd.handed_out) == len(crowd.heard) == WORKERS)
            if restart:
                await asyncio.sleep(2)  # the status is written twice a second
                operator.kill()
                operator.start()
            start, cpu = time.monotonic(), operator.cpu()
            await _until(crowd, lambda: min(crowd.heard.values()) > start + 1)
            await asyncio.sleep(WATCHED_SECONDS)
            return _reading(work, operator, crowd, start, cpu)

    return asyncio.run(trial())


def hand_out_tasks(work: Path, limit: float) -> Reading:
    async def trial() -> Reading:
        async with _running(work, BUSY_WORKERS, TASKS, limit) as (operator, crowd):
            await _until(crowd, lambda: bool(crowd.handed_out))
            cpu = operator.cpu()
            await crowd.reached_commit.wait()
            return _reading(work, operator, crowd, crowd.first_handed_out, cpu)

    return asyncio.run(trial())
