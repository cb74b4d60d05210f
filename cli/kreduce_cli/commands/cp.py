"""Copy files and folders to or from a claim, written CLAIM:PATH. A missing claim is made.

kreduce cp books kreduce-data:books          # the folder becomes books, however often you copy
kreduce cp a.csv b.csv kreduce-data:tables/  # into a folder
kreduce cp 'kreduce-data:counts/part-*' .
"""

import argparse
import glob
import os

from kreduce.transfer.messages import Done, Get, Listing, Put, TransferError, explain
from kreduce.transfer.receiving import receive_tree
from kreduce.transfer.sending import list_tree, send_tree
from kreduce_cli.cluster_flags import add_cluster_flags, connect, split_place
from kreduce_cli.job_flags import size
from kreduce_cli.printing import print_json
from kreduce_client.errors import UsageError, say
from kreduce_client.transfers import amount, copy_bar


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", metavar="SRC", nargs="+", help="files or folders")
    parser.add_argument("destination", metavar="DST", help="with a / at its end, a folder for them")
    parser.add_argument("--size", type=size, help="of the claim, if it is made (default: 10Gi)")
    parser.add_argument("--json", action="store_true", help="print what was copied, as JSON")
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    claims, sources = zip(*map(split_place, args.sources), strict=True)
    claim, destination = split_place(args.destination)
    if len(set(claims)) > 1 or bool(claim) == bool(claims[0]):
        raise UsageError(
            "either DST or every SRC must be on one claim, as in kreduce-data:books"
            " (write a local name that has a colon as ./NAME)"
        )
    if claim:
        listing, places = _upload(args, list(sources), claim, destination)
    else:
        listing, places = _download(args, claims[0], list(sources), destination)

    if args.json:
        print_json({"files": listing.files, "bytes": listing.size, "to": places})
    else:
        say(f"copied {amount(listing)} to {places[0] if len(places) == 1 else args.destination}")
    return 0


def _upload(
    args: argparse.Namespace, sources: list[str], claim: str, destination: str
) -> tuple[Listing, list[str]]:

    # The same quotes as for `submit` must work here.
    matches = ([] if os.path.lexists(each) else sorted(glob.glob(each)) for each in sources)
    paths = [path for each, found in zip(sources, matches, strict=True) for path in found or [each]]
    if paths != sources:
        destination = os.path.join(destination, "")
    try:
        tree = list_tree(paths)
    except (OSError, TransferError) as error:
        raise UsageError(f"cannot copy: {explain(error)}") from error

    from kreduce_client.cluster.helper import open_claim

    with connect(args) as api, open_claim(api, claim, args.size, make=True) as channel:
        channel.send(Put(os.fsencode(destination)))
        with copy_bar(tree.listing) as advance:
            send_tree(channel, tree, advance)
            channel.send(Done())
            places = channel.expect(Done).places
    return tree.listing, [f"{claim}:{os.fsdecode(place).removeprefix('./')}" for place in places]


def _download(
    args: argparse.Namespace, claim: str, sources: list[str], destination: str
) -> tuple[Listing, list[str]]:
    from kreduce_client.cluster.helper import open_claim

    with connect(args) as api, open_claim(api, claim) as channel:
        channel.send(Get([os.fsencode(source) for source in sources]))
        listing = channel.expect(Listing)
        literal = os.fsencode(os.path.basename(sources[0])) == listing.sources[0].name
        if glob.has_magic(sources[0]) and not literal:  # one match goes where many would
            destination = os.path.join(destination, "")
        with copy_bar(listing) as advance:
            return listing, receive_tree(channel, listing, destination, advance)
