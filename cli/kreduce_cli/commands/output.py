"""Print a job's result, or save it to a folder on this machine.

kreduce output wordcount | sort -k2 -n | tail
kreduce output wordcount -o counts
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from kreduce_cli.cluster_flags import add_cluster_flags, connect, job_name
from kreduce_cli.errors import CommandError, UsageError, say
from kreduce_cli.parts import print_part

if TYPE_CHECKING:
    from kreduce.transfer.channel import Channel
    from kreduce.transfer.messages import Listing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", type=job_name, help="the job")
    parser.add_argument("-o", "--output", metavar="DIR", help="save the files to this folder")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output there")
    add_cluster_flags(parser)


def execute(args: argparse.Namespace) -> int:
    if args.output:
        _earlier_output(args.output, args.overwrite)

    from kreduce.transfer.messages import GetOutput, Listing
    from kreduce_cli.cluster.helper import JobStorage
    from kreduce_cli.cluster.jobs import read_job
    from kreduce_cli.copy_progress import amount
    from kreduce_cli.job_status import read_progress

    with connect(args) as api:
        job = read_job(api, args.name)
        # What lies at its path before then is some other job's output.
        if (progress := read_progress(job)).phase == "Failed":
            raise CommandError(
                f"the job {args.name} failed, so it has no output: {progress.message}"
            )
        if progress.phase != "Succeeded":
            way_out = f"wait for it with `kreduce status {args.name} --wait`"
            raise CommandError(f"the job {args.name} is {progress.phase}, not done: {way_out}")
        storage = JobStorage(api, job)
        with storage.open() as channel:
            channel.send(GetOutput(storage.spec.output.path))
            listing = channel.expect(Listing)
            if args.output:
                _save(channel, listing, args.output, args.overwrite)
                say(f"saved {amount(listing)} to {args.output}")
            else:
                _print(channel)
    return 0


def _print(channel: "Channel") -> None:
    from kreduce.transfer.channel import checked
    from kreduce.transfer.messages import File
    from kreduce.transfer.receiving import content

    for message in channel.until_done():
        file = checked(message, File)
        chunks = content(channel, file)
        if file.path.endswith(b".parquet"):  # which is read from its end
            with tempfile.NamedTemporaryFile(suffix=".parquet") as copy:
                copy.writelines(chunks)
                copy.flush()
                print_part(Path(copy.name))
        else:
            for data in chunks:
                sys.stdout.buffer.write(data if file.path.startswith(b"part-") else b"")


def _save(channel: "Channel", listing: "Listing", folder: str, overwrite: bool) -> None:
    """Earlier output is untouched until all of the new one is here."""
    from kreduce.output.folder import SUCCESS
    from kreduce.transfer.receiving import receive_tree
    from kreduce.transfer.sending import DRAFT_PREFIX
    from kreduce_cli.copy_progress import copy_bar

    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder) as draft:
        with copy_bar(listing) as advance:
            receive_tree(channel, listing, draft, advance)
        for name in sorted(_earlier_output(folder, overwrite), key=lambda name: name != SUCCESS):
            os.unlink(os.path.join(folder, name))
        for name in sorted(os.listdir(draft), key=lambda name: name == SUCCESS):
            os.rename(os.path.join(draft, name), os.path.join(folder, name))


def _earlier_output(folder: str, overwrite: bool) -> list[str]:
    from kreduce.output.folder import is_result
    from kreduce.storage import Entry

    try:
        entries = list(os.scandir(folder)) if os.path.lexists(folder) else []
    except OSError as error:
        raise UsageError(f"cannot save to {folder}: {error.strerror}") from error
    names = [each.name for each in entries if is_result(Entry(each.name, is_folder=each.is_dir()))]
    if names and not overwrite:
        raise UsageError(f"{folder} already holds an output: choose another, or add --overwrite")
    return names
