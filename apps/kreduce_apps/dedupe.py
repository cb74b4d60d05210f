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
from functools import reduce
from typing import Any

import numpy as np

import kreduce
from kreduce_apps.wordcount import combines, runs

FIELD = kreduce.params.get("field", "text")
THRESHOLD = float(kreduce.params.get("threshold", "0.8"))
HASHES, BAND = 128, 4

input_format = output_format = "jsonl"

Document = dict[str, Any]
Name = tuple[int, bytes]  # of a text; the longest sorts first

_ONLY_WORDS = re.sub(rb"\W", b" ", bytes(range(256)))  # a table for `translate`
_BASE = 0x9E3779B97F4A7C15
# Multiplying by an odd number permutes the 32-bit numbers, and each does so in its own way.
_FACTORS = np.frombuffer(hashlib.shake_128(b"minhash").digest(2 * HASHES), "<u4")[:, None] | 1
_RUNS_AT_ONCE = 1024


def words_of(text: str) -> list[bytes]:
    if text.isascii():
        return text.encode().translate(_ONLY_WORDS).split()
    if any(map(combines, set(text))):
        words = runs(text, lambda character: character.isalnum() or character == "_")
    else:
        words = re.findall(r"\w+", text)
    return " ".join(words).encode().split()


def powers(count: int) -> tuple[Any, Any]:
    """Those of the polynomial's base and of its inverse, modulo 2**64."""
    up, down = (np.full(count, pow(_BASE, sign, 2**64), np.uint64).cumprod() for sign in (1, -1))
    return up, down


_USUAL_LENGTH = 1 << 16
_USUAL_POWERS = powers(_USUAL_LENGTH)


def hash_runs(text: str) -> Any:
    """A 64-bit hash of each run of three words: a polynomial in its bytes, from running sums."""
    words = words_of(text.lower()) or [text.encode(errors="surrogatepass").hex().encode()]
    data = np.frombuffer(b" %b " % b" ".join(words), np.uint8)
    spaces = np.flatnonzero(data == ord(" "))
    length = min(3, len(words))
    starts, ends = spaces[:-length], spaces[length:]
    up, down = _USUAL_POWERS if len(data) <= _USUAL_LENGTH else powers(len(data))
    sums = (up[: len(data)] * data).cumsum()
    hashes = (sums[ends] - sums[starts]) * down[starts]  # as if each run began the text
    return hashes ^ (hashes >> 32)


def signature(text: str) -> Any:
    """The text's MinHash. Its numbers take turns at the two halves of the runs' hashes."""
    halves = hash_runs(text).view(np.uint32).reshape(-1, 1, 2).T.copy()
    starts = range(0, halves.shape[2], _RUNS_AT_ONCE)
    least = ((_FACTORS * halves[..., at : at + _RUNS_AT_ONCE]).min(axis=2) for at in starts)
    return reduce(np.minimum, least).T.ravel()


def bands(hashes: Any, width: int) -> list[bytes]:
    """A key for each `width` hashes in a row. Two texts that share one are probably alike."""
    data, size = hashes.tobytes(), hashes.itemsize * width
    starts = range(0, len(data) - size + 1, size)
    return [hashlib.blake2s(data[at : at + size], digest_size=16).digest() for at in starts]


def to_bands(path: str, document: Document) -> Iterator[tuple[Any, tuple[Name, Any]]]:
    text = document[FIELD]
    name = -len(text), hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:16]
    yield ("document", name), (name, document)
    hashes = signature(text)
    # A byte of each hash is enough to count how many agree, and each band carries them all.
    value = name, (hashes >> 8).astype(np.uint8).tobytes()
    for band in bands(hashes, BAND):
        yield ("band", band), value


def agreeing(one: bytes, other: bytes) -> int:
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(HASHES).count(0)


def compare(key: Any, values: Iterable[tuple[Name, Any]]) -> Iterator[tuple[Name, Document | None]]:
    """Passes documents on, and gives a None to each that is like a longer one."""
    if key[0] == "document":
        yield from values
        return
    seen: deque[tuple[Name, Any]] = deque(maxlen=100)  # a crowded band must not take quadratic time
    for name, hashes in values:
        if seen and any(
            by != name and agreeing(hashes, other) >= THRESHOLD * HASHES for by, other in seen
        ):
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
