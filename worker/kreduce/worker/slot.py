"""Runs one attempt at a time in a task process, and starts a new one when that dies."""

import os
import shutil
import signal
import threading
import time

import msgspec

from kreduce.model.pulse import Pulse
from kreduce.model.quantity import show_size
from kreduce.model.reasons import MORE_MEMORY, Reason
from kreduce.model.settings import Setup
from kreduce.protocol import coordinator_pb2 as pb
from kreduce.worker.cgroup import Cgroup
from kreduce.worker.process import TaskProcess
from kreduce.worker.transcript import Transcript


class Slot:
    """One thread calls `run` and `ready_process`, and the one that sends heartbeats the others."""

    def __init__(self, setup: Setup, limit: int | None, process: TaskProcess | None) -> None:
        self._setup = setup
        self._limit = limit
        self._process = process
        self._fresh = True
        self._lock = threading.Lock()
        self._task: pb.Task | None = None
        self._working = False
        self._transcript = Transcript()
        self._cancelled = False
        self._first_lease_end = self._waited = 0.0
        self.rate = 0.0  # of its task's step
        self.rate_share = 0.0, 0.0  # calls a second, and until when

    def take(self, task: pb.Task | None, lease_end: float = 0.0, waited: float = 0.0) -> None:
        with self._lock:
            self._waited, self.rate = waited, task.rate if task else 0.0
            self._task, self._cancelled, self._first_lease_end = task, False, lease_end

    def run(self, task: pb.Task, transcript: Transcript) -> pb.Report | None:
        """The attempt's report, or None if it was cancelled."""
        start, process = time.monotonic(), self.ready_process()
        if report := self._run_in(process, task, transcript):
            report.account.CopyFrom(self._account(process.pulse, time.monotonic() - start))
        return report

    def _run_in(
        self, process: TaskProcess, task: pb.Task, transcript: Transcript
    ) -> pb.Report | None:
        with self._lock:
            if self._cancelled:
                return None
            process.pulse.place, process.pulse.size[0] = "", 0
            process.pulse.start_over()
            process.pulse.extend_lease(self._first_lease_end)
            process.pulse.spare[0], process.pulse.rate[0] = task.spare, task.rate
            process.pulse.rate_share[0], process.pulse.rate_share[1] = self.rate_share
            self._working, self._transcript = True, transcript
        oom_kills = Cgroup().oom_kills() if self._limit else 0
        process.send(task.SerializeToString())
        reply = process.receive(transcript.add)
        with self._lock:
            self._working = False
            if reply is not None and not self._cancelled:
                if (report := pb.Report.FromString(reply)).HasField("failure"):
                    report.failure.printed = transcript.last_lines()
                elif report.result.HasField("failure"):
                    report.result.failure.printed = transcript.last_lines()
                return report
            self._process = None
        status = process.close()
        if self._cancelled:
            return None
        failure = self._explain(status, bool(self._limit) and Cgroup().oom_kills() > oom_kills)
        failure.place = process.pulse.place
        failure.traceback = bytes(transcript)[-2000:].decode(errors="replace")
        return pb.Report(id=task.id, failure=failure)

    def running(self) -> pb.Running | None:
        with self._lock:
            if not self._task:
                return None
            if not (self._working and self._process):
                return pb.Running(id=self._task.id)
            pulse = self._process.pulse
            return pb.Running(
                id=self._task.id,
                progress=pulse.progress[0],
                place=pulse.place,
                account=self._account(pulse),
                printed=self._transcript.last_lines(),
                backup=pb.Backup.ValueType(pulse.backup[0]),
            )

    def _account(self, pulse: Pulse, seconds: float = 0.0) -> pb.Account:
        return pb.Account(
            waited=self._waited,
            seconds=seconds,
            size=pulse.size[0],
            records=pulse.records[0],
            share=pulse.share,
            calls=pulse.calls[0],
        )

    def renew(self, id: pb.AttemptId, until: float, news: pb.HeartbeatReply) -> None:
        with self._lock:
            if self._working and self._process and self._task and self._task.id == id:
                pulse, self.rate = self._process.pulse, news.rate
                pulse.extend_lease(until)
                pulse.spare[0], pulse.rate[0] = news.spare, news.rate
                pulse.wind_down[0] = news.wind_down

    def allow(self, per_second: float, until: float) -> None:
        with self._lock:
            self.rate_share = per_second, until
            if self._working and self._process:
                shared = self._process.pulse.rate_share
                shared[0], shared[1] = self.rate_share

    def cancel(self, id: pb.AttemptId) -> None:
        with self._lock:
            if self._task and self._task.id == id:
                self._cancelled = True
                if self._working and self._process:
                    self._process.kill()

    def ready_process(self) -> TaskProcess:
        """A live process. This takes no lock, since a slow disk must not hold up heartbeats."""
        is_observed = bool(self._setup.settings.cache)
        if (last := self._process) and (
            not last.alive or last.is_observed != is_observed or last.pulse.is_spoilt[0]
        ):
            last.close()
            self._process = None
        if not self._process:
            self._process, self._fresh = TaskProcess(is_observed), True
        if self._fresh:
            shutil.rmtree(self._setup.workspace, ignore_errors=True)  # a dead process's spills
            os.makedirs(self._setup.workspace, exist_ok=True)
            self._process.send(msgspec.json.encode(self._setup))
            self._fresh = False
        return self._process

    def _explain(self, status: int, oom_killed: bool) -> pb.Failure:
        if status == -signal.SIGKILL and oom_killed and self._limit:
            message = (
                f"out of memory: the worker's limit is {show_size(self._limit)}; {MORE_MEMORY}"
            )
            return pb.Failure(reason=Reason.OUT_OF_MEMORY, message=message)
        if status >= 0:
            how = f"exited with status {status}"
        else:
            how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
            how += f", which may mean that memory ran out: {MORE_MEMORY}" * (
                status == -signal.SIGKILL
            )
        return pb.Failure(reason=Reason.TASK_CRASHED, message=f"the task's process {how}")
