"""Input paths become a list of files: by pattern, then by sorted path."""

import math
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from kreduce.formats.source import DamagedFileError, Piece, bad_input
from kreduce.inputs.archives import EVERYTHING, is_archive, ways_inside
from kreduce.inputs.globs import expand_braces, has_wildcard, is_glob, is_hidden, leads_to, matcher
from kreduce.inputs.hive import expanded_tops
from kreduce.inputs.links import once_each
from kreduce.inputs.logged_tables import CATALOG
from kreduce.inputs.logged_tables.finding import LoggedTables
from kreduce.inputs.logged_tables.marks import TABLE_LOGS
from kreduce.inputs.marked_folders import MarkedFolders
from kreduce.inputs.reader import Reader
from kreduce.inputs.unfinished_outputs import (
    BEING_WRITTEN,
    refuse_trials,
    refuse_unfinished,
    trial_error,
)
from kreduce.model.paths import is_url, without_query
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import is_remote, resolve
from kreduce.output.folder import LIMITED, SUCCESS
from kreduce.storage import Entry, is_away, map_concurrently, readable_at, storage_at

_MOST_NAMES = 12
_LEAST_FILES, _LARGE_RECORD = 100, 64 << 10  # for a guess at how many files hold `limit` records


class Listing(NamedTuple):
    files: list[Piece]  # each as one piece, and once even if several patterns or links lead to it
    hive_tops: set[str]  # the fixed parts of those paths that have `name=value` folders below
    is_cut: bool = False


def list_input(
    patterns: Sequence[str],
    reader: Reader,
    advance: Callable[[], None],
    limit: int | None = None,
    tables: LoggedTables | None = None,
) -> Listing:
    """With a `limit` of records, a folder is listed only until it seems to have that many."""
    files: dict[str, Piece] = {}
    hive_tops, fixed_parts, root = set(), [], reader.root
    tables = tables or LoggedTables(root, advance)
    search = _Search(reader, advance, limit, tables)
    search.look_up(patterns)
    for pattern in patterns:
        known_tables = len(tables.schemas)
        try:
            fixed, found = search.find(pattern)
        except OSError as error:
            if not error.filename or is_remote(error.filename) or is_away(error):
                raise
            raise bad_input(error.filename, f"{error.strerror}: mend it or leave it out") from None
        is_table = len(tables.schemas) > known_tables
        if not (found or is_table or _is_empty_output(root, pattern, limit)):
            raise _not_found(root, pattern)
        is_file = any(file.name == fixed for file in found[:1])
        fixed_parts.append(posixpath.dirname(fixed) if is_file else fixed)
        for file in found:
            path = reader.path_of(file)
            path = path if is_remote(path) else os.path.normpath(path)
            first = files.setdefault(path, file)
            if first.members != file.members:
                files[path] = first._replace(members=(*first.members, *file.members))
        if not is_table and any(
            file.members or "=" in file.name[len(fixed) :].rpartition("/")[0] for file in found
        ):
            hive_tops.add(fixed and fixed.rstrip("/") + "/")
    if not limit:
        refuse_trials((path for path in files if not is_url(path)), f"{root}/", advance)
    return Listing(
        [files[path] for path in once_each(files)],
        hive_tops | expanded_tops(fixed_parts),
        search.is_cut or tables.is_cut,
    )


def _is_empty_output(root: str, pattern: str, limit: int | None) -> bool:
    """A partitioned output with no rows has no parts."""
    folder = resolve(root, pattern)
    names = set() if is_glob(folder) or is_url(folder) else {*storage_at(folder).names(folder)}
    if LIMITED in names and not limit:
        raise trial_error(pattern)
    return names - {LIMITED} == {SUCCESS}


