"""The flags by which a command chooses its cluster, and the arguments that name things there."""

import argparse
import re
import signal
from typing import TYPE_CHECKING

from kreduce.model.spec import DEFAULT_CLAIM
from kreduce_client.errors import UsageError

if TYPE_CHECKING:
    from kreduce_client.cluster.session import Session

OBJECT_NAME = r"[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?"


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the cluster, as for kubectl")
    group.add_argument(
        "-n", "--namespace", metavar="NAME", type=object_name, help="default: the context's"
    )
    group.add_argument("--context", metavar="NAME", help="default: the current one")
    group.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, ~/.kube/config")


def connect(args: argparse.Namespace) -> "Session":
    from kreduce_client.cluster.session import Session

    stop_on_signals()
    return Session(vars(args))


def stop_on_signals() -> None:
    """Has other signals stop the command as Ctrl-C does, so that a helper pod is removed."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:  # as it is not under nohup
            signal.signal(number, signal.default_int_handler)


def split_place(argument: str) -> tuple[str, str]:
    """Returns the claim, or "" for this machine, and the path."""
    if "://" in argument:
        raise UsageError(f"{argument} is not on a claim: jobs read and write s3:// paths directly")
    if not argument:
        raise UsageError("a path is empty")
    match = re.fullmatch(f"({OBJECT_NAME}):/*(.*)", argument, re.DOTALL)
    if match and ".." in match[2].split("/"):
        raise UsageError(f"a path on a claim starts at its top, and has no ..: {argument}")
    return (match[1], match[2] or ".") if match else ("", argument)


def on_claim(argument: str) -> tuple[str, str]:
    claim, path = split_place(argument)
    if not claim:
        raise UsageError(f"name the claim too, as in {DEFAULT_CLAIM}:{argument}")
    return claim, path


def object_name(text: str) -> str:
    if not re.fullmatch(OBJECT_NAME, text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a Kubernetes name: use lower-case letters, digits, - and ."
        )
    return text


def job_name(text: str) -> str:
    """Takes a job's name, also as `kubectl get -o name` prints it."""
    return object_name(re.sub(r"^(mrjobs?|mapreducejobs?)(\.kreduce\.dev)?/", "", text))


def task_name(text: str) -> str:
    if not re.fullmatch(r"([a-z]+(-[-@\w]+(\.[0-9]+)?)?(/[0-9]{1,9})?)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a stage, map-1, nor a task, map-1/3")
    return text
