"""Remove files from a claim. What an unfinished job reads or writes is refused.

kreduce rm kreduce-data:notes.txt
kreduce rm -r kreduce-data:counts 'kreduce-data:logs/2024-*'
"""

import argparse
import os

from kreduce.transfer.messages import Done, Remove
from kreduce_cli.cluster_flags import add_cluster_flags, connect, on_claim
from kreduce_client.errors import UsageError, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("places", metavar="CLAIM:PATH", nargs="+", help="files, folders or globs")
    parser.add_argument("-r", "--recursive", action="store_true", help="folders too")
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    claims, paths = zip(*map(on_claim, args.places), strict=True)
    if len(set(claims)) > 1:
        raise UsageError("the paths are on several claims: call rm for each")

    from kreduce_client.cluster.helper import open_claim
    from kreduce_client.cluster.jobs import paths_in_use

    with connect(args) as api, open_claim(api, claims[0]) as channel:
        used = paths_in_use(api, claims[0])  # only now, since the pod took a while to start
        channel.send(Remove([os.fsencode(path) for path in paths], args.recursive, used))
        removed = channel.expect(Done).places
    say(f"removed {os.fsdecode(removed[0]) if len(removed) == 1 else f'{len(removed)} paths'}")
    return 0
