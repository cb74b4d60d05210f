"""Files for the output go into the cache and out of it as copies, since users may change theirs."""

import posixpath
from collections.abc import Callable

from zlib_ng.zlib_ng import crc32

from kreduce.cache.results import KeptFile
from kreduce.model.settings import is_remote
from kreduce.storage import Entry, storage_at


def keep_copy(source: str, target: str, suffix: str, advance: Callable[[], None]) -> KeptFile:
    storage_at(target).make_folder(posixpath.dirname(target), parents=True)
    checksum = _copy(entry_at(source), target, advance)
    kept = entry_at(target)
    return KeptFile(suffix, kept.size, kept.version if is_remote(target) else checksum)


def restore_copy(kept: Entry, file: KeptFile, target: str, advance: Callable[[], None]) -> bool:
    """Returns whether the cache's copy was whole."""
    checksum = _copy(kept, target, advance)
    return file.check == (kept.version if is_remote(kept.path) else checksum)


def _copy(source: Entry, target: str, advance: Callable[[], None]) -> str:
    """Returns the checksum. Inside one bucket there is none, since the server does the copying."""
    advance()
    if is_remote(target) and source.path.split("/")[:3] == target.split("/")[:3]:
        storage_at(target).place(source, target)
        return ""
    checksum = 0
    with storage_at(source.path).open(source.path) as old, storage_at(target).create(target) as new:
        while data := old.read(1 << 20):
            checksum = crc32(data, checksum)
            new.write(data)
            advance()
    return f"{checksum:08x}"


def entry_at(path: str) -> Entry:
    if entry := storage_at(path).stat(path):
        return entry
    raise FileNotFoundError(path)
