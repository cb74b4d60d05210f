"""A module of its own, so that unpickling a map does not load pyarrow."""

from typing import Any


class MapItems(list[tuple[Any, Any]]):
    """The (key, value) tuples of a map that was read. The class makes it a map again in output."""

    __slots__ = ()
