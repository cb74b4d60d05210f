"""Work on a job that was started with `kreduce run --listen`, until it ends.

That command prints this one. The worker must see the job's input, its output and the folder in
which it was started, under the same paths.
"""

import argparse
import os
import signal
import socket
import tempfile
import textwrap

from kreduce.model.quantity import parse_size
from kreduce_client.errors import UsageError

PATIENCE_SECONDS = 15


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address", metavar="HOST:PORT")
    parser.add_argument("--secret", help="or set KREDUCE_SECRET, which other users cannot see")
    parser.add_argument("--certificate", required=True, help="the coordinator's, in base64")
    parser.add_argument("--processes", type=int, metavar="N", default=1, help="tasks at a time")
    parser.add_argument("--memory", type=parse_size, metavar="SIZE", help="this worker's limit")


def to_pem(certificate: str) -> bytes:
    body = "\n".join(textwrap.wrap(certificate, 64))
    return f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n".encode()


def execute(args: argparse.Namespace) -> int:
    from kreduce.worker.connection import Connection
    from kreduce.worker.supervisor import work

    if not (secret := args.secret or os.environ.pop("KREDUCE_SECRET", None)):
        raise UsageError("give --secret, or set KREDUCE_SECRET")
    if args.processes < 1:
        raise UsageError("--processes must be at least 1")
    connection = Connection(args.address, lambda: secret, to_pem(args.certificate))
    name = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="kreduce-", ignore_cleanup_errors=True) as folder:
        return work(connection, name, folder, None, args.processes, args.memory, PATIENCE_SECONDS)
