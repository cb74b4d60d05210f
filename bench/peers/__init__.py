"""The jobs, written for each peer: python -m bench.peers PEER JOB INPUT OUTPUT.

These run in the peers' environment. Each uses every core that it is given, and writes tab-separated
text.
"""

import os
from importlib import import_module
from types import ModuleType

CORES = len(os.sched_getaffinity(0))
PARTITIONS = 2 * CORES
# For those that read the input as a table: its separator, and its columns with their types.
TABLES = {
    "median": (",", {"user": "string", "n": "int"}),
    "sort": ("\t", {"key": "string", "value": "string"}),
    "clicks": (",", {"page": "string", "country": "string", "ms": "int", "size": "int"}),
}


def job_module(job: str) -> ModuleType:
    return import_module(f"bench.jobs.{job}")


def show(pair: tuple[object, object]) -> str:
    return f"{pair[0]}\t{pair[1]}"


def user_number(line: str) -> tuple[str, int]:
    user, number = line.split(",")
    return user, int(number)
