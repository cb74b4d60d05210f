"""Drops near-duplicate documents from JSON Lines by MinHash, and keeps the longest copy.

Comparing all pairs would take for ever. Instead each band of a document's signature is a key, so
that similar documents meet in a reducer. Parameters: `field` (text), and `threshold` (0.8), the
share of three-word runs that two documents must have in common.
"""

import hashlib
import operator
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import kreduce
from kreduce_apps.wordcount import runs

FIELD = kreduce.params.get("field", "text")
THRESHOLD = float(kreduce.params.get("threshold", "0.8"))
HASHES, BAND = 128, 4

input_format = output_format = "jsonl"

Document = dict[str, Any]
Name = tuple[int, bytes]  # of a text; the longest sorts first


def words_of(text: str) -> list[str]:
    if text.isascii():
        return re.findall(r"\w+", text)
    return runs(text, lambda character: character.isalnum() or character == "_")


def signature(text: str) -> tuple[int, ...]:
    words = words_of(text.lower()) or [text]
    least = [2**32] * HASHES
    for run in {" ".join(words[at : at + 3]) for at in range(max(1, len(words) - 2))}:
        digest = hashlib.shake_128(run.encode(errors="replace")).digest(4 * HASHES)
        least = list(map(min, least, memoryview(digest).cast("I")))
    return tuple(least)


def to_bands(path: str, document: Document) -> Iterator[tuple[Any, tuple[Name, Any]]]:
    text = document[FIELD]
    name = -len(text), hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:16]
    yield ("document", name), (name, document)
    hashes = signature(text)
    for at in range(0, HASHES, BAND):
        yield ("band", at, hashes[at : at + BAND]), (name, hashes)


def compare(key: Any, values: Iterable[tuple[Name, Any]]) -> Iterator[tuple[Name, Document | None]]:
    """Passes documents on, and gives a None to each that is like a longer one."""
    if key[0] == "document":
        yield from values
        return
    seen: deque[tuple[Name, Any]] = deque(maxlen=100)  # a crowded band must not take quadratic time
    for name, hashes in values:
        likeness = (sum(map(operator.eq, hashes, other)) for by, other in seen if by != name)
        if any(same >= THRESHOLD * HASHES for same in likeness):
            yield name, None
        else:
            seen.append((name, hashes))


def keep_one(name: Name, copies: Iterable[Document | None]) -> Iterator[tuple[None, Document]]:
    keep = True
    for document in copies:  # any None comes first
        if document is not None:
            kreduce.count("kept" if keep else "dropped")
            if keep:
                yield None, document
        keep = False


steps = [
    kreduce.Step(mapper=to_bands, reducer=compare, sort_values=operator.itemgetter(0)),
    kreduce.Step(reducer=keep_one, sort_values=lambda document: document is not None),
]
