"""The flags by which a command chooses its cluster, and the arguments that name things there."""

import argparse
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kreduce_cli.cluster.api import Api

OBJECT_NAME = r"[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?"


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the cluster, as for kubectl")
    group.add_argument(
        "-n", "--namespace", metavar="NAME", type=object_name, help="default: the context's"
    )
    group.add_argument("--context", metavar="NAME", help="default: the current one")
    group.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, ~/.kube/config")


def connect(args: argparse.Namespace) -> "Api":
    from kreduce_cli.cluster.api import Api

    return Api(args)


def object_name(text: str) -> str:
    if not re.fullmatch(OBJECT_NAME, text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a Kubernetes name: use lower-case letters, digits, - and ."
        )
    return text


def job_name(text: str) -> str:
    """Also as `kubectl get -o name` prints it."""
    return object_name(re.sub(r"^(mrjobs?|mapreducejobs?)(\.kreduce\.dev)?/", "", text))


def task_name(text: str) -> str:
    if not re.fullmatch(r"([a-z]+(-[-@\w]+(\.[0-9]+)?)?(/[0-9]{1,9})?)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a stage, map-1, nor a task, map-1/3")
    return text
