"""Serves a local job's coordinator to its workers, until the job ends."""

import asyncio
import contextlib
import hmac
import os
import signal
import socket
import threading
import time
from collections.abc import Sequence

import grpc

from kreduce.model.reasons import Reason
from kreduce.model.shapes import JOB_SHAPE
from kreduce_operator.coordinator.coordinator import Coordinator
from kreduce_operator.coordinator.service import Caller, make_server
from kreduce_operator.local.job import ListenError, LocalJob
from kreduce_operator.local.pool import Pool
from kreduce_operator.scheduler.time_limits import Situation

LOOK_SECONDS = 0.1
FAREWELL_SECONDS = 1.5  # a busy worker hears of the end with its next heartbeat
MAX_FAILED_STARTS = 5
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def serve(job: LocalJob, pool: Pool) -> Coordinator:
    has_signals = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS if has_signals}
    # One that is ignored, as under nohup, stays so.
    signals = [number for number, handler in handlers.items() if handler is not signal.SIG_IGN]
    try:
        return asyncio.run(_serve(job, pool, signals))
    finally:
        for number, handler in handlers.items():  # closing the loop has reset them
            signal.signal(number, handler)


async def _serve(job: LocalJob, pool: Pool, signals: Sequence[int]) -> Coordinator:
    coordinator, secret = Coordinator(job.settings), os.urandom(16).hex()
    signalled = 0

    async def authenticate(token: str) -> Caller | None:
        matches = hmac.compare_digest(token.encode(), secret.encode())
        return Caller(coordinator, None) if matches else None

    async def find_deleted(_: Coordinator, uids: list[str]) -> list[str]:
        return []  # other runs clean up after themselves

    def interrupt() -> None:
        nonlocal signalled
        signalled += 1
        _heed(signalled, coordinator)

    server = make_server(authenticate, find_deleted)
    pool.invite(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", secret)
    command = job.listen and _listen(server, job.listen, secret)
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, interrupt)
    await server.start()
    try:
        if command:
            job.say(f"to add a worker, run this where the same paths exist:\n{command}")
        await _drive(job, coordinator, pool)
        if coordinator.workers - pool.workers.keys():
            await asyncio.sleep(FAREWELL_SECONDS)
    finally:
        coordinator.close()
        await server.stop(grace=None)
        # gRPC prints a traceback for each call that is cancelled with the loop.
        if calls := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(calls, timeout=1)
    return coordinator


def _heed(interrupts: int, coordinator: Coordinator) -> None:
    if interrupts > 1:  # a second one waits neither for a commit nor for workers to clean up
        raise KeyboardInterrupt
    if interrupts:
        coordinator.abort(Reason.INTERRUPTED, "interrupted")


def _listen(server: grpc.aio.Server, address: str, secret: str) -> str:
    from kreduce_operator.coordinator.certificates import make_certificate

    key, certificate = make_certificate()
    host, _, port = address.rpartition(":")
    credentials = grpc.ssl_server_credentials([(key, certificate)])
    try:
        bound = server.add_secure_port(f"{host or '[::]'}:{int(port)}", credentials)
    except (RuntimeError, ValueError) as error:
        raise ListenError(f"cannot listen on {address}: give a free HOST:PORT") from error
    host = socket.gethostname() if host in ("", "0.0.0.0", "[::]") else host
    body = "".join(certificate.decode().splitlines()[1:-1])
    return f"kreduce worker {host}:{bound} --secret {secret} --certificate {body}"


def _resize(pool: Pool, coordinator: Coordinator) -> None:
    """The job's own workers stay to the end, since an idle process costs little."""
    staffing, scheduler = coordinator.staffing, coordinator.scheduler
    for name, shape in list(pool.shapes.items()):
        if shape != JOB_SHAPE and shape not in staffing.kept:
            pool.remove(name)
            coordinator.worker_ended(name, Reason.WORKER_LOST, "its step has no work")
    for shape, count in staffing.wanted.items():
        pool.grow(count, shape, scheduler.history.graph.settings_of(shape.step, scheduler.spec))


async def _drive(job: LocalJob, coordinator: Coordinator, pool: Pool) -> None:
    started = next_look = time.monotonic()
    failed_starts, deserted = 0, True
    while not coordinator.finished:
        now = time.monotonic()
        _heed(job.interrupts(), coordinator)
        if coordinator.must_save or (coordinator.changed.is_set() and now >= next_look):
            snapshot = coordinator.progress()
            coordinator.saved(snapshot)
            job.watch(snapshot.progress)
            next_look = now + 50 * (time.monotonic() - now)  # a big job is looked at less often
        verdict = coordinator.verdict
        if verdict and not verdict.succeeded and not coordinator.workers - pool.workers.keys():
            return  # the caller kills the workers, which may be busy, and then cleans up
        if verdict and not coordinator.workers:
            return

        for name in list(coordinator.silent):
            if name in pool.workers:
                pool.remove(name)
            coordinator.worker_ended(name, Reason.WORKER_LOST, "the worker went silent")
        for name, status in pool.ended().items():
            failed_starts = 0 if name in coordinator.workers else failed_starts + 1
            message = f"the worker ended with status {status}"
            coordinator.worker_ended(name, Reason.TASK_CRASHED, message)
            if failed_starts >= MAX_FAILED_STARTS:
                coordinator.abort(Reason.TASK_CRASHED, f"workers cannot start: {message}")
        if job.workers and not coordinator.verdict:
            _resize(pool, coordinator)
        for name in pool.workers:
            coordinator.worker_started(name)
        if attended := bool(pool.workers or coordinator.workers):
            deserted = False
        elif not (deserted or coordinator.verdict):
            deserted = True
            job.say("no worker is left: waiting for one to join")
        coordinator.check_time(Situation(now - started, is_held_up=not attended))

        if not coordinator.finished:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    await coordinator.urgent.wait()
