"""Requests to remote storage mostly wait, so several are made at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from kreduce.model.settings import is_remote

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

REQUESTS_AT_ONCE = 64
_FETCHES_AT_ONCE = 32  # for all files that the process has open
REQUEST_SIZE = 8 << 20  # of a range of a large file
MOST_AHEAD = 8 * REQUEST_SIZE

Fetch = Callable[[int, int], memoryview]  # gets the start and the size of a range

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Fetches:
    """The ranges of a remote file that are on their way. They are taken in order."""

    def __init__(self, fetch: Fetch, start: int, end: int) -> None:
        self.start = self._asked_to = start  # of the next to be taken
        self._fetch = fetch
        self._end = end
        self._begun: deque[Future[memoryview]] = deque()

    def ask_ahead(self, distance: int, request_size: int) -> None:
        while self._asked_to < min(self.start + distance, self._end):
            size = min(request_size, self._end - self._asked_to)
            self._begun.append(_fetchers().submit(self._fetch, self._asked_to, size))
            self._asked_to += size

    def take(self) -> memoryview:
        try:
            data = self._begun.popleft().result()
        except BaseException:
            self.start_at(self.start)  # or a second try would get the range after it
            raise
        self.start += len(data)
        return data

    def start_at(self, start: int) -> None:
        while self._begun:
            self._begun.pop().cancel()
        self.start = self._asked_to = start


@cache
def _fetchers() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_FETCHES_AT_ONCE)


def ahead(
    work: Callable[[_Item], _Result], items: Iterable[_Item], count: int
) -> Iterator[tuple[_Item, "Future[_Result]"]]:
    """Each item with its work, which threads have begun for `count` more."""
    from concurrent.futures import ThreadPoolExecutor

    begun: deque[tuple[_Item, Future[_Result]]] = deque()
    with ThreadPoolExecutor(count) as threads:
        for item in items:
            begun.append((item, threads.submit(work, item)))
            if len(begun) > count:
                yield begun.popleft()
        while begun:
            yield begun.popleft()


def map_concurrently(
    place: str, work: Callable[[_Item], _Result], items: Sequence[_Item]
) -> list[_Result]:
    """Does the work for each item: in threads if `place` is remote. None runs on after an error."""
    if len(items) < 2 or not is_remote(place):
        return list(map(work, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(work, items))
