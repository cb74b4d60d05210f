"""Cleans a corpus of JSON Lines: drops poor texts, exact copies and near copies.

The outputs are `kept` and `rejected`, whose documents gain the field `reject_reason`. Near copies
share about 80% or more of their three-word runs, and the longest of them is kept. Parameters:
`field` (text) and `min_words` (50).
"""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import Any

import kreduce
from kreduce import Input, Output, Step, to
from kreduce_apps.dedupe import bands, signature

BAND = 9  # texts that are 90% alike share one of the 14 bands 99.9% of the time; at 50%, 3%
FIELD = kreduce.params.get("field", "text")
MIN_WORDS = int(kreduce.params.get("min_words", "50"))

Document = dict[str, Any]
Id = tuple[int, bytes]  # of a text; the longest sorts first


def rejected(document: Document, reason: str) -> Any:
    kreduce.count(reason)
    return to("rejected", None, document | {"reject_reason": reason})


def fault_of(text: object) -> str | None:
    if not isinstance(text, str):
        return "no text"
    words, lines = text.split(), [line for line in text.splitlines() if line.strip()]
    if len(words) < max(MIN_WORDS, 1):
        return "short"
    unsure = filterfalse(str.islower, words)  # a word in lower case has a letter
    symbols = sum(not any(map(str.isalpha, word)) for word in unsure)
    if len(words) - symbols < 0.8 * len(words):
        return "symbols"
    return "repetitive" if len(set(lines)) < 0.7 * len(lines) else None


def check(path: str, document: Document) -> Iterator[Any]:
    if fault := fault_of(text := document.get(FIELD)):
        yield rejected(document, fault)
    else:
        assert isinstance(text, str)
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:16]
        yield (-len(text), digest), document


def to_bands(id: Id, document: Document) -> Iterator[tuple[bytes, Id]]:
    """Similar texts share a band of their MinHash signatures, and so meet in a reducer."""
    for band in bands(signature(document[FIELD]), BAND):
        yield band, id


def mark_shorter(band: bytes, ids: Iterator[Id]) -> Iterator[tuple[Id, None]]:
    longest = next(ids)
    for id in ids:
        if id != longest:
            yield id, None


def sift(id: Id, documents: Iterable[Document], marks: Iterable[None]) -> Iterator[Any]:
    """All of these documents have the very same text."""
    reason = "near copy" if any(True for _ in marks) else None
    for document in documents:
        if reason:
            yield rejected(document, reason)
        else:
            kreduce.count("kept")
            yield None, document
        reason = "exact copy"


good = Step(check, source=Input(format="jsonl"))
copies = Step(to_bands, mark_shorter, source=good, sort_values=True)
kept = Step(reducer=sift, source=[good, copies])
dropped = Step(source=[good["rejected"], kept["rejected"]])
outputs = [Output(kept, "kept", format="jsonl"), Output(dropped, "rejected", format="jsonl")]
