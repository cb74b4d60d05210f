"""Counts words. A combiner adds up each task's counts, so that little is left to shuffle.

A word is a run of letters, in any script, with the marks that combine with them. Case is kept.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache

_ASCII_WORDS = re.compile(r"[A-Za-z]+")
_JOINERS = "\u200c\u200d"  # invisible, and inside words in Persian or Sinhala


@cache
def combines(character: str) -> bool:
    """Whether it belongs to the letter before it, as an accent or a vowel of Hindi does."""
    return unicodedata.category(character).startswith("M") or character in _JOINERS


def runs(text: str, is_letter: Callable[[str], bool]) -> list[str]:
    """The runs of such letters, each with its marks."""
    found, word = [], ""
    for character in text + " ":
        if is_letter(character) or (word and combines(character)):
            word += character
        elif word:
            found.append(word.rstrip(_JOINERS))
            word = ""
    return found


def words(text: str) -> list[str]:
    return _ASCII_WORDS.findall(text) if text.isascii() else runs(text, str.isalpha)


def mapper(path: str, line: str) -> Iterator[tuple[str, int]]:
    for word in words(line):
        yield word, 1


def reducer(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


combiner = reducer
