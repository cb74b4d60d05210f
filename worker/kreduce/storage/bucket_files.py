"""An object in a bucket as a file: to read from anywhere, or to write from start to end."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import obstore

from kreduce.storage.interface import SMALL_FILE
from kreduce.storage.sized_file import SizedFile
from kreduce.storage.threads import MOST_AHEAD, REQUEST_SIZE, Fetch, Fetches

UPLOAD_PART = 8 << 20  # S3 takes 10,000 of them, so a file may have 78 GiB
_FIRST_REQUEST = 64 << 10
_GROWTH = 7


class Download(SizedFile):
    """The longer it has been read in order, the further it fetches ahead."""

    def __init__(self, size: int, likely_end: int, fetch: Fetch) -> None:
        super().__init__(size)
        self._likely_end = likely_end
        self._in_order_from = 0
        self._data = memoryview(b"")  # ends where the fetches start
        self._fetches = Fetches(fetch, 0, size)

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 < self._fetches.start - self._position <= len(self._data):
            self._data = memoryview(b"")  # also if the fetch fails
            self._data = self._fetch(len(buffer))
        piece = self._data[self._position - self._fetches.start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def close(self) -> None:
        self._fetches.start_at(self._size)
        self._data = memoryview(b"")
        super().close()

    def _fetch(self, wanted: int) -> memoryview:
        start, wanted = (0, SMALL_FILE) if self._size <= SMALL_FILE else (self._position, wanted)
        if start != self._fetches.start:
            self._fetches.start_at(start)
            self._in_order_from = start
        in_order = start - self._in_order_from
        beyond = start - self._likely_end  # as for the rest of a long last line
        guess = min(_GROWTH * in_order, abs(beyond))
        distance = min(max(_FIRST_REQUEST, guess, wanted), MOST_AHEAD)
        self._fetches.ask_ahead(distance, min(distance, REQUEST_SIZE))
        return self._fetches.take()


class Upload(io.RawIOBase):
    """One request for a small file, and a multipart upload for a large one."""

    def __init__(self, request: Callable[[], AbstractContextManager[Any]]) -> None:
        self._request = request
        self._size = 0
        with self._request() as (store, key):
            self._writer = obstore.open_writer(
                store, key, buffer_size=UPLOAD_PART, max_concurrency=2
            )

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        piece = bytes(memoryview(data)[:UPLOAD_PART])
        with self._request():
            self._writer.write(piece)
        self._size += len(piece)
        return len(piece)

    def complete(self) -> None:
        with self._request():
            self._writer.close()
