import sys
from collections.abc import Callable
from importlib import import_module

from bench.peers import tpch
from bench.peers.startup import after_start

WITH_CLUSTER = "spark", "ray"


def find(peer: str, job: str) -> Callable[..., None]:
    family = peer.partition("_")[0]
    if job in tpch.TABLES:
        module, name = f"tpch.on_{family}", "run"
    elif job == "ask":
        module, name = "asking", peer
    elif family in (*WITH_CLUSTER, "dask", "datatrove"):
        module, name = f"on_{family}", peer
    else:
        module, name = "one_machine", peer
    function: Callable[..., None] = getattr(import_module(f"bench.peers.{module}"), name)
    return function


if __name__ == "__main__":
    peer, job, *folders = sys.argv[1:]
    if (family := peer.partition("_")[0]) in WITH_CLUSTER:
        with after_start(lambda: import_module(f"bench.peers.on_{family}").start()):
            find(peer, job)(job, *folders)
    else:
        find(peer, job)(job, *folders)
