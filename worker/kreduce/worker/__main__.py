"""Starts a worker in a pod, or for `kreduce run`."""

import argparse
import os
import signal
import sys
import tempfile
import threading
from pathlib import Path

from kreduce.worker.process import TaskProcess


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m kreduce.worker", description=__doc__)
    parser.add_argument(
        "address",
        help="HOST:PORT, or - to read `ADDRESS TOKEN` from standard input and exit when it closes",
    )
    parser.add_argument("--name", required=True)
    parser.add_argument("--token-file", type=Path, help="read for each call, since it is renewed")
    parser.add_argument("--processes", type=int, help="if the job does not say")
    parser.add_argument("--memory", type=int, help="in bytes; default: the cgroup's limit")
    parser.add_argument("--folder", help="for its own files; default: the temporary folder")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    first = TaskProcess()  # it loads the engine while this process loads gRPC
    from kreduce.worker.connection import Connection
    from kreduce.worker.supervisor import work

    if args.address == "-":
        if not (line := sys.stdin.readline()):
            return 0
        address, token = line.split()
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        connection = Connection(address, lambda: token, certificate=None)
    else:
        certificate = os.environ["KREDUCE_CERTIFICATE"].encode()
        connection = Connection(args.address, args.token_file.read_text, certificate)
    with tempfile.TemporaryDirectory("", "kreduce-", args.folder, True) as folder:
        return work(connection, args.name, folder, first, args.processes, args.memory)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    status = main()
    sys.stderr.flush()
    os._exit(status)  # threads still wait in gRPC, and a tidy exit would only take time
