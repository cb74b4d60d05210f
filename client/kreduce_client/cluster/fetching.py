"""Takes an output's parts from a helper, by way of a temporary folder."""

import os
import tempfile
from collections.abc import Iterator

from kreduce.storage import entry_of
from kreduce.transfer.channel import Channel, checked
from kreduce.transfer.job_files import complete_output
from kreduce.transfer.messages import File, Folder, Listing, TransferError
from kreduce.transfer.receiving import content
from kreduce_client.output_table import Part, parts_among
from kreduce_client.transfers import copy_bar


def receive_parts(channel: Channel, listing: Listing) -> Iterator[Part]:
    """Each part lies here until the next is asked for.

    An output with folders, which are announced first, is fetched whole: the types of their
    columns stand in its last file.
    """
    has_folders = False
    with tempfile.TemporaryDirectory(prefix="kreduce-") as folder, copy_bar(listing) as advance:
        for message in channel.until_done():
            if isinstance(message, Folder):
                has_folders = True
                continue
            name = os.fsdecode((item := checked(message, File)).path)
            if {"", ".", ".."} & {*name.split("/")}:
                raise TransferError(f"the name {name!r} leads outside the output")
            os.makedirs(os.path.dirname(path := f"{folder}/{name}"), exist_ok=True)
            with open(path, "xb") as file:
                for data in content(channel, item):
                    advance(file.write(data))
            if name.startswith("part-") and not has_folders:
                yield Part(name, entry_of(path))
                os.remove(path)
        if has_folders:
            yield from parts_among(complete_output(folder))
