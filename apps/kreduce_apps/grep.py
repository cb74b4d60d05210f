"""Lines that match the regular expression `pattern`. With no reducer, nothing is shuffled."""

import re
from collections.abc import Iterator

import kreduce

PATTERN = re.compile(kreduce.params["pattern"])  # once a process, not once a line


def mapper(path: str, line: str) -> Iterator[tuple[str, str]]:
    if PATTERN.search(line):
        kreduce.count("matches")
        yield path, line
