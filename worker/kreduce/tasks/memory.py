"""How much memory a task's buffers may take."""

import mmap
import resource
from collections.abc import Iterable, Iterator
from typing import TypeVar

from kreduce.model.quantity import show_size
from kreduce.model.reasons import Reason, TaskError

# The rest is for job code, for batches of input and output, and for half-used huge pages.
_SHARE = 0.6
_LEAST_ROOM = 8 << 20  # a process may grow by some MiB for other reasons, such as a new thread
_Item = TypeVar("_Item")


def buffer_memory(limit: int) -> int:
    """The memory left for buffers under the process's limit."""
    return max(int((limit - resident_memory()) * _SHARE), limit // 16)


def resident_memory() -> int:
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(100).split()[1]) * mmap.PAGESIZE
    except FileNotFoundError:  # macOS, which tells only the peak, and in bytes
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def while_they_fit(memory: int, described: str, items: Iterable[_Item]) -> Iterator[_Item]:
    """Passes on the items of side data, which is held whole, and fails once memory is full."""
    room = max(memory, _LEAST_ROOM)
    most = resident_memory() + room
    for item in items:
        if resident_memory() > most:
            raise TaskError(
                Reason.LIMIT_EXCEEDED,
                f"{described} does not fit in the {show_size(room)} that a task has for it:"
                " make it a second source of the step, as in source=[big, other], and join them"
                " in the reducer; or raise the memory limit (--memory)",
            )
        yield item
