"""The main loop of a task process: a task comes in, a report goes out."""

import faulthandler
import os
import queue
import signal
import sys
import threading
import traceback
from typing import IO, NoReturn

import msgspec

from kreduce.engine.runner import TaskRunner
from kreduce.protocol import coordinator_pb2 as pb
from kreduce.pulse import Pulse
from kreduce.ranges import group_ranges, ungroup_ranges
from kreduce.reasons import FilesLostError, Reason, TaskError
from kreduce.worker import frames
from kreduce.worker.setup import Setup


def main(requests: int, replies: int, page: int) -> NoReturn:
    faulthandler.enable()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    for descriptor in (requests, replies, page):
        os.set_inheritable(descriptor, False)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(requests, "rb"), inbox), daemon=True).start()

    setup = msgspec.json.decode(inbox.get(), type=Setup)
    if setup.packages:
        sys.path.insert(0, setup.packages)
        for name, folder in (("PATH", f"{setup.packages}/bin"), ("PYTHONPATH", setup.packages)):
            os.environ[name] = os.pathsep.join(filter(None, (folder, os.environ.get(name))))
    sys.path.append(os.getcwd())  # last, so that a user's queue.py hides no module of ours
    runner = TaskRunner(setup.settings, Pulse(page), setup.memory, setup.workspace)
    outbox = os.fdopen(replies, "wb")
    while True:
        report = _run(runner, pb.Task.FromString(inbox.get()))
        sys.stdout.flush()
        sys.stderr.flush()
        frames.send(outbox, report.SerializeToString())


def _listen(requests: IO[bytes], inbox: "queue.SimpleQueue[bytes]") -> None:
    while (message := frames.receive(requests)) is not None:
        inbox.put(message)
    os.killpg(0, signal.SIGKILL)  # the supervisor is gone, perhaps in the middle of a task


def _run(runner: TaskRunner, task: pb.Task) -> pb.Report:
    try:
        return pb.Report(id=task.id, result=runner.run(task))
    except TaskError as error:
        return pb.Report(id=task.id, failure=_failure(error, task))
    except Exception as error:
        message = f"a fault in kreduce itself: {error!r}"
        fault = TaskError(Reason.TASK_CRASHED, message, traceback=traceback.format_exc())
        return pb.Report(id=task.id, failure=_failure(fault, task))


def _failure(error: TaskError, task: pb.Task) -> pb.Failure:
    failure = pb.Failure(
        reason=error.reason,
        message=_sendable(error.message[:4000]),
        place=_sendable(error.place[:4000]),
        traceback=_sendable(error.traceback[-64_000:]),
    )
    if isinstance(error, FilesLostError):
        for winners in (task.plan, task.source, task.sample, task.first_map):
            if winners.stage == error.stage:
                attempts = ungroup_ranges(winners.tasks)
                lost = group_ranges({index: attempts[index] for index in error.indexes})
                failure.lost.CopyFrom(pb.Winners(stage=error.stage, tasks=lost))
    return failure


def _sendable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()  # protobuf refuses lone surrogates


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