def _not_found(root: str, pattern: str) -> TaskError:
    if is_url(pattern):
        problem = f"the server has no {without_query(pattern)}: check the URL, which names one file"
        return TaskError(Reason.INPUT_NOT_FOUND, problem)
    start = resolve(root, pattern).removesuffix(pattern)
    where = f" in {root}" if start else ""
    # A folder in S3 may take minutes to list.
    nearby = "" if is_remote(pattern) else f"; {what_is_near(start, pattern)}"
    return TaskError(
        Reason.INPUT_NOT_FOUND,
        f"the input {pattern} matches no file{where}: check the path "
        f"(in folders and globs, names that start with _ or . are left out){nearby}",
    )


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


class _Search:
    def __init__(
        self, reader: Reader, advance: Callable[[], None], limit: int | None, tables: LoggedTables
    ) -> None:
        self.is_cut = False
        self._reader = reader
        self._limit = limit
        self._root = reader.root
        self._advance = advance
        self._tables = tables
        self._known: dict[str, Entry | None] = {}
        self._marked = MarkedFolders([*TABLE_LOGS, BEING_WRITTEN])

    def look_up(self, patterns: Sequence[str]) -> None:
        """Asks about many remote paths at once, since a job may name a million."""
        remote = [each for each in patterns if is_remote(each) and not each.startswith(CATALOG)]
        remote = [each for each in remote if not any(ways_inside(without_query(each)))]
        if len(remote) > 1:
            found = map_concurrently(remote[0], self._stat, remote)
            self._known = dict(zip(remote, found, strict=True))

    def find(self, pattern: str) -> tuple[str, list[Piece]]:
        """The fixed part of a pattern, and its files. Each archive has its members' pattern."""
        fixed, found = self._find_files(pattern)
        if self._reader.opens_archives:
            found = [f._replace(members=(EVERYTHING,)) if is_archive(f.name) else f for f in found]
        found += self._archives_entered_by(pattern)
        return fixed, found if any(map(self._has_a_file, found)) else []

    def _archives_entered_by(self, pattern: str) -> Iterator[Piece]:
        path, mark, query = pattern.partition("?") if is_url(pattern) else (pattern, "", "")
        for choice in [path] if is_url(path) else expand_braces(path):
            for outer, inner in ways_inside(choice):
                # A folder may be called a.zip too, and the files in it are not meant.
                matches = matcher(posixpath.basename(outer))
                for file in self._find_files(outer + mark + query)[1]:
                    if is_archive(file.name) and matches(posixpath.basename(file.name)):
                        yield file._replace(members=(inner,))

    def _has_a_file(self, piece: Piece) -> bool:
        self._advance()
        try:
            return any(self._reader.files_of(piece))
        except DamagedFileError:  # which the job meets again, and may be allowed to skip
            return True

    def _find_files(self, pattern: str) -> tuple[str, list[Piece]]:
        if is_url(pattern):
            # A server may call a path that goes on inside an archive forbidden, and not missing.
            name = without_query(pattern)
            entry = None if any(ways_inside(name)) else self._stat(pattern)
            if not entry:
                return name, []
            return name, [Piece(name, entry.size, entry.version, 0, entry.size, pattern)]
        entry = None if pattern.startswith(CATALOG) else self._stat(pattern)
        if (logged := self._tables.files(pattern, entry)) is not None:
            return pattern, logged
        # A name such as a[1].txt is first taken as it stands, and so is a folder `export [2024]`.
        if entry:
            return pattern, self._files_of(entry, pattern)
        fixed, glob = self._skip_fixed("", pattern)
        if not glob:
            return fixed, []
        choices = expand_braces(glob)
        found = [file for choice in choices for file in self._matches(fixed, choice)]
        if not found and choices != [glob]:  # the braces may be a part of a name
            found = self._matches(fixed, glob)
        return fixed, found

    def _stat(self, name: str) -> Entry | None:
        self._advance()
        if name in self._known:
            return self._known[name]
        if is_url(name):
            return readable_at(name).stat(name)
        if not name or (is_remote(name) and is_glob(name.split("/")[2])):  # s3://{a,b} is no bucket
            return None
        path = resolve(self._root, name)
        return storage_at(path).stat(path)

    def _skip_fixed(self, fixed: str, glob: str) -> tuple[str, str]:
        """Moves to `fixed` the parts at the glob's start that stand for themselves."""
        while glob:
            part, slash, rest = glob.partition("/")
            if is_glob(part) and (has_wildcard(part) or not self._stat(fixed + part)):
                break
            fixed, glob = fixed + part + slash, rest
        return fixed, glob

    def _matches(self, fixed: str, glob: str) -> list[Piece]:
        fixed, glob = self._skip_fixed(fixed, glob)
        if not glob:
            entry = self._stat(fixed)
            return self._files_of(entry, fixed) if entry else []
        folder = resolve(self._root, fixed)
        return self._files_below(folder, glob.split("/"), fixed + glob)

    def _files_of(self, entry: Entry, name: str) -> list[Piece]:
        if entry.is_folder:
            return self._files_below(entry.path, [], name)
        self._marked.look_above(posixpath.dirname(entry.path), is_listed=False)
        self._marked.refuse_any([entry.path], name, entry.path.removesuffix(name))
        return [Piece(name, entry.size, entry.version, 0, entry.size)]

    def _files_below(self, folder: str, parts: list[str], pattern: str) -> list[Piece]:
        self._marked.look_above(folder)
        found = sorted(self._enough(self._glob(folder, parts)))
        start = resolve(self._root, pattern).removesuffix(pattern)
        self._marked.refuse_any((file.path for file in found), pattern, start)
        refuse_unfinished((file.path for file in found), start, self._advance)
        return [Piece(f.path.removeprefix(start), f.size, f.version, 0, f.size) for f in found]

    def _enough(self, files: Iterator[Entry]) -> Iterator[Entry]:
        if not self._limit:
            yield from files
            return
        count = records = 0
        for file in files:
            if count >= _LEAST_FILES and records >= self._limit:
                self.is_cut = True
                return
            count, records = count + 1, records + math.ceil(file.size / _LARGE_RECORD)
            yield file

    def _glob(self, folder: str, parts: list[str]) -> Iterator[Entry]:
        """The files that match, and all files in the folders that do."""
        if not any(parts) or parts[0] == "**":
            yield from self._walk(folder, parts)
        elif parts[0] == "":
            yield from self._glob(folder, parts[1:])
        else:
            for entry in self._entries(folder, parts[0]):
                self._advance()
                if entry.is_folder:
                    yield from self._glob(entry.path, parts[1:])
                elif len(parts) == 1:
                    yield entry

    def _walk(self, folder: str, parts: list[str]) -> Iterator[Entry]:
        """The files that match, from one listing, however many folders there are."""
        start = len(folder.rstrip("/"))
        everything = not any(parts[1:])
        for entry in storage_at(folder).walk(folder):
            self._advance()
            self._marked.notice(entry.path)
            names = entry.path[start:].lstrip("/").split("/")
            hidden = is_hidden(names[-1], False) or any(is_hidden(n, True) for n in names[:-1])
            if not hidden and (everything or leads_to(parts, names)):
                yield entry

    def _entries(self, folder: str, part: str) -> Iterable[Entry]:
        storage = storage_at(folder)
        # Above `day=1` a listing takes no more requests than a look-up, and shows a table's log.
        if not is_glob(part) and "=" not in part:
            return list(filter(None, [storage.stat(posixpath.join(folder, part))]))
        matches, spelled = matcher(part), part.lstrip("\\").startswith(("_", "."))

        def wanted(name: str) -> object:
            self._marked.notice(posixpath.join(folder, name))
            return (spelled or not is_hidden(name, True)) and matches(name)

        entries: Iterable[Entry]
        if self._limit and not is_remote(folder):  # there each file's size takes a call
            paths = (posixpath.join(folder, name) for name in filter(wanted, storage.names(folder)))
            entries = filter(None, map(storage.stat, sorted(paths)))
        else:
            entries = sorted(storage.entries(folder, wanted))
        if not has_wildcard(part):
            entries = list(entries)
            entries = [entry for entry in entries if entry.name == part] or entries
        return (each for each in entries if spelled or not is_hidden(each.name, each.is_folder))
