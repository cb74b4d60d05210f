"""A mapper that sleeps, and notes when each call began. With `behind`, it reads one reducer."""

import os
import time
from collections.abc import Iterator

import kreduce
from kreduce import Output, Step

SECONDS, NOTES = float(kreduce.params["seconds"]), kreduce.params["notes"]


def same(path: str, line: str) -> Iterator[tuple[str, str]]:
    yield line, line


def first(line: str, lines: Iterator[str]) -> Iterator[tuple[str, str]]:
    yield line, next(lines)


def wait(key: str, line: str) -> Iterator[tuple[str, None]]:
    note = f"{time.time()} {os.uname().nodename}-{os.getpid()}\n"
    with open(NOTES, "a") as notes:
        notes.write(note)
    time.sleep(SECONDS)
    yield line, None


source = Step(same, first, reducers=1) if "behind" in kreduce.params else None
outputs = [Output(Step(wait, source=source, name="wait"))]
