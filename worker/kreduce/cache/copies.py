"""Files for the output go into the cache and out of it as copies, since users may change theirs."""

import posixpath
from collections.abc import Callable, Mapping

from zlib_ng.zlib_ng import crc32

from kreduce.cache.results import KeptFile, KeptResult
from kreduce.model.settings import is_remote
from kreduce.storage import Entry, entry_of, storage_at


def keep_copy(source: str, target: str, suffix: str, advance: Callable[[], None]) -> KeptFile:
    storage_at(target).make_folder(posixpath.dirname(target), parents=True)
    checksum = _copy(entry_of(source), target, advance)
    kept = entry_of(target)
    return KeptFile(suffix, kept.size, kept.version if is_remote(target) else checksum)


def restore(
    result: KeptResult, present: Mapping[str, Entry], staged: str, advance: Callable[[], None]
) -> bool:
    """Copies a result's files for the output to `staged`. Returns whether the result is whole."""
    copies = []
    for file in result.files:
        if not (kept := present.get(result.name + file.suffix)) or kept.size != file.size:
            return False
        if file.check is not None:
            copies.append((kept, file))
    for kept, file in copies:
        try:
            checksum = _copy(kept, staged + file.suffix, advance)
        except FileNotFoundError:
            return False
        if file.check != (kept.version if is_remote(kept.path) else checksum):
            return False
    return True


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
