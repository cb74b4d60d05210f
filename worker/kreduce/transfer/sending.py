"""The end of a copy that has the files."""

import os
import re
import stat
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kreduce.output.folder import SUCCESS
from kreduce.storage import storage_at
from kreduce.transfer.channel import CHUNK, Channel
from kreduce.transfer.messages import Checksum, Data, File, Folder, Listing, Source, TransferError

DRAFT_PREFIX = ".kreduce-cp-"


class Tree(NamedTuple):
    listing: Listing
    items: list[tuple[str, Folder | File]]  # each behind the path to read it from


def tree_of(sources: list[Source], items: list[tuple[str, Folder | File]]) -> Tree:
    sizes = [item.size for _, item in items if isinstance(item, File)]
    # Folders first, since one may be refused. Markers last, so a broken copy does not look whole.
    items = sorted(items, key=lambda e: (isinstance(e[1], File), os.path.basename(e[0]) == SUCCESS))
    return Tree(Listing(sources, len(sizes), sum(sizes)), items)


def numbered_parts(names: list[str]) -> list[str]:
    """The parts of a job that numbers its parts anew in each run, as kreduce and Hadoop do."""
    return [name for name in names if re.fullmatch(r"part-([mr]-)?[0-9]{5,}(\.[.a-z0-9]+)?", name)]


def list_tree(paths: list[str]) -> Tree:
    """Follows links. What cannot be copied is refused here, before anything is."""
    sources = []
    items: list[tuple[str, Folder | File]] = []
    for number, path in enumerate(paths):
        name = os.path.basename(path)
        sources.append(
            Source(os.fsencode("" if name in (".", "..") else name), os.path.isdir(path))
        )
        items += _walk(path, number, b"", ())
    return tree_of(sources, items)


def _walk(
    path: str,
    source: int,
    within: bytes,
    above: tuple[tuple[int, int], ...],
    in_output: bool = False,
) -> Iterator[tuple[str, Folder | File]]:
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        yield path, File(source, within, status.st_size, bool(status.st_mode & 0o100))
    elif not stat.S_ISDIR(status.st_mode):
        raise TransferError(f"{path} is a pipe, socket or device: only files can be copied")
    elif (identity := (status.st_dev, status.st_ino)) not in above:  # else a link leads back up
        names = sorted(os.listdir(path))
        in_output |= SUCCESS in names
        yield path, Folder(source, within, numbered_parts(names) if in_output else [])
        for name in names:
            if not name.startswith(DRAFT_PREFIX) and name != "lost+found":
                inner = os.path.join(within, os.fsencode(name))
                yield from _walk(
                    os.path.join(path, name), source, inner, (*above, identity), in_output
                )


def send_tree(
    channel: Channel, tree: Tree, advance: Callable[[int], None] = lambda _: None
) -> None:
    channel.send(tree.listing)
    for path, item in tree.items:
        if isinstance(item, File):
            send_file(channel, path, item, advance)
        else:
            channel.send(item)


def send_file(channel: Channel, path: str, item: File, advance: Callable[[int], None]) -> None:
    channel.send(item)
    size = crc = 0
    with storage_at(path).open(path) as file:
        while size <= item.size and (data := file.read(CHUNK)):
            channel.send(Data(data))
            size, crc = size + len(data), zlib.crc32(data, crc)
            advance(len(data))
    if size != item.size:
        raise TransferError(f"{path} changed while it was copied: copy it again")
    channel.send(Checksum(crc))
