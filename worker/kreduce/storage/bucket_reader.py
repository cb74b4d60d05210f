"""Lists and reads the objects in a bucket, and tells its folders from its files."""

import errno
import io
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple, cast

from obstore.exceptions import BaseError
from obstore.store import AzureStore, S3Store

from kreduce.storage import s3_client
from kreduce.storage.bucket_client import client_for
from kreduce.storage.bucket_errors import (
    as_os_error,
    is_odd_key,
    is_past_the_end,
)
from kreduce.storage.bucket_files import Download
from kreduce.storage.interface import ChangedError, Entry, is_visible
from kreduce.storage.threads import map_concurrently

REQUEST_SECONDS = 120
KEYS_A_REQUEST = 1000


class _Headers(NamedTuple):
    meta: Any  # the size, the ETag and the time
    attributes: Any

    @property
    def marks_folder(self) -> bool:
        """Whether this is a marker as blobfuse and Hadoop make in Azure, or as s3fs does."""
        said = {name.lower(): value.lower() for name, value in self.attributes.items()}
        is_typed_so = said.get("content-type", "").startswith("application/x-directory")
        return said.get("hdi_isfolder") == "true" or is_typed_so


class BucketReader:
    def __init__(self, before_request: Callable[[], None]) -> None:
        self._before_request = before_request

    def stat(self, path: str) -> Entry | None:
        """An empty object with keys below its name stands for their folder."""
        entry = self._object(path)
        if entry and (entry.size or entry.is_folder):
            return entry
        try:
            with self._request(path) as (store, key):
                holds_files = bool(next(store.list(key, chunk_size=1), None))
        except OSError as error:
            if entry and error.errno == errno.EACCES:  # one may read an object, and list nothing
                return entry
            if not (holds_files := is_odd_key(error) and "//" not in split_path(path)[1]):
                raise
        return Entry(path, is_folder=True) if holds_files else entry

    def is_file(self, path: str) -> bool:
        return self._head(path) is not None

    def names(self, folder: str) -> list[str]:
        return [entry.name for entry in self._children(folder, bool)]

    def entries(self, folder: str, wanted: Callable[[str], object]) -> list[Entry]:
        def look_again(entry: Entry) -> Entry | None:
            return entry if entry.size or entry.is_folder else self._object(entry.path)

        return list(
            filter(None, map_concurrently(folder, look_again, self._children(folder, wanted)))
        )

    def _children(self, folder: str, wanted: Callable[[str], object]) -> list[Entry]:
        """As listed: the marker of a folder with nothing in it still looks like an empty file."""
        try:
            with self._request(folder) as (store, key):
                listing = store.list_with_delimiter(key)
        except OSError as error:
            start = len(folder.rstrip("/")) + 1
            paths = (path[start:] for path, _ in self._list_otherwise(folder, error))
            names = sorted(filter(wanted, {path.partition("/")[0] for path in paths} - {""}))
            paths = (posixpath.join(folder, name) for name in names)
            return list(filter(None, map_concurrently(folder, self.stat, list(paths))))
        files = [_listed(folder, key, meta) for meta in listing["objects"] if meta["path"] != key]
        folders = {_join(folder, key, prefix) for prefix in listing["common_prefixes"]}
        found = [entry for entry in files if entry.size or entry.path not in folders]
        found += [Entry(path, is_folder=True) for path in sorted(folders)]
        return [entry for entry in found if wanted(entry.name)]

    def walk(self, folder: str, wanted: Callable[[str], object] = is_visible) -> Iterator[Entry]:
        """Empty files come last, since only the whole listing tells them from folders' markers."""
        start = len(folder.rstrip("/")) + 1
        folders: set[str] = set()
        empty: set[str] = set()
        for entry in self._everything(folder):
            above = entry.path
            while len(above := above.rpartition("/")[0]) > start and above not in folders:
                folders.add(above)
            if not all(map(wanted, entry.path[start:].split("/"))):
                continue
            if entry.size:
                yield entry
            else:
                empty.add(entry.path)
        # obstore lists a console's marker `a/` as `a`, which is then missing or another object.
        found = map_concurrently(folder, self._head, sorted(empty - folders))
        yield from (entry for entry in found if entry and not entry.size)

    def open(self, path: str, known: Entry | None = None, end: int | None = None) -> BinaryIO:
        entry = known or self._require(path)
        download = Download(entry.size, end or entry.size, partial(self._read_version, entry))
        return cast(BinaryIO, io.BufferedReader(download))

    def _read_version(self, entry: Entry, start: int, size: int) -> memoryview:
        """A range inside that very version."""
        options: Any = {"range": (start, start + size)}
        try:
            with self._request(entry.path) as (store, key):
                answer = store.get(key, options=options)
                # Not by If-Match, which some servers ignore.
                if version_of(answer.meta) == entry.version:
                    return memoryview(answer.bytes())
        except OSError as error:
            if not is_past_the_end(error):
                raise
        raise ChangedError(entry.path)

    def read_end(self, path: str, size: int) -> tuple[bytes, int]:
        if is_azure(path):  # which knows no range from the end
            whole = self._require(path).size
            return self.read(path, max(0, whole - size)), whole
        options: Any = {"range": {"suffix": size}}
        try:
            with self._request(path) as (store, key):
                answer = store.get(key, options=options)
                whole = answer.meta["size"]
                return bytes(answer.bytes()), whole
        except OSError as error:
            if not is_past_the_end(error):
                raise
        data = self.read(path)  # some servers refuse a suffix that is longer than the file
        return data[-size:], len(data)

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes:
        if size == 0:
            return b""
        try:
            with self._request(path) as (store, key):
                if size is not None:
                    return bytes(store.get_range(key, start=start, length=size))
                options: Any = {"range": {"offset": start}} if start else None
                return bytes(store.get(key, options=options).bytes())
        except OSError as error:
            if is_past_the_end(error) and (now := self._head(path)) and now.size <= start:
                return b""
            raise

    def _headers(self, path: str) -> "_Headers | None":
        if path.endswith("/") or not split_path(path)[1]:
            return None
        try:
            with self._request(path) as (store, key):
                answer = store.get(key, options={"head": True})
                return _Headers(answer.meta, answer.attributes)
        except FileNotFoundError:
            return None

    def _object(self, path: str) -> Entry | None:
        """The file of this key, or the folder if the object says that it marks one."""
        if not (found := self._headers(path)):
            return None
        if not found.meta["size"] and found.marks_folder:
            return Entry(path, is_folder=True)
        return Entry(path, found.meta["size"], version_of(found.meta))

    def _head(self, path: str) -> Entry | None:
        entry = self._object(path)
        return None if entry and entry.is_folder else entry

    def _require(self, path: str) -> Entry:
        if entry := self._head(path):
            return entry
        raise FileNotFoundError(errno.ENOENT, "No such object", path)

    def _everything(self, folder: str) -> Iterator[Entry]:
        last = ""
        try:
            with self._request(folder) as (store, key):
                for page in store.list(key, chunk_size=KEYS_A_REQUEST):
                    for meta in filter(lambda meta: meta["path"] != key, page):
                        yield (entry := _listed(folder, key, meta))
                        last = entry.path
        except OSError as error:
            rest = [each for each in self._list_otherwise(folder, error) if each[0] > last]
            yield from filter(None, map_concurrently(folder, self._with_version, rest))

    def _list_otherwise(self, folder: str, error: OSError) -> list[tuple[str, int]]:
        """The paths and sizes below a folder, if it was a key with `//` that failed its listing."""
        if not is_odd_key(error) or is_azure(folder):
            raise error
        bucket, prefix = split_path(folder)
        found = sorted(s3_client.list_odd_keys(bucket, prefix))
        return [(f"s3://{bucket}/{key}", size) for key, size in found]

    def _with_version(self, listed: tuple[str, int]) -> Entry | None:
        """An odd key stays in the listing, so that a job that wants its data fails by its name."""
        try:
            return self._head(listed[0])
        except OSError as error:
            if not is_odd_key(error):
                raise
        return Entry(*listed) if listed[1] else None

    @contextmanager
    def _request(
        self,
        path: str,
        if_match: str = "",
        seconds: int = REQUEST_SECONDS,
        *,
        retries: bool = True,
        bulk: bool = False,
    ) -> Iterator[tuple[S3Store | AzureStore, str]]:
        self._before_request()
        bucket, key = split_path(path)
        try:
            yield client_for(path.partition(":")[0], bucket, if_match, seconds, retries, bulk), key
        except (BaseError, ValueError, OSError) as error:
            raise as_os_error(error, path) from None
        except BaseException as error:
            # obstore's Rust panics at a malformed setting, and its exception has no public class.
            if type(error).__name__ != "PanicException":
                raise
            problem = "no request can be made: look for a stray character in AWS_* or AZURE_*"
            raise OSError(errno.EINVAL, problem, path) from None


def is_azure(path: str) -> bool:
    return path.startswith("az://")


def split_path(path: str) -> tuple[str, str]:
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key.rstrip("/")


def _join(folder: str, prefix: str, key: str) -> str:
    return f"{folder.rstrip('/')}/{key.removeprefix(prefix).strip('/')}"


def _listed(folder: str, prefix: str, meta: Any) -> Entry:
    return Entry(_join(folder, prefix, meta["path"]), meta["size"], version_of(meta))


def version_of(meta: Any) -> str:
    return str(meta["e_tag"] or meta["last_modified"].replace(microsecond=0)).strip('"')
