"""Delta Lake, Iceberg and Hudi tables, of whose files only a log tells which ones still count.

A folder that Spark or Hadoop is still writing is found in the same way.
"""

import posixpath
import re
from collections.abc import Iterable

from kreduce.formats.source import bad_input
from kreduce.model.settings import is_remote
from kreduce.output.folder import SUCCESS
from kreduce.storage import is_away, storage_at

_MARK = re.compile(
    r"/(?:(?P<Delta>_delta_log)(?:/|$)"
    r"|(?P<unfinished>_temporary)(?:/|$)"
    r"|(?P<Hudi>\.hoodie|\.hoodie_partition_metadata[^/]*)(?:/|$)"
    r"|(?P<Iceberg>metadata)/(?:v\d+|\d+-[-0-9a-f]+)(?:\.gz)?\.metadata\.json(?:\.gz)?$)"
)
_AT_THE_TOP = "_delta_log", ".hoodie", "_temporary"
_KINDS = {"Delta": "a Delta Lake table", "Hudi": "a Hudi table", "Iceberg": "an Iceberg table"}


class LoggedTables:
    """Learns of tables from the paths that listing meets anyway, so it costs hardly a request."""

    def __init__(self) -> None:
        self._marks: dict[str, re.Match[str]] = {}  # by the table's folder
        self._finished: dict[str, bool] = {}
        self._looked_at: set[str] = set()

    def notice(self, path: str) -> None:
        if (mark := _MARK.search(path)) and not (mark["unfinished"] and self._is_finished(mark)):
            self._marks.setdefault(path[: mark.start() + 1], mark)

    def _is_finished(self, mark: re.Match[str]) -> bool:
        """A job that failed later may have left its `_temporary` beside a whole output."""
        if (folder := mark.string[: mark.start()]) not in self._finished:
            self._finished[folder] = storage_at(folder).is_file(f"{folder}/{SUCCESS}")
        return self._finished[folder]

    def look_above(self, folder: str, is_listed: bool = True) -> None:
        """Seeks the log above a listing that starts in `day=1`, or in Iceberg's `data`."""
        folder = inside = folder.rstrip("/")
        while "=" in posixpath.basename(folder):
            folder = folder.rpartition("/")[0]
        if folder in self._looked_at:
            return
        storage, (parent, _, name) = storage_at(folder), folder.rpartition("/")
        try:
            if folder != inside or not (is_listed and is_remote(folder)):
                self._looked_at.add(folder)
                for log in filter(storage.stat, (f"{folder}/{name}" for name in _AT_THE_TOP)):
                    self.notice(log)
            if name == "data" and not parent.endswith(":/"):
                for file in storage.names(f"{parent}/metadata"):
                    self.notice(f"{parent}/metadata/{file}")
        except OSError as error:  # a job may have the right to read its input, and nothing above
            if is_away(error):
                raise

    def refuse_any(self, files: Iterable[str], pattern: str, root: str) -> None:
        """A pattern that names a table's log may read it."""
        named = pattern.split("/")
        tables = {
            at: mark for at, mark in self._marks.items() if mark[mark.lastindex or 0] not in named
        }
        folders = tuple(tables)
        if file := next((file for file in files if file.startswith(folders)), None):
            folder = next(filter(file.startswith, folders))
            kind = _KINDS.get(str(tables[folder].lastgroup))
            problem = (
                f"is {kind}, whose files also hold rows that were replaced or deleted: export it "
                "to plain Parquet with Spark or its own library, and read that"
                if kind
                else "has a folder _temporary and no _SUCCESS, so the job that writes it has not "
                "finished: wait for it or, to read the parts that are there, remove that folder"
            )
            raise bad_input(folder.removeprefix(root) or folder, problem)
