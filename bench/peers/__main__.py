import sys
from importlib import import_module

FAMILIES = {"spark": "on_spark", "dask": "on_dask", "ray": "on_ray"}

if __name__ == "__main__":
    peer, *arguments = sys.argv[1:]
    family = FAMILIES.get(peer.partition("_")[0], "one_machine")
    getattr(import_module(f"bench.peers.{family}"), peer)(*arguments)
