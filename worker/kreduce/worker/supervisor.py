"""Holds the connection: asks for tasks, sends heartbeats, and runs no job code itself."""

import math
import sys
import threading
import time
import traceback

import grpc
import msgspec

from kreduce.model.rate import RATE_LEASE_SECONDS
from kreduce.model.settings import JobSettings, Setup
from kreduce.model.shapes import WorkerShape
from kreduce.model.stages import PLAN
from kreduce.protocol import coordinator_pb2 as pb
from kreduce.protocol import pack_shape
from kreduce.worker import housekeeping, limits
from kreduce.worker.assignment import Assignment
from kreduce.worker.connection import Connection
from kreduce.worker.gpus import devices_of
from kreduce.worker.process import TaskProcess
from kreduce.worker.rate_share import RateShare
from kreduce.worker.slot import Slot
from kreduce.worker.transcript import Transcript

HEARTBEAT_SECONDS = 1.0
SAFE_LEASE_SECONDS = 8.0  # short of the coordinator's ten
JOIN_SECONDS = 20.0
POLL_TIMEOUT_SECONDS = 20.0
EXIT_BROKEN, EXIT_UNREACHABLE, EXIT_INCOMPATIBLE = 1, 3, 4


def work(
    connection: Connection,
    name: str,
    folder: str,
    first: TaskProcess | None,
    processes: int | None,
    limit: int | None,
    patience: float = math.inf,
    cpus: int | None = None,
    shape: WorkerShape | None = None,
    shared_folder: str | None = None,
) -> int:
    """Works until the job ends or its coordinator has been away for `patience` seconds.

    Returns the exit status. `shared_folder` is that of all of the job's workers on this machine.
    """
    try:
        request = pb.JoinRequest(worker=name)
        reply = connection.call(connection.stub.Join, request, 5, min(JOIN_SECONDS, patience))
        settings = msgspec.json.decode(reply.settings, type=JobSettings)
        limit = limit or limits.memory_limit()
        asked = (shape.processes if shape else None) or settings.spec.processes
        processes = asked or processes or limits.default_processes(limit)
        supervisor = _Supervisor(connection, name, settings, folder, shape, shared_folder or folder)
        return supervisor.run(first, processes, limit, cpus or limits.cpus(), patience)
    except grpc.RpcError as error:
        if error.code() is grpc.StatusCode.FAILED_PRECONDITION:
            print(f"kreduce: {error.details()}", file=sys.stderr)
            return EXIT_INCOMPATIBLE
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            problem = "this worker is newer than the operator: upgrade that, or use its image"
            print(f"kreduce: {problem}", file=sys.stderr)
            return EXIT_INCOMPATIBLE
        where = connection.address
        print(f"kreduce: no job to work on at {where}: {error.details()}", file=sys.stderr)
        return EXIT_UNREACHABLE
    except msgspec.ValidationError as error:
        print(f"kreduce: this worker is too old for the job: {error}", file=sys.stderr)
        return EXIT_INCOMPATIBLE


class _Supervisor:
    def __init__(
        self,
        connection: Connection,
        name: str,
        settings: JobSettings,
        folder: str,
        shape: WorkerShape | None,
        shared_folder: str,
    ):
        self._import_log = f"{shared_folder}/.imports"
        self._gpus = shape.gpus if shape else 0
        self._shape = pack_shape(shape) if shape else None
        self._connection = connection
        self._name = name
        self._settings = settings
        self._folder = folder
        self._slots: list[Slot] = []
        self._assignments: dict[Slot, Assignment] = {}
        self._rate_share = RateShare(self._slots)
        self._over = threading.Event()
        self._beat_now = threading.Event()
        self._status = 0

    def run(
        self,
        first: TaskProcess | None,
        processes: int,
        limit: int | None,
        cpus: int,
        patience: float,
    ) -> int:
        memory = limits.process_memory(limit, processes)
        for n in range(processes):
            setup = Setup(self._settings, memory, max(1, cpus // processes), f"{self._folder}/{n}")
            setup.import_log = self._import_log
            setup.devices = devices_of(n, processes, self._gpus)
            self._slots.append(Slot(setup, limit, first if n == 0 else None))
        try:
            for slot in self._slots:
                threading.Thread(target=self._serve, args=(slot,), daemon=True).start()
            heard, pause = time.monotonic(), 0.0
            while True:
                self._beat_now.wait(pause or HEARTBEAT_SECONDS)
                self._beat_now.clear()
                if self._over.is_set():
                    return self._status
                try:
                    pause, heard = self._beat(), time.monotonic()
                except grpc.RpcError:
                    pause = 0.0
                    if time.monotonic() - heard > patience:
                        raise
        finally:
            self._over.set()
            TaskProcess.kill_all()

    def _beat(self) -> float:
        """Returns the pause that the coordinator asks for."""
        running = {slot: each for slot in self._slots if (each := slot.running())}
        request = pb.HeartbeatRequest(
            worker=self._name,
            running=running.values(),
            shape=self._shape,
            rate_share=self._rate_share.per_second,
        )
        for assignment in list(self._assignments.values()):
            request.reports.extend(assignment.overdue())
        sent = time.monotonic()
        reply = self._connection.call(self._connection.stub.Heartbeat, request, timeout=4)
        for slot, each in running.items():
            if each.id in reply.cancel:
                slot.cancel(each.id)
            else:
                slot.renew(each.id, sent + SAFE_LEASE_SECONDS, reply)
        self._rate_share.renew(reply.rate_share, reply.rate, sent + RATE_LEASE_SECONDS)
        if reply.over:
            self._end()
        return reply.pause

    def _end(self) -> None:
        self._over.set()
        self._beat_now.set()

    def _serve(self, slot: Slot) -> None:
        connection, assignment = self._connection, Assignment(pb.PollReply())
        try:
            slot.ready_process()  # which imports libraries while another makes the plan
            while not self._over.is_set():
                poll = assignment.next_poll(self._name, len(self._slots), self._shape)
                asked = time.monotonic()  # a task's lease began no earlier
                reply = connection.call(connection.stub.Poll, poll, POLL_TIMEOUT_SECONDS, math.inf)
                if reply.over:
                    break
                assignment = self._assignments[slot] = Assignment(reply)
                for task in assignment:
                    slot.take(task, asked + SAFE_LEASE_SECONDS, assignment.age)
                    if task.rate:
                        self._rate_share.divide()
                        if not slot.rate_share[0]:
                            self._beat_now.set()
                    if report := self._attempt(slot, task):
                        assignment.add(report)
                    slot.take(None)
        except BaseException:
            # Heartbeats for a task that nobody runs would hold the job up for ever.
            if not self._over.is_set():
                traceback.print_exc()
                self._status = EXIT_BROKEN
        finally:
            self._end()

    def _attempt(self, slot: Slot, task: pb.Task) -> pb.Report | None:
        if task.id.stage == PLAN:
            housekeeping.sweep(self._settings, self._find_deleted)
        transcript = Transcript(task.id if self._settings.keeps_logs else None)
        report = None if self._over.is_set() else slot.run(task, transcript)
        if self._over.is_set():
            return None  # this worker killed the task on its way out, which is no failure
        if self._settings.keeps_logs:
            failure = report.failure if report and report.HasField("failure") else None
            housekeeping.keep_log(self._settings, task.id, bytes(transcript), failure)
        return report

    def _find_deleted(self, uids: list[str]) -> list[str]:
        sweep = self._connection.stub.Sweep
        return list(self._connection.call(sweep, pb.JobIds(uids=uids), timeout=10).uids)
