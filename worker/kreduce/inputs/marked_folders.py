"""Finds the folders that must not be read as plain files, each by a mark that lies in it."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kreduce.formats.source import bad_input
from kreduce.model.settings import is_remote
from kreduce.storage import is_away, storage_at


class Mark(NamedTuple):
    name: str  # of an entry in the marked folder
    pattern: str  # of a path that shows it, from that entry on
    problem: str
    beside: str = ""  # the folder of the files, if the mark is sought only from there
    holds: Callable[[str], bool] = bool  # whether it still counts for that folder


class MarkedFolders:
    """Learns of marks from the paths that listing meets anyway, so it costs hardly a request."""

    def __init__(self, marks: Sequence[Mark]) -> None:
        self._marks = marks
        self._pattern = re.compile(f"/(?:{'|'.join(f'({mark.pattern})' for mark in marks)})(?:/|$)")
        self._noticed: set[tuple[str, Mark]] = set()
        self._found: dict[str, tuple[Mark, str]] = {}  # by folder: its mark, and that entry's name
        self._looked_at: set[str] = set()

    def notice(self, path: str) -> None:
        if not (found := self._pattern.search(path)):
            return
        folder, mark = path[: found.start()], self._marks[(found.lastindex or 0) - 1]
        if (folder, mark) not in self._noticed:
            self._noticed.add((folder, mark))
            if mark.holds(f"{folder}/"):
                self._found.setdefault(f"{folder}/", (mark, found[0].split("/")[1]))

    def look_above(self, folder: str, is_listed: bool = True) -> None:
        """Seeks marks above a listing that starts in `day=1`, or beside the folder of the files."""
        folder = inside = folder.rstrip("/")
        while "=" in posixpath.basename(folder):
            folder = folder.rpartition("/")[0]
        if folder in self._looked_at:
            return
        storage, (parent, _, name) = storage_at(folder), folder.rpartition("/")
        try:
            if folder != inside or not (is_listed and is_remote(folder)):
                self._looked_at.add(folder)
                paths = (f"{folder}/{mark.name}" for mark in self._marks if not mark.beside)
                for path in filter(storage.stat, paths):
                    self.notice(path)
            for mark in self._marks:
                if mark.beside and mark.beside == name and not parent.endswith(":/"):
                    for file in storage.names(f"{parent}/{mark.name}"):
                        self.notice(f"{parent}/{mark.name}/{file}")
        except OSError as error:  # a job may have the right to read its input, and nothing above
            if is_away(error):
                raise

    def refuse_any(self, files: Iterable[str], pattern: str, root: str) -> None:
        """A pattern that names a mark may read it."""
        named = pattern.split("/")
        folders = tuple(at for at, (_, name) in self._found.items() if name not in named)
        if file := next((file for file in files if file.startswith(folders)), None):
            folder = next(filter(file.startswith, folders))
            raise bad_input(folder.removeprefix(root) or folder, self._found[folder][0].problem)
