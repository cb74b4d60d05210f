"""An inverted index: each word, then `n file,file`. A record's key is the path of its file."""

from collections.abc import Iterable, Iterator

from kreduce_apps.wordcount import words

input_format = "blocks"


def mapper(path: str, text: str) -> Iterator[tuple[str, str]]:
    for word in set(words(text)):
        yield word, path


def reducer(word: str, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    files = sorted(set(paths))
    yield word, f"{len(files)} {','.join(files)}"
