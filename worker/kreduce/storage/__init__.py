"""Files on disk or in a bucket, behind one interface. Paths are absolute, `s3://` or `az://`.

Every failure is an OSError, and a missing file is a FileNotFoundError.
"""

# mypy: implicit-reexport
# ruff: noqa: F401
from collections.abc import Callable

from kreduce.model.paths import is_url
from kreduce.model.settings import is_remote
from kreduce.storage.disk import Disk
from kreduce.storage.interface import ChangedError, Entry, Readable, Storage, is_away
from kreduce.storage.threads import map_concurrently

_DISK = Disk()


def storage_at(path: str, before_request: Callable[[], None] = lambda: None) -> Storage:
    """The storage that holds a path. A bucket calls `before_request` before each request."""
    if not is_remote(path):
        return _DISK
    from kreduce.storage.bucket import Bucket

    return Bucket(before_request)


def readable_at(path: str) -> Readable:
    """The same for an input's file, which may also be behind a URL."""
    if not is_url(path):
        return storage_at(path)
    from kreduce.storage.web import Web

    return Web()


def entry_of(path: str) -> Entry:
    """The entry of a file that must be there."""
    if entry := storage_at(path).stat(path):
        return entry
    raise FileNotFoundError(path)
