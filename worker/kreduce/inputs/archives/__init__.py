"""Zip and tar files, each read as a folder of its members.

The plan holds an archive as one Piece, with the patterns of the members that are wanted. A task
finds those as it reads, so an archive of a million members costs the plan no more than a file.
A member's name is only ever a name: nothing is unpacked under it.
"""

import re
from collections.abc import Iterator

EVERYTHING = "**"
_ARCHIVE = r"\.(zip|tgz|tbz2?|txz|tzst|tar(\.(gz|gzip|bz2|xz|zst|zstd|lz4))?)"


def is_archive(name: str) -> bool:
    return bool(re.search(f"{_ARCHIVE}$", name, re.IGNORECASE))


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def ways_inside(pattern: str) -> Iterator[tuple[str, str]]:
    """The pattern of archives and that of their members, wherever it may go on inside one.

    It does so only after a part that ends like an archive's name, so `**/*.csv` enters none.
    """
    for found in re.finditer(f"{_ARCHIVE}/", pattern, re.IGNORECASE):
        yield pattern[: found.end() - 1], pattern[found.end() :] or EVERYTHING
