"""List files on a claim, written CLAIM:PATH, with their sizes and times.

kreduce ls                          # the top of kreduce-data
kreduce ls kreduce-data:books
kreduce ls 'kreduce-data:counts/part-*' --json
"""

import argparse
import os
from datetime import datetime

from kreduce.model.quantity import show_size
from kreduce.model.spec import DEFAULT_CLAIM
from kreduce.transfer.messages import List, Listed
from kreduce_cli.cluster_flags import add_cluster_flags, connect, on_claim
from kreduce_cli.printing import print_json
from kreduce_client.errors import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("place", metavar="CLAIM:PATH", nargs="?", default=f"{DEFAULT_CLAIM}:")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    claim, path = on_claim(args.place)

    from kreduce_client.cluster.helper import open_claim

    with connect(args) as api, open_claim(api, claim) as channel:
        channel.send(List(os.fsencode(path)))
        entries = list(channel.each(Listed))
    rows = []
    for entry in entries:
        name = entry.path.decode(errors="backslashreplace")
        time = datetime.fromtimestamp(int(entry.modified)).astimezone()
        if args.json:
            size = None if entry.is_folder else entry.size
            facts = {"folder": entry.is_folder, "bytes": size, "modified": time.isoformat()}
            rows.append({"path": name} | facts)
        else:
            shown = "" if entry.is_folder else f"{show_size(entry.size)}B"
            name = printable(name).replace("\n", "\\n") + "/" * entry.is_folder
            print(f"{shown:>9}  {time:%Y-%m-%d %H:%M}  {name}")
    if args.json:
        print_json(rows)
    return 0
