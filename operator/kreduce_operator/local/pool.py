"""The worker processes of a local run. It imports little, so that the first can start early."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys

from kreduce.worker import limits
from kreduce_operator.local.job import LocalJob


class Pool:
    def __init__(self, job: LocalJob) -> None:
        shared = limits.memory_limit()  # this command may itself run in a container
        memory = job.memory or (shared and shared // (job.workers + 1))
        cpus = max(1, limits.cpus() // max(1, job.workers))
        self._command = [sys.executable, "-P", "-m", "kreduce.worker", "-", "--processes=1"]
        self._command += [f"--folder={job.folder}", f"--cpus={cpus}"]
        self._command += [f"--memory={memory}"] if memory else []
        self._command += ["--cache"] if job.settings.cache else []
        self._output = job.output
        self._environment = {"GRPC_VERBOSITY": "NONE", **os.environ, **job.variables}
        self._names = (f"worker-{n}" for n in itertools.count(1))
        self._invitation = b""
        self.workers: dict[str, subprocess.Popen[bytes]] = {}

    def grow(self, size: int) -> None:
        while len(self.workers) < size:
            name = next(self._names)
            self.workers[name] = subprocess.Popen(
                [*self._command, f"--name={name}"],
                bufsize=0,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=sys.stderr if self._output is None else self._output,
                stderr=self._output,
                start_new_session=True,  # Ctrl-C is for the command, which then stops them in order
            )
            self._tell(self.workers[name])

    def invite(self, address: str, token: str) -> None:
        self._invitation = f"{address} {token}\n".encode()
        for worker in self.workers.values():
            self._tell(worker)

    def _tell(self, worker: "subprocess.Popen[bytes]") -> None:
        assert worker.stdin
        with contextlib.suppress(BrokenPipeError):  # `ended` tells of its death
            worker.stdin.write(self._invitation)

    def ended(self) -> dict[str, int]:
        """Removes the workers that have exited, and returns their exit statuses."""
        names = [name for name, worker in self.workers.items() if worker.poll() is not None]
        return {name: self.remove(name) for name in names}

    def remove(self, name: str) -> int:
        with self.workers.pop(name) as worker, contextlib.suppress(OSError):
            os.killpg(worker.pid, signal.SIGKILL)
        return worker.returncode

    def close(self) -> None:
        for worker in self.workers.values():
            worker.terminate()  # it kills its task process, and waits for that
        for name, worker in list(self.workers.items()):
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.wait(2)
            self.remove(name)
