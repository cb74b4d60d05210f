"""How much memory a task's buffers may take."""

import mmap
import resource

# The rest is for job code, for batches of input and output, and for half-used huge pages.
_SHARE = 0.6


def buffer_memory(limit: int) -> int:
    """Of a limit on the whole process, given what it holds now."""
    return max(int((limit - resident_memory()) * _SHARE), limit // 16)


def resident_memory() -> int:
    try:
        with open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read(100).split()[1]) * mmap.PAGESIZE
    except FileNotFoundError:  # macOS, which tells only the peak, and in bytes
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
