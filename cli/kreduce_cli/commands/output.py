"""Print a job's result, or save it to a folder on this machine.

kreduce output wordcount | sort -k2 -n | tail
kreduce output wordcount -o counts
kreduce output clean rejected       # one of a job's named outputs

Of a job that added to an output or wrote a Delta table, it gives the parts that this job wrote.
"""

import argparse
import os
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kreduce.output.folder import LIMITED, SUCCESS, is_result, list_results, names_in
from kreduce.storage.delta_log import LOG
from kreduce.transfer.channel import Channel
from kreduce.transfer.job_files import complete_output
from kreduce.transfer.messages import File, Listing
from kreduce.transfer.receiving import content, receive_tree
from kreduce.transfer.sending import DRAFT_PREFIX
from kreduce_cli.cluster_flags import add_cluster_flags, connect, job_name
from kreduce_cli.parts import print_parts
from kreduce_client.errors import UsageError, say
from kreduce_client.transfers import amount, copy_bar


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", type=job_name, help="the job")
    parser.add_argument("named", metavar="OUTPUT", nargs="?", help="default: all that it has")
    parser.add_argument("-o", "--output", metavar="DIR", help="save the files to this folder")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output there")
    parser.add_argument("--decompress", action="store_true", help="as it does on a terminal")
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    if args.output and args.decompress:
        raise UsageError("-o saves the files as they are: leave out --decompress, or print them")
    if args.output:
        _earlier_output(args.output, args.overwrite)

    from kreduce_client.cluster.jobs import read_job
    from kreduce_client.cluster.submitted import open_output

    with connect(args) as api:
        job = read_job(api, args.name)
        with open_output(api, job, args.named) as (channel, listing):
            if args.output:
                _save(channel, listing, args.output, args.overwrite)
                say(f"saved {amount(listing)} to {args.output}")
            else:
                print_parts(_parts(channel), args.decompress)
    return 0


def _parts(channel: Channel) -> Iterator[tuple[str, Iterator[bytes]]]:
    for file in (message for message in channel.until_done() if isinstance(message, File)):
        path, chunks = os.fsdecode(file.path), content(channel, file)
        if os.path.basename(path).startswith("part-"):
            yield path, chunks
        else:
            deque(chunks, 0)


def _save(channel: Channel, listing: Listing, folder: str, overwrite: bool) -> None:
    """Earlier output is untouched until all of the new one is here."""
    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder) as draft:
        with copy_bar(listing) as advance:
            receive_tree(channel, listing, draft, advance)
        earlier = _earlier_output(folder, overwrite)
        if earlier and Path(draft, LIMITED).exists() and not Path(folder, LIMITED).exists():
            raise UsageError("a trial (--limit) replaces only a trial: choose another folder")
        for name in list_results(draft):
            if os.path.lexists(path := os.path.abspath(f"{folder}/{name}")) and path not in earlier:
                raise UsageError(f"{path} belongs to another output: choose another folder")
        for path in earlier:
            os.unlink(path)
            with suppress(OSError):
                os.removedirs(os.path.dirname(path))  # the draft keeps `folder` itself there
        for name in complete_output(draft):  # each _SUCCESS after what it vouches for
            os.makedirs(os.path.dirname(target := os.path.join(folder, name)), exist_ok=True)
            os.rename(os.path.join(draft, name), target)


def _earlier_output(folder: str, overwrite: bool) -> list[str]:
    """The files that saving to this folder replaces, markers first. Other folders in it stay."""
    folder = os.path.abspath(folder)
    try:
        names = os.listdir(folder) if os.path.lexists(folder) else []
        named = names_in(Path(folder, SUCCESS).read_bytes()) if SUCCESS in names else []
        if any(Path(folder, name, LOG).exists() for name in ("", *named)):
            raise UsageError(f"{folder} holds a Delta table: choose another folder")
        tops = [name for name in names if name in named or "=" in name]
        paths = [f"{folder}/{name}" for name in names if is_result(name)]
        paths = [*filter(os.path.isfile, paths)]
        paths += [file.path for top in tops for file in list_results(f"{folder}/{top}").values()]
    except OSError as error:
        raise UsageError(f"cannot save to {folder}: {error.strerror}") from error
    if paths and not overwrite:
        raise UsageError(f"{folder} already holds an output: choose another, or add --overwrite")
    return sorted(paths, key=lambda path: not path.endswith(SUCCESS))
