"""Tells whether a path names a table with a log. It is asked of every path, so it loads little."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from kreduce.formats.source import Piece
from kreduce.inputs.logged_tables import CATALOG
from kreduce.model.extras import require
from kreduce.model.settings import is_remote, resolve
from kreduce.model.table_options import TableOptions
from kreduce.storage import Entry, is_away, storage_at
from kreduce.storage.delta_log import LOG

if TYPE_CHECKING:
    from kreduce.inputs.logged_tables.snapshot import Snapshot

Snapshots = dict[tuple[str, int | None], "Snapshot"]  # by the path, and the version asked for
_METADATA = re.compile(r"\.metadata\.json(\.gz)?$")


class LoggedTables:
    """Finds the Delta and Iceberg tables among one input's paths, and the files to read of each."""

    def __init__(
        self,
        root: str,
        advance: Callable[[], None],
        version: int | None = None,
        options: TableOptions | None = None,
        limit: int | None = None,
        snapshots: "Snapshots | None" = None,
    ) -> None:
        """All inputs of a job share their `snapshots`, so that it sees one version of a table."""
        self.folders: list[str] = []  # of its Delta tables
        self._snapshots = {} if snapshots is None else snapshots
        self.schemas: dict[str, bytes] = {}  # by the table's name, in Arrow's IPC form
        self.is_cut = False  # whether files were left out, since the others hold `limit` rows
        self._root = root
        self._advance = advance
        self._version = version
        self._options = options or TableOptions()
        self._limit = limit

    def files(self, pattern: str, entry: Entry | None) -> list[Piece] | None:
        """The files to read, if the pattern names a table. `entry` is what lies at that path."""
        name = pattern.rstrip("/")
        if entry and entry.is_folder and self._has(f"{name}/{LOG}"):
            from kreduce.inputs.logged_tables import delta

            self.folders.append(path := entry.path.rstrip("/"))
            load = partial(delta.snapshot, name, path)
        elif metadata := self._iceberg_metadata(name, entry):
            require("pyiceberg", "an Iceberg table")
            from kreduce.inputs.logged_tables import iceberg

            path, load = resolve(self._root, name), partial(iceberg.snapshot, metadata, self._root)
        else:
            return None
        key = path if is_remote(path) else os.path.realpath(path), self._version
        snapshot = self._snapshots[key] = self._snapshots.get(key) or load(self._version)
        from kreduce.inputs.logged_tables.pieces import first_files, may_hold_matches, pieces_of

        # By their number and not their path, which for Iceberg changes with each version.
        table = str(len(self.schemas))
        self.schemas[table] = snapshot.schema.serialize().to_pybytes()
        files = may_hold_matches(snapshot, self._options)
        chosen = first_files(files, self._limit) if self._limit else files
        self.is_cut |= len(chosen) < len(files)
        return pieces_of(table, snapshot, chosen, self._root, self._advance)

    def _iceberg_metadata(self, name: str, entry: Entry | None) -> str | None:
        if name.startswith(CATALOG):
            return name
        if entry and not entry.is_folder:
            is_in_table = resolve(self._root, name).split("/")[-2] == "metadata"
            return name if is_in_table and _METADATA.search(name) else None
        if not (entry and self._has(hint := f"{name}/metadata/version-hint.text")):
            return None
        path = resolve(self._root, hint)
        said = storage_at(path).read(path, 0, 1024).decode(errors="replace").strip()
        if not said.isdecimal():
            return f"{name}/metadata/{said.removesuffix('.metadata.json')}.metadata.json"
        # A writer that died may have left the hint behind its last commit.
        number = int(said)
        while self._numbered(name, number + 1):
            number += 1
        return self._numbered(name, number)

    def _numbered(self, table: str, number: int) -> str | None:
        names = (f"{table}/metadata/v{number}{codec}.metadata.json" for codec in ("", ".gz"))
        return next(filter(self._has, names), None)

    def _has(self, name: str) -> bool:
        path = resolve(self._root, name)
        try:
            return storage_at(path).stat(path) is not None
        except OSError as error:  # without the right to look, the listing will still meet the log
            if is_away(error):
                raise
            return False
