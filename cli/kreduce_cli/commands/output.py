"""Print a job's result, or save it to a folder on this machine.

kreduce output wordcount | sort -k2 -n | tail
kreduce output wordcount -o counts
kreduce output clean rejected       # one of a job's named outputs
"""

import argparse
import os
import posixpath
import sys
import tempfile
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kreduce_cli.cluster_flags import add_cluster_flags, connect, job_name
from kreduce_cli.errors import CommandError, UsageError, say
from kreduce_cli.parts import Headings, print_part

if TYPE_CHECKING:
    from kreduce.transfer.channel import Channel
    from kreduce.transfer.messages import Listing


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", type=job_name, help="the job")
    parser.add_argument("named", metavar="OUTPUT", nargs="?", help="default: all that it has")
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
        names = [name for step in progress.steps for name in step.outputs if name]
        if args.named and args.named not in names:
            has = f"its outputs are {', '.join(names)}" if names else "its one output has no name"
            raise UsageError(f"the job {args.name} has no output {args.named}: {has}")
        storage = JobStorage(api, job)
        with storage.open() as channel:
            channel.send(GetOutput(posixpath.join(storage.spec.output.path, args.named or "")))
            listing = channel.expect(Listing)
            if args.output:
                _save(channel, listing, args.output, args.overwrite)
                say(f"saved {amount(listing)} to {args.output}")
            else:
                _print(channel)
    return 0


def _print(channel: "Channel") -> None:
    from kreduce.transfer.messages import File
    from kreduce.transfer.receiving import content

    headings = Headings()
    for file in (message for message in channel.until_done() if isinstance(message, File)):
        chunks, path = content(channel, file), os.fsdecode(file.path)
        if not os.path.basename(path).startswith("part-"):
            deque(chunks, 0)
            continue
        headings.before(path)
        if path.endswith(".parquet"):  # which is read from its end
            with tempfile.NamedTemporaryFile(suffix=".parquet") as copy:
                copy.writelines(chunks)
                copy.flush()
                print_part(Path(copy.name))
        else:
            sys.stdout.buffer.writelines(chunks)


def _save(channel: "Channel", listing: "Listing", folder: str, overwrite: bool) -> None:
    """Earlier output is untouched until all of the new one is here."""
    from kreduce.output.folder import SUCCESS, list_results
    from kreduce.transfer.receiving import receive_tree
    from kreduce.transfer.sending import DRAFT_PREFIX
    from kreduce_cli.copy_progress import copy_bar

    os.makedirs(folder, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder) as draft:
        with copy_bar(listing) as advance:
            receive_tree(channel, listing, draft, advance)
        earlier = _earlier_output(folder, overwrite)
        for name in list_results(draft):
            if os.path.lexists(path := os.path.abspath(f"{folder}/{name}")) and path not in earlier:
                raise UsageError(f"{path} belongs to another output: choose another folder")
        for path in earlier:
            os.unlink(path)
            with suppress(OSError):
                os.removedirs(os.path.dirname(path))  # the draft keeps `folder` itself there
        for name in sorted(
            list_results(draft), key=lambda name: (name == SUCCESS, SUCCESS in name)
        ):
            os.makedirs(os.path.dirname(target := os.path.join(folder, name)), exist_ok=True)
            os.rename(os.path.join(draft, name), target)


def _earlier_output(folder: str, overwrite: bool) -> list[str]:
    """The files that saving to this folder replaces, markers first. Other folders in it stay."""
    from kreduce.output.folder import SUCCESS, is_result, list_results

    folder = os.path.abspath(folder)
    try:
        names = os.listdir(folder) if os.path.lexists(folder) else []
        named = Path(folder, SUCCESS).read_text().splitlines() if SUCCESS in names else []
        tops = [name for name in names if name in named or "=" in name]
        paths = [f"{folder}/{name}" for name in names if is_result(name)]
        paths = [*filter(os.path.isfile, paths)]
        paths += [file.path for top in tops for file in list_results(f"{folder}/{top}").values()]
    except OSError as error:
        raise UsageError(f"cannot save to {folder}: {error.strerror}") from error
    if paths and not overwrite:
        raise UsageError(f"{folder} already holds an output: choose another, or add --overwrite")
    return sorted(paths, key=lambda path: not path.endswith(SUCCESS))
