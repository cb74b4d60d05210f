"""The end of a copy that writes. It takes no name on trust."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from kreduce.model.settings import is_remote
from kreduce.output.folder import SUCCESS
from kreduce.storage import storage_at
from kreduce.transfer.channel import Channel, checked
from kreduce.transfer.messages import (
    Checksum,
    Data,
    File,
    Folder,
    Lacking,
    Listing,
    Source,
    TransferError,
)
from kreduce.transfer.sending import DRAFT_PREFIX, numbered_parts


def content(channel: Channel, file: File) -> Iterator[bytes]:
    """A file's bytes. It ends without an error only if they are all there, and right."""
    size = crc = 0
    while isinstance(message := channel.receive(), Data):
        size, crc = size + len(message.content), zlib.crc32(message.content, crc)
        yield message.content
    if (size, crc) != (file.size, checked(message, Checksum).crc32):
        raise TransferError(f"{os.fsdecode(file.path) or 'the file'} was damaged on its way")


def receive_tree(
    channel: Channel,
    listing: Listing,
    destination: str,
    advance: Callable[[int], None] = lambda _: None,
) -> list[str]:
    """Returns where each source now lies."""
    places = [_place(source, destination, len(listing.sources) == 1) for source in listing.sources]
    files = [place for place, s in zip(places, listing.sources, strict=True) if not s.is_folder]
    if len(set(files)) < len(files):
        raise TransferError(f"two files would both be copied to {max(files, key=files.count)}")
    changed = set()
    markers: list[str] = []  # of the outputs that this copy replaces
    for message in channel.until_done():
        item = message if isinstance(message, Folder) else checked(message, File)
        path = _below(places[item.source], item.path)
        folder = path if isinstance(item, Folder) else os.path.dirname(path) or "."
        if path != destination:
            check_within(folder, destination)
        if os.path.isfile(folder) or (isinstance(item, File) and os.path.isdir(path)):
            raise TransferError(f"cannot copy to {path}: a file and a folder would share a name")
        storage_at(".").make_folder(os.path.abspath(folder), parents=True)
        if isinstance(item, Folder):
            if item.parts:
                _check_replaces_all_parts(folder, item.parts)
                markers.append(os.path.join(folder, SUCCESS))
        else:
            while markers:  # or a broken copy would leave old and new parts under one
                storage_at(".").remove(markers.pop())
            _write(path, content(channel, item), item.executable, advance)
            changed.add(folder)
    for folder in changed:
        storage_at(".").sync(folder)
    return places


def _check_replaces_all_parts(folder: str, parts: list[str]) -> None:
    if stale := sorted({*numbered_parts(os.listdir(folder))} - {*parts}):
        raise TransferError(
            f"{os.path.join(folder, stale[0])} is of an earlier output, and would stay among the"
            " new parts: remove that output first, or copy to another folder"
        )


def receive_lacking(channel: Channel, sizes: Mapping[str, int]) -> None:
    """Asks for those files that are not there. Each is named after its content."""
    found = {path: storage_at(path).stat(path) for path in sizes}
    lacking = [path for path, entry in found.items() if not entry or entry.size != sizes[path]]
    channel.send(Lacking(lacking))
    for path in lacking:
        chunks = content(channel, channel.expect(File))
        if is_remote(path):
            with storage_at(path).create(path) as file:
                file.writelines(chunks)
        else:
            storage_at(".").make_folder(os.path.abspath(os.path.dirname(path)), parents=True)
            _write(path, chunks, False, lambda _: None)


def check_within(path: str, folder: str) -> None:
    real, root = os.path.realpath(path), os.path.realpath(folder)
    if os.path.commonpath([real, root]) != root:
        raise TransferError(f"{path} leads outside the destination, to {real}")


def _place(source: Source, destination: str, alone: bool) -> str:
    """Whether a folder exists does not move a folder's copy, so that copying again is safe."""
    named_as_folder = os.path.basename(destination) in ("", ".", "..")
    if not source.is_folder:
        inside = named_as_folder or not alone or os.path.isdir(destination)
    elif alone:
        own_name = os.fsencode(os.path.basename(destination.rstrip("/")))
        inside = named_as_folder and source.name != own_name
    else:
        inside = True
    return _below(destination, source.name) if inside else destination


def _below(folder: str, path: bytes) -> str:
    if not path:
        return folder
    if b"\0" in path or {b"", b".", b".."} & set(path.split(b"/")):
        raise TransferError(f"the name {os.fsdecode(path)!r} leads outside the destination")
    return os.path.join(folder, os.fsdecode(path))


def _write(
    path: str, chunks: Iterable[bytes], executable: bool, advance: Callable[[int], None]
) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise TransferError(f"{path} is a pipe, socket or device: copy to a file")
    draft = os.path.join(os.path.dirname(path), DRAFT_PREFIX + os.urandom(6).hex())
    mode = 0o777 if executable else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            for data in chunks:
                file.write(data)
                advance(len(data))
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise TransferError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            os.unlink(draft)
