"""Requests to remote storage mostly wait, so several are made at once."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from kreduce.settings import is_remote

REQUESTS_AT_ONCE = 32

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def side_by_side(
    place: str, work: Callable[[_Item], _Result], items: Sequence[_Item]
) -> list[_Result]:
    """Does the work for each item: in threads if `place` is remote. None runs on after an error."""
    if len(items) < 2 or not is_remote(place):
        return list(map(work, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(work, items))
