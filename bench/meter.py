"""Runs one command and measures its process tree: python -m bench.meter LIMIT COMMAND...

It is the first process of a PID namespace, so orphans come to it and nothing outlives it. The
command's output goes to standard error, and the reading to standard output.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from bench.peers.startup import MARKS, seconds_of_work

SAMPLE_SECONDS = 0.1
SAMPLING_SHARE = 0.02  # of one core: a large tree is slow to read, so it is read less often


class Seen(NamedTuple):
    parent: int
    is_worker: bool
    cpu: float
    most_resident: int


class Tree:
    def __init__(self) -> None:
        self.seen: dict[int, Seen] = {}
        self.peak = 0

    def watch(self, over: threading.Event) -> None:
        cost = 0.0
        while not over.wait(max(SAMPLE_SECONDS, cost / SAMPLING_SHARE)):
            before = time.thread_time()
            self.peak = max(self.peak, sum(map(self._read, psutil.Process().children(True))))
            cost = time.thread_time() - before

    def _read(self, process: psutil.Process) -> int:
        """Returns the proportional set size, in which a page that is shared counts once."""
        with contextlib.suppress(psutil.Error, OSError, ValueError), process.oneshot():
            self.seen[process.pid] = Seen(
                process.ppid(),
                "kreduce.worker" in process.cmdline(),
                sum(process.cpu_times()[:2]),
                _size(process.pid, "status", "VmHWM:"),
            )
            return _size(process.pid, "smaps_rollup", "Pss:")
        return 0

    def worker_peaks(self) -> list[int]:
        """For each kreduce worker, the high-water marks of supervisor and task process, added."""
        seen = self.seen.values()
        return [
            worker.most_resident + max([p.most_resident for p in seen if p.parent == pid] or [0])
            for pid, worker in self.seen.items()
            if worker.is_worker
        ]


def _size(pid: int, file: str, label: str) -> int:
    words = Path(f"/proc/{pid}/{file}").read_text().split()
    return int(words[words.index(label) + 1]) << 10


def _stop_at(
    limit: float, start: float, child: subprocess.Popen[bytes], over: threading.Event
) -> None:
    while (left := limit - seconds_of_work(start)) > 0:
        if over.wait(left):
            return
    child.kill()


def main(limit: float, command: list[str]) -> None:
    tree, over = Tree(), threading.Event()
    watcher = threading.Thread(target=tree.watch, args=[over])
    watcher.start()
    start = time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) as child:
        # In a thread, since a wait with a timeout would poll.
        threading.Thread(target=_stop_at, args=[limit, start, child, over]).start()
        child.wait()
    work, seconds = seconds_of_work(start), time.monotonic() - start
    over.set()
    watcher.join()
    while left := psutil.Process().children(True):
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.kill()
        os.wait()
    # The kernel's sum misses children that nobody waits for, as Spark's; samples miss their ends.
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    waited = usage.ru_utime + usage.ru_stime
    reading = {
        "status": child.returncode,
        "seconds": seconds,
        "startup": seconds - work if MARKS.exists() else 0,
        "cpu": max(waited, sum(process.cpu for process in tree.seen.values())),
        "peak": tree.peak,
        "largest": usage.ru_maxrss << 10,
        "worker_peaks": tree.worker_peaks(),
    }
    json.dump(reading, sys.stdout)


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])
