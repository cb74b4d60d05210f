"""The CPUs and the memory that this machine, or this container, may use."""

import os

from kreduce.worker.cgroup import Cgroup

SUPERVISOR_MEMORY = 50 << 20
LEAST_PROCESS_MEMORY = 100 << 20
MOST_UNLIMITED_MEMORY = 2 << 30  # for each process, when nobody has set a limit

# pyarrow, PyTorch and most of NumPy go by the first.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "POLARS_MAX_THREADS", "RAYON_NUM_THREADS")


def cpus() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, Cgroup().cpus() or count or 1)


def limit_threads(count: int) -> None:
    """Keeps the libraries of job code from starting, in each process, a thread for every core."""
    for name in _THREAD_VARIABLES:
        os.environ.setdefault(name, str(count))
    share_through_slurm("SLURM_CPUS_ON_NODE", count)


def share_through_slurm(variable: str, share: int) -> None:
    """DuckDB has no variables but Slurm's. A user's value wins; Slurm's is for all processes."""
    if variable not in os.environ or "SLURM_JOB_ID" in os.environ:
        os.environ[variable] = str(share)


def keep_freed_memory(limit: int) -> None:
    """Has Arrow reuse freed memory for some seconds, as the kernel zeroes each new page."""
    if limit >= 1 << 30:
        os.environ.setdefault("MIMALLOC_PURGE_DELAY", "3000")


def _physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def memory_limit() -> int | None:
    limit = Cgroup().memory()
    return limit if limit and limit < _physical_memory() else None


def default_processes(limit: int | None) -> int:
    room = (limit - SUPERVISOR_MEMORY) // LEAST_PROCESS_MEMORY if limit else cpus()
    return max(1, min(cpus(), room))


def process_memory(limit: int | None, processes: int) -> int:
    if limit:
        return max(limit - SUPERVISOR_MEMORY, 0) // processes
    return min(MOST_UNLIMITED_MEMORY, _physical_memory() // 2 // max(processes, cpus()))
