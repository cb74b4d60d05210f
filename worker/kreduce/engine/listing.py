"""Input paths become a list of files: by pattern, then by sorted path."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from kreduce.formats.source import Piece, bad_input
from kreduce.reasons import Reason, TaskError
from kreduce.settings import JobSettings, is_remote
from kreduce.storage import Entry, Storage, is_away, storage_at
from kreduce.storage.interface import is_visible

_MAGIC = re.compile(r"[*?[]")
_MOST_NAMES = 12


def list_input(settings: JobSettings, advance: Callable[[], None]) -> list[Piece]:
    """Each file as one piece. A file that several patterns match is there once."""
    files: dict[str, Piece] = {}
    for pattern in settings.spec.input.paths:
        path = settings.resolve(pattern)
        root = path.removesuffix(pattern)
        found = []
        try:
            for entry in _files(storage_at(path), root, pattern):
                found.append(entry)
                advance()
        except OSError as error:
            if is_remote(path) or is_away(error) or not error.filename:
                raise
            raise bad_input(error.filename, f"{error.strerror}: mend it or leave it out") from None
        if not found:
            where = f" in {settings.root}" if root else ""
            # A folder in S3 may take minutes to list.
            nearby = "" if is_remote(path) else f"; {what_is_near(root, pattern)}"
            raise TaskError(
                Reason.INPUT_NOT_FOUND,
                f"the input {pattern} matches no file{where}: check the path "
                f"(in folders and globs, names that start with _ or . are left out){nearby}",
            )
        for entry in sorted(found):
            piece = Piece(entry.path.removeprefix(root), entry.size, entry.version, 0, entry.size)
            files.setdefault(posixpath.normpath(entry.path), piece)
    return list(files.values())


def what_is_near(root: str, pattern: str) -> str:
    """What lies in the deepest folder of a path on disk that can be read."""
    folder = pattern.rstrip("/")
    while True:
        folder = os.path.dirname(folder)
        with suppress(OSError):
            names = sorted(name for name in os.listdir(root + folder or ".") if name[0] != ".")
            shown = ", ".join(names[:_MOST_NAMES]) + ", ..." * (len(names) > _MOST_NAMES)
            return f"{folder or 'its top'} holds {shown or 'nothing'}"
        if folder == os.path.dirname(folder):
            return f"{root + folder or '.'} cannot be listed"


def _files(storage: Storage, root: str, pattern: str) -> Iterator[Entry]:
    # A name such as a[1].txt is first taken as it stands.
    if entry := storage.stat(root + pattern):
        matches = iter([entry])
    elif magic := _MAGIC.search(pattern):
        plain = pattern.rfind("/", 0, magic.start()) + 1
        matches = _glob(storage, root + pattern[:plain], pattern[plain:].split("/"))
    else:
        return
    for entry in matches:
        if entry.is_folder:
            yield from storage.walk(entry.path)
        else:
            yield entry


def _glob(storage: Storage, folder: str, parts: list[str]) -> Iterator[Entry]:
    part, *rest = parts
    if part == "" or (part == "**" and not any(rest)):
        yield from _glob(storage, folder, rest) if any(rest) else [Entry(folder, is_folder=True)]
    elif part == "**":
        folder = posixpath.join(folder, "")
        for entry in storage.walk(folder):  # one listing, however many folders there are
            if _leads_to(parts, entry.path.removeprefix(folder).split("/")):
                yield entry
    else:
        if _MAGIC.search(part):
            entries = storage.entries(folder, _matcher(part))
        else:
            entries = list(filter(None, [storage.stat(posixpath.join(folder, part))]))
        for entry in entries:
            if not rest:
                yield entry
            elif entry.is_folder:
                yield from _glob(storage, entry.path, rest)


def _leads_to(parts: list[str], names: list[str]) -> bool:
    """Whether a pattern matches a file's path, or that of a folder above it."""
    if not parts or not names:
        return not parts
    if parts[0] == "**":
        return _leads_to(parts[1:], names) or _leads_to(parts, names[1:])
    if parts[0] == "":
        return _leads_to(parts[1:], names)
    return fnmatch.fnmatchcase(names[0], parts[0]) and _leads_to(parts[1:], names[1:])


def _matcher(part: str) -> Callable[[str], object]:
    matches = re.compile(fnmatch.translate(part)).match
    return lambda name: (is_visible(name) or not is_visible(part)) and matches(name)
