"""The shares of a task process's memory that tables get. The plan sizes partitions by them.

They are fixed shares of the limit, since Arrow's allocator holds on to memory that is free.
"""

from typing import NamedTuple


class TableMemory(NamedTuple):
    limit: int

    @property
    def batch(self) -> int:
        """The rows that are read, mapped or written at once."""
        return min(self.limit // 64, 16 << 20)

    @property
    def call(self) -> int:
        """All tables of a reducer's call. The rest is room for a join's result and copies."""
        return min(self.limit // 8, 256 << 20)

    @property
    def one_key(self) -> int:
        """All tables of a reducer's call for a key that has the call to itself."""
        return self.limit // 3

    @property
    def sort(self) -> int:
        """A reducer's result that is sorted in memory, which takes a copy of it."""
        return self.limit // 6

    @property
    def crowded(self) -> int:
        """A process of this size has no room for one more copy of a call's tables and result."""
        return self.limit - 2 * self.call

    @property
    def partition(self) -> int:
        """What the plan aims at, so that an uneven one still takes a single call."""
        return max(min(self.call * 3 // 4, 128 << 20), 16 << 20)

    def buffers(self, reduces: bool) -> int:
        """The rows that wait to be combined, or written by partition."""
        return min(self.limit // (8 if reduces else 4), 1 << 30)
