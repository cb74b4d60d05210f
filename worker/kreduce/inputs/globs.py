"""The syntax of globs, as in the shell and in Hadoop."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice

from kreduce.model.reasons import Reason, TaskError

MOST_CHOICES = 100_000

_MAGIC = re.compile(r"[*?[{\\]")
_RANGE = re.compile(r"([0-9]{1,18})\.\.([0-9]{1,18})|([a-zA-Z])\.\.([a-zA-Z])")
_ESCAPE_OR_SET = re.compile(r"\\(.)|\[([!^]?)(\]?(?:\[:[a-z]+:\]|[^]])*)\]", re.DOTALL)
_CLASSES = {
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:alpha:]": "a-zA-Z",
    "[:alnum:]": "a-zA-Z0-9",
    "[:xdigit:]": "a-fA-F0-9",
    "[:space:]": " \t",
}


def is_glob(text: str) -> bool:
    return bool(_MAGIC.search(text))


def has_wildcard(part: str) -> bool:
    return "*" in part or "?" in part


@lru_cache
def matcher(part: str) -> Callable[[str], object]:
    """Matches one part of a path, with no braces. A name such as `export [2024]` matches itself."""
    glob = fnmatch.translate(_ESCAPE_OR_SET.sub(_as_in_fnmatch, part))
    return re.compile(rf"{re.escape(part)}\Z|{glob}").match


def _as_in_fnmatch(found: re.Match[str]) -> str:
    escaped, negation, members = found.groups()
    if escaped:
        return f"[{escaped}]" if escaped in "*?[" else escaped
    for name, ranges in _CLASSES.items():
        members = members.replace(name, ranges)
    return f"[{negation and '!'}{members}]"


def split_at_commas(text: str) -> list[str]:
    """Splits at the commas that no braces enclose."""
    ends = [at for at, sign, depth in _signs(text) if sign == "," and not depth]
    return [text[start + 1 : end] for start, end in zip([-1, *ends], [*ends, None], strict=True)]


def expand_braces(pattern: str) -> list[str]:
    """`{a,b}`, also nested or with slashes, and `{01..12}`."""
    choices = list(islice(_expand(pattern), MOST_CHOICES + 1))
    if len(choices) > MOST_CHOICES:
        message = f"the braces in {pattern} make over {MOST_CHOICES:,} paths: use * or [0-9]"
        raise TaskError(Reason.LIMIT_EXCEEDED, message)
    return choices


def _expand(pattern: str) -> Iterator[str]:
    start = 0
    for at, sign, depth in _signs(pattern):
        if depth == 0 and sign == "{":
            start = at
        elif depth == 0 and sign == "}":
            for choice in _choices(pattern[start + 1 : at]):
                for rest in _expand(choice + pattern[at + 1 :]):
                    yield pattern[:start] + rest
            return
    yield pattern


def _signs(text: str) -> Iterator[tuple[int, str, int]]:
    """Each brace and comma that counts, with its position and the number of braces around it."""
    depth = 0
    for found in re.finditer(r"\\.|[{},]", text, re.DOTALL):
        sign = found[0]
        if sign in ("{", ",") or (sign == "}" and depth):
            depth -= sign == "}"
            yield found.start(), sign, depth
            depth += sign == "{"


def _choices(text: str) -> Iterator[str]:
    if not (ends := _RANGE.fullmatch(text)):
        return iter(split_at_commas(text))
    if ends[3]:
        return map(chr, _from_to(ord(ends[3]), ord(ends[4])))
    first, last = ends[1], ends[2]
    padded = any(len(end) > 1 and end.startswith("0") for end in (first, last))
    width = max(len(first), len(last)) if padded else 0
    return (str(number).zfill(width) for number in _from_to(int(first), int(last)))


def _from_to(first: int, last: int) -> range:
    return range(first, last + 1) if first <= last else range(first, last - 1, -1)


def is_hidden(name: str, is_folder: bool) -> bool:
    if name.endswith("_$folder$"):  # an empty file, by which EMR marks a folder
        return True
    return name.startswith(".") or (name.startswith("_") and not (is_folder and "=" in name))


def leads_to(parts: list[str], names: list[str]) -> bool:
    """Whether a pattern matches a file's path, or that of a folder above it."""
    if not parts or not names:
        return not parts
    if parts[0] == "**":
        return leads_to(parts[1:], names) or leads_to(parts, names[1:])
    if parts[0] == "":
        return leads_to(parts[1:], names)
    return bool(matcher(parts[0])(names[0])) and leads_to(parts[1:], names[1:])
