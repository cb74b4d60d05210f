"""Starts a worker in a pod, or for `kreduce run`."""

import argparse
import gc
import os
import shutil
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, NoReturn

from kreduce.worker.process import TaskProcess


def main() -> NoReturn:
    parser = argparse.ArgumentParser(prog="python -m kreduce.worker", description=__doc__)
    parser.add_argument("address", help="HOST:PORT, or - to read `ADDRESS TOKEN` from the parent")
    parser.add_argument("--name", required=True)
    parser.add_argument("--token-file", type=Path, help="read for each call, since it is renewed")
    parser.add_argument("--processes", type=int, help="if the job does not say")
    parser.add_argument("--memory", type=int, help="in bytes; default: the cgroup's limit")
    parser.add_argument("--cpus", type=int, help="default: all that it may use")
    parser.add_argument("--folder", help="the parent's temporary folder, which goes if it dies")
    parser.add_argument("--cache", action="store_true", help="a hint that the job has a cache")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda number, _: _leave(128 + number))

    first = TaskProcess(args.cache)  # it loads the engine while this process loads gRPC
    gc.disable()  # imports make no garbage
    import msgspec

    from kreduce.model.shapes import SHAPE_VARIABLE, WorkerShape
    from kreduce.worker.connection import Connection
    from kreduce.worker.supervisor import work

    gc.freeze()
    gc.enable()
    if args.address == "-":
        if not (line := sys.stdin.readline()):
            _leave(0)
        address, token = line.split()
        threading.Thread(target=_leave_with_parent, args=(args.folder,), daemon=True).start()
        connection = Connection(address, lambda: token, certificate=None)
    else:
        certificate = os.environ["KREDUCE_CERTIFICATE"].encode()
        connection = Connection(args.address, args.token_file.read_text, certificate)
    folder = tempfile.mkdtemp(prefix="kreduce-", dir=args.folder)  # goes with the pod, or parent
    shape = msgspec.json.decode(os.environ.get(SHAPE_VARIABLE, "{}"), type=WorkerShape)
    given = args.processes, args.memory
    options: dict[str, Any] = {"cpus": args.cpus, "shape": shape, "shared_folder": args.folder}
    _leave(work(connection, args.name, folder, first, *given, **options))


def _leave_with_parent(folder: str) -> NoReturn:
    os.read(sys.stdin.fileno(), 1)
    TaskProcess.kill_all()
    shutil.rmtree(folder, ignore_errors=True)
    _leave(1)


def _leave(status: int) -> NoReturn:
    """Raises nothing, as a signal may arrive where an exception would be swallowed."""
    TaskProcess.kill_all()
    os._exit(status)


if __name__ == "__main__":
    main()
