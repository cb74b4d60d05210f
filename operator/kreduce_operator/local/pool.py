"""The worker processes of a local run. It imports little, so that the first can start early."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys

import msgspec

from kreduce.model.shapes import JOB_SHAPE, SHAPE_VARIABLE, Shape, WorkerShape, memory_of
from kreduce.model.spec import StepSpec
from kreduce.worker import limits
from kreduce_operator.local.job import LocalJob


class Pool:
    def __init__(self, job: LocalJob) -> None:
        self._job = job
        self._command = [sys.executable, "-P", "-m", "kreduce.worker", "-", "--processes=1"]
        self._command += [f"--folder={job.folder}"] + (["--cache"] if job.settings.cache else [])
        self._output = job.output
        self._environment = {"GRPC_VERBOSITY": "NONE", **os.environ, **job.variables}
        self._names = (f"worker-{n}" for n in itertools.count(1))
        self._invitation = b""
        self.workers: dict[str, subprocess.Popen[bytes]] = {}
        self.shapes: dict[str, Shape] = {}  # of those workers

    def grow(self, size: int, shape: Shape = JOB_SHAPE, step: StepSpec | None = None) -> None:
        """Has at least `size` workers of a shape. `step` holds the settings of its step."""
        if (missing := size - [*self.shapes.values()].count(shape)) <= 0:
            return
        step = step or StepSpec()
        among = step.workers or self._job.workers
        shared = limits.memory_limit()  # this command may itself run in a container
        memory = memory_of(step) or self._job.memory or (shared and shared // (among + 1))
        options = [f"--cpus={max(1, limits.cpus() // among)}"]
        options += [f"--memory={memory}"] if memory else []
        told = msgspec.json.encode(WorkerShape(shape.step, processes=step.processes)).decode()
        for name in itertools.islice(self._names, missing):
            self.shapes[name] = shape
            self.workers[name] = subprocess.Popen(
                [*self._command, *options, f"--name={name}"],
                bufsize=0,
                env=self._environment | {SHAPE_VARIABLE: told},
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
        del self.shapes[name]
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
