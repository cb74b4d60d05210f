"""Lets a step's engine read Parquet files by itself, where it gives just the rows that we would."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from kreduce.formats.compression import compression_of
from kreduce.formats.parquet import Parquet
from kreduce.formats.parquet.plain import PlainFile, RowGroup, as_plain
from kreduce.formats.source import Piece
from kreduce.inputs.reader import Reader
from kreduce.inputs.where import stored_form
from kreduce.model.place import Place, stretch
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import is_remote
from kreduce.observer import unobserved
from kreduce.program.engines import Run, Scan, library_of
from kreduce.program.engines.conditions import Condition, UntranslatableError, translate
from kreduce.program.model import Engine

_PLAIN_PATH = re.compile(r"[\w/.,:=+@#&'()~ -]+")  # with nothing that could be read as a pattern
_MOST_RUNS = 64  # in one query
NewPath = Callable[[], str]  # in a local folder that is removed when the task ends


class _Stretch(NamedTuple):
    """Consecutive rows of a file."""

    piece: Piece
    file: PlainFile
    rows: range


class FileScan:
    """Row groups that an engine has agreed to read, with the Input's `columns` and `where`."""

    def __init__(
        self, engine: Engine, reader: Reader, stretches: list[_Stretch], frame: Any, is_all: bool
    ) -> None:
        self._engine, self._reader, self._frame, self._is_all = engine, reader, frame, is_all
        self._stretches = stretches
        self.stored_rows = sum(len(each.rows) for each in stretches)

    def place(self) -> str:
        piece, _, rows = self._stretches[0]
        first = stretch(*(Place(piece.name, "row", row + 1) for row in (rows[0], rows[-1])))
        others = len({each.piece.name for each in self._stretches}) - 1
        return f"{first}, and {others:,} more file{'s' * (others > 1)}" if others else first

    def counted(self) -> Scan:
        """What the step's function takes. Call it within `watching`, and guarded as job code."""
        library = library_of(self._engine)
        return Scan(self._frame, self.stored_rows if self._is_all else library.count(self._frame))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Fails if a file has changed, or if a damaged one is the cause of job code's error."""
        pieces = dict.fromkeys(each.piece for each in self._stretches)
        try:
            yield
        except TaskError as error:
            self._check_unchanged(pieces)
            for _ in self._reader.read(pieces) if error.reason is Reason.JOB_ERROR else ():
                pass
            raise
        self._check_unchanged(pieces)

    def _check_unchanged(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            with self._reader.open(piece):
                pass


def scans_of_split(
    engine: Engine, reader: Reader, new_path: NewPath, pieces: Sequence[Piece], size: int = 0
) -> list[FileScan] | None:
    """A map task's rows, in scans of about `size` bytes unless that is 0. None: use our reader."""
    if not (scanner := _scanner(engine, reader, new_path)):
        return None
    if (groups := scanner.row_groups(pieces)) is None:
        return None
    shares: list[list[_Stretch]] = []
    used = runs = 0
    for piece, file, group in groups:
        last = shares[-1][-1] if shares else None
        runs += not last or last.file.layout != file.layout
        if not last or runs > _MOST_RUNS or 0 < size <= used:
            shares.append([])
            used = runs = 0
        _extend(shares[-1], _Stretch(piece, file, group.rows))
        used += group.size
    scans = [scanner.scan(share) for share in shares]
    return None if None in scans else list(filter(None, scans))


class _Scanner(NamedTuple):
    engine: Engine
    reader: Reader
    new_path: NewPath
    schema: Any  # with the columns that only `where` needs
    where: Condition | None
    names: list[str]

    def row_groups(self, wanted: Sequence[Piece]) -> list[tuple[Piece, PlainFile, RowGroup]] | None:
        found = []
        if not all(map(self._is_plain_file, wanted)):
            return None
        for piece in wanted:
            with self.reader.open(piece) as source:
                if not (file := as_plain(source, self.schema)):
                    return None
            found += [(piece, file, group) for group in file.groups]
        return found

    def scan(self, stretches: list[_Stretch]) -> FileScan | None:
        try:
            runs = self._runs(stretches)
        except OSError:  # the local disk has no links
            return None
        if not all(_PLAIN_PATH.fullmatch(run.paths[0]) for run in runs):
            return None
        frame = library_of(self.engine).scan(runs, self.schema, self.where, self.names)
        if frame is None:
            return None
        return FileScan(self.engine, self.reader, stretches, frame, not self.where)

    def _is_plain_file(self, piece: Piece) -> bool:
        """Whether it is Parquet on a disk, and all of its columns come from the file itself."""
        reader, names = self.reader, set(map(str.lower, self.schema.names))
        return bool(
            piece == Piece(*piece[:5])  # and so is no URL, archive or file of a table's log
            and not (is_remote(reader.path_of(piece)) or compression_of(piece.name))
            and type(reader.format_of(piece)) is Parquet
            and names.isdisjoint(column.name.lower() for column in reader.folders_of(piece))
        )

    @unobserved()
    def _link_to(self, piece: Piece) -> str:
        """The engine gets a link in our own folder, so the cache does not see its reads.

        They would count for all later tasks of the process. And a file's name may be a pattern.
        """
        link = os.path.abspath(self.new_path())
        os.symlink(os.path.realpath(self.reader.path_of(piece)), link)
        return link

    def _runs(self, stretches: Iterable[_Stretch]) -> list[Run]:
        runs: list[Run] = []
        layout = None  # of the last run, if that has whole files
        for piece, file, rows in stretches:
            is_whole, path = len(rows) == file.rows, self._link_to(piece)
            if is_whole and file.layout == layout:
                runs[-1].paths.append(path)
            else:
                runs.append(Run([path], file.layout, None if is_whole else rows))
            layout = file.layout if is_whole else None
        return runs


def _scanner(engine: Engine, reader: Reader, new_path: NewPath) -> _Scanner | None:
    tables = reader.tables
    if not (tables and tables.keeps_stored_types and len(tables.dtype)):
        return None
    schema, where = pa.schema(list(tables.planned)), tables.where
    try:
        condition = None if where is None else translate(stored_form(where), schema)
    except UntranslatableError:
        return None
    return _Scanner(engine, reader, new_path, schema, condition, tables.dtype.names)


def _extend(stretches: list[_Stretch], more: _Stretch) -> None:
    last = stretches[-1] if stretches else None
    if last and last.piece == more.piece and last.rows.stop == more.rows.start:
        stretches[-1] = last._replace(rows=range(last.rows.start, more.rows.stop))
    else:
        stretches.append(more)
