"""What runs in the helper pod: `wait NAME` keeps the pod alive for as long as `serve NAME` runs.

Relative paths start in the working folder, where the claim is mounted.
"""

import fcntl
import os
import select
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from kreduce.transfer import job_files, messages
from kreduce.transfer.channel import CHUNK, SILENCE_SECONDS, Channel
from kreduce.transfer.claim_files import list_files, matches, remove
from kreduce.transfer.messages import Done, Message, TransferError
from kreduce.transfer.receiving import check_within, receive_lacking, receive_tree
from kreduce.transfer.sending import list_tree, send_tree


def wait(lock: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    deadline = time.monotonic() + SILENCE_SECONDS
    while not (lock.exists() and (server := lock.read_text())):
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
    # When this process ends the other is killed outright, and would leave its draft behind.
    signal.signal(signal.SIGTERM, lambda *_: os.kill(int(server), signal.SIGTERM))
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)


def serve(lock: Path) -> None:
    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sys.exit()

    def read(size: int) -> bytes:
        return os.read(0, size) if select.select([0], [], [], SILENCE_SECONDS)[0] else b""

    def write(data: bytes) -> None:
        while data:
            data = data[os.write(stream, data) :]

    stream = os.dup(1)
    os.dup2(2, 1)  # a job that is loaded here may print
    signal.signal(signal.SIGTERM, stop)
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(os.getpid(), file=file, flush=True)
        main = threading.get_ident()
        channel = Channel(read, write, lost=lambda: signal.pthread_kill(main, signal.SIGTERM))
        channel.send(messages.Hello(messages.VERSION))
        try:
            channel.send(answer(channel, channel.receive()))
        except Exception as error:
            channel.send(messages.Failed(messages.explain(error)))
        while True:  # to leave before the command does could cut off the answer
            channel.receive()


def answer(channel: Channel, request: Message) -> Done:
    match request:
        case messages.Put():
            check_within(destination := os.fsdecode(request.destination), ".")
            places = receive_tree(channel, channel.expect(messages.Listing), destination)
            return Done([os.fsencode(place) for place in places])
        case messages.Get():
            paths = [path for each in request.sources for path in matches(os.fsdecode(each))]
            send_tree(channel, list_tree(paths))
        case messages.List():
            for entry in list_files(os.fsdecode(request.path)):
                channel.send(entry)
        case messages.Remove():
            return Done([os.fsencode(path) for path in remove(request)])
        case messages.Store():
            receive_lacking(channel, request.sizes)
        case messages.GetOutput():
            folder, scratch = map(job_files.absolute, (request.folder, request.scratch))
            receipt = job_files.find_receipt(scratch, request.uid)
            entries = job_files.own_output(folder, receipt, request.name)
            send_tree(channel, job_files.output_tree(entries))
            if job_files.own_output(folder, receipt, request.name) != entries:
                raise TransferError(f"the output {folder} was replaced while it was read")
        case messages.FinishCommit():
            job_files.finish_commit(job_files.absolute(request.folder))
        case messages.GetLogs():
            scratch = job_files.absolute(request.scratch)
            for log in job_files.read_logs(scratch, request.uid, request.task, request.order):
                channel.send(log)
        case messages.InspectTask():
            from kreduce.transfer.inspection import task_lines

            lines = bytearray()
            for line in task_lines(request):
                lines += line
                while len(lines) >= CHUNK:
                    channel.send(messages.Data(bytes(lines[:CHUNK])))
                    del lines[:CHUNK]
            channel.send(messages.Data(bytes(lines)))
    return Done()


if __name__ == "__main__":
    action, name = sys.argv[1:]
    {"wait": wait, "serve": serve}[action](Path(tempfile.gettempdir(), name))
