"""Storage in S3 and its like, and in Azure, through obstore: what changes a bucket."""

import errno
import io
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, cast

from obstore.exceptions import PreconditionError

from kreduce.storage.bucket_errors import (
    answer_of,
    is_not_implemented,
    misleads_obstore,
    unconfirmed,
)
from kreduce.storage.bucket_files import Upload
from kreduce.storage.bucket_reader import (
    KEYS_A_REQUEST,
    REQUEST_SECONDS,
    BucketReader,
    is_azure,
    split_path,
    version_of,
)
from kreduce.storage.interface import Entry, is_away
from kreduce.storage.threads import REQUEST_SIZE, map_concurrently

MAX_COPY = 5 << 30  # the most that S3 copies in one request
COPY_SECONDS = 3600  # the answer to a copy comes only when all bytes have arrived
_QUICK_COPY = 256 << 20  # bytes that arrive within REQUEST_SECONDS
_COPY_TRIES = 3


class Bucket(BucketReader):
    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        # Where obstore takes the upload's success for an error, it must not try the end again.
        upload = Upload(partial(self._request, path, retries=not misleads_obstore(path)))
        with io.BufferedWriter(upload, 64 << 10) as file:
            yield cast(BinaryIO, file)
            file.flush()
            try:
                upload.complete()
            except OSError as error:
                if answer_of(error).document != "CompleteMultipartUploadResult":
                    raise

    def write(self, path: str, data: bytes, *, parents: bool = False) -> None:
        with self._request(path) as (store, key):
            store.put(key, data, use_multipart=False)

    def make_folder(self, folder: str, *, parents: bool = False) -> None:
        pass

    def place(self, source: Entry, target: str) -> None:
        if source.size > MAX_COPY:
            with self.open(source.path) as old, self.create(target) as new:
                while data := old.read(REQUEST_SIZE):
                    new.write(data)
            return
        # S3 answers 200 before it copies, and tells the outcome in a body that obstore drops.
        before = self._headers(target)
        for _ in range(_COPY_TRIES):
            self._ask_for_copy(source, target)
            if (after := self._headers(target)) is None:
                continue
            copy = Entry(target, after.meta["size"], version_of(after.meta))
            is_new = before is None or before.meta != after.meta
            if is_new and source.size in (0, copy.size):  # 0: the caller may not know the size
                return
            if self._are_equal(self._require(source.path), copy):
                return
        raise unconfirmed("a copy", target)

    def _ask_for_copy(self, source: Entry, target: str) -> None:
        seconds = COPY_SECONDS if source.size > _QUICK_COPY else REQUEST_SECONDS
        try:
            with self._request(source.path, seconds=seconds) as (store, key):
                store.copy(key, split_path(target)[1])
        except OSError as error:
            if not is_away(error):
                self._require(source.path)  # some servers call a missing source a bad request
            raise
        if is_azure(target) and (size := source.size or self._require(source.path).size):
            self._await_size(target, size)

    def _are_equal(self, one: Entry, other: Entry) -> bool:
        """Compares the bytes unless the ETags are one digest. Equal objects may differ in those."""
        if one.size != other.size:
            return False
        if one.version == other.version and re.fullmatch("[0-9a-f]{32}", one.version):
            return True
        return all(
            self.read(one.path, start, REQUEST_SIZE) == self.read(other.path, start, REQUEST_SIZE)
            for start in range(0, one.size, REQUEST_SIZE)
        )

    def discard(self, entries: Sequence[Entry], fence: str) -> None:
        def discard_one(entry: Entry) -> None:
            if entry.is_folder:
                self._require(fence)
                self.remove_tree(entry.path)
                return
            # A delete cannot depend on another object, but it can on the ETag of its own. So the
            # file first becomes a copy of the fence, whose ETag no later job's file will have.
            if not self._copy_over(fence, entry) and self._head(entry.path) == entry:
                self.place(Entry(fence), entry.path)  # the server lacks a conditional copy
            if copy := self._head(entry.path):
                original = self._require(fence)
                if copy == entry and not self._are_equal(original, copy):
                    raise unconfirmed("a copy", entry.path)
                self._remove_version(copy)

        map_concurrently(fence, discard_one, entries)

    def sync(self, folder: str) -> None:
        pass

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError), self._request(path) as (store, key):
            store.delete(key)

    def remove_tree(self, folder: str) -> None:
        paths = [entry.path for entry in self._everything(folder)]
        for start in range(0, len(paths), KEYS_A_REQUEST):
            if not self._remove_in_bulk(batch := paths[start : start + KEYS_A_REQUEST]):
                map_concurrently(folder, self.remove, batch)

    def _remove_in_bulk(self, paths: list[str]) -> bool:
        """Returns whether all are gone. If not, a request for each works, or gives the cause."""
        try:
            with self._request(paths[0], retries=False, bulk=True) as (store, _):
                store.delete([split_path(path)[1] for path in paths])
        except OSError:  # such as Google's, which has no bulk delete
            return False
        return True

    def remove_if_empty(self, folder: str) -> None:
        pass

    def _await_size(self, path: str, size: int) -> None:
        """Azure may answer a copy before it has ended. Until then the file is empty."""
        deadline = time.monotonic() + COPY_SECONDS
        while self._require(path).size != size:
            if time.monotonic() > deadline:
                raise OSError(errno.ETIMEDOUT, "the copy does not end", path)
            time.sleep(1)

    def _copy_over(self, source: str, target: Entry) -> bool:
        """Only onto that very version, or a late request could bring a deleted file back."""
        if is_azure(source):  # there obstore cannot sign a header of ours, such as If-Match
            return False
        try:
            with self._request(target.path, target.version) as (store, key):
                store.copy(split_path(source)[1], key)
        except OSError as error:
            if is_away(error):
                raise
            return False
        return True

    def _remove_version(self, entry: Entry) -> None:
        try:
            with (
                suppress(FileNotFoundError),
                self._request(entry.path, entry.version) as (store, key),
                suppress(PreconditionError),
            ):
                store.delete(key)
        except OSError as error:
            if not is_not_implemented(error):
                raise
            self.remove(entry.path)
