"""The eight books of the MIT 6.824 lab, and the checksums of the right answers."""

import hashlib
import os
from pathlib import Path

import pytest

BOOKS = Path(os.environ.get("KREDUCE_BOOKS") or Path(__file__).parents[2] / "shared" / "books")
needs_books = pytest.mark.skipif(
    not BOOKS.is_dir(), reason=f"no books in {BOOKS}: set KREDUCE_BOOKS to the folder of pg-*.txt"
)

WORDCOUNT = "946d50eb7b7ce21b66cc3d5ebf2c5b376176b1662089f669cd3262581ff13501"
WORDCOUNT_WITH_SPACES = "08d25f8329d8b7054a8330033736775249ffd98ca861f12e24e0cda079322c19"
INDEXER_WITH_SPACES = "cfb90d39e9c75809a08b22498ed4e5d4af12a8fb5b5a149e6d1ef0160aba6c51"


def checksum(folder):
    """SHA-256 of the sorted lines of a complete output."""
    assert (folder / "_SUCCESS").exists()
    lines = [line for part in folder.glob("part-*") for line in part.read_bytes().splitlines(True)]
    return hashlib.sha256(b"".join(sorted(lines))).hexdigest()
