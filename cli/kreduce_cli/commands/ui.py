"""Open the operator's page of jobs, through a port-forward that lasts until Ctrl-C.

It shows the jobs of all namespaces, so it takes the right to port-forward to the operator's pod.
"""

import argparse
import socket
import sys
import webbrowser
from typing import TYPE_CHECKING

from kreduce_cli.cluster_flags import add_cluster_flags, connect
from kreduce_client.errors import KreduceError, UsageError, say
from kreduce_operator.k8s.names import LEADER_LABEL
from kreduce_operator.page import PORT

if TYPE_CHECKING:
    from kreduce_client.cluster.session import Session


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: a free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    try:
        server = socket.create_server(("127.0.0.1", args.port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on port {args.port}: {error}") from error
    with server, connect(args) as api:
        near, far = socket.socketpair()
        with near:  # a missing right is better said here than left for the browser to meet
            _forward(api, far)
        print(url := f"http://127.0.0.1:{server.getsockname()[1]}/", flush=True)
        say("forwarding until Ctrl-C")
        if sys.stdout.isatty() and not args.no_browser:
            webbrowser.open(url)
        said = ""
        try:
            while True:
                connection, _ = server.accept()
                try:
                    _forward(api, connection)
                    said = ""
                except KreduceError as error:
                    connection.close()
                    if str(error) != said:
                        say(said := str(error))
        except KeyboardInterrupt:
            return 0


def _forward(api: "Session", connection: socket.socket) -> None:
    """Looks the pod up each time, so the page outlives a restart of the operator."""
    from kreduce_client.cluster.session import ClusterError

    config, opened = api.chart, set()

    def sort(channel: int, data: bytes) -> bytes:
        if channel not in opened:  # each starts with the port's number
            opened.add(channel)
            data = data[2:]
        return data if channel == 0 else b""

    try:
        pods = api.path("pods", namespace=config.namespace)
        found = api.call("GET", pods, labelSelector="app.kubernetes.io/name=kreduce")["items"]
        names = [
            pod["metadata"]["name"]
            for pod in found
            if pod["spec"].get("serviceAccountName") == config.name
            and pod["status"].get("phase") == "Running"
            and "deletionTimestamp" not in pod["metadata"]
            and (LEADER_LABEL in pod["metadata"]["labels"] or not config.operator_selector)
        ]
        if not names:
            raise KreduceError(f"the operator {config.namespace}/{config.name} is not running")
        api.bridge(f"{pods}/{names[0]}/portforward", [("ports", str(PORT))], connection, sort)
    except ClusterError as error:
        if error.status != 403:
            raise
        raise KreduceError(
            "the page takes the rights to list pods, and to get and create pods/portforward, in"
            f" the namespace {config.namespace}; `kreduce status` needs neither"
        ) from error
