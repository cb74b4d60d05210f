"""Reads pieces of an input in its format, and checks that the files hold still."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from kreduce.formats import format_named
from kreduce.formats.compression import compression_of
from kreduce.formats.decompression import content_of
from kreduce.formats.interface import Cut, FileFormat
from kreduce.formats.source import Batch, Piece, Skip, Source, head_of, refuse
from kreduce.inputs.hive import FolderColumns
from kreduce.model.place import Place
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import is_remote, resolve
from kreduce.model.spec import InputSpec
from kreduce.storage import ChangedError, Entry, map_concurrently, storage_at
from kreduce.storage.interface import SMALL_FILE
from kreduce.storage.threads import ahead

if TYPE_CHECKING:
    from concurrent.futures import Future

    from kreduce.inputs.table_reader import TableReader

Splitter = Callable[[str, BinaryIO], Iterable[tuple[Any, Any]]]

_FILES_AHEAD = 16
_OF_A_SPLITTER = FileFormat("")


@dataclass(frozen=True)
class Reader:
    """One input of a job."""

    options: InputSpec
    root: str  # where relative paths start
    format: FileFormat
    folder_columns: FolderColumns = field(default_factory=FolderColumns)
    column_names: Sequence[str] = ()
    memory: int = sys.maxsize  # what the process may hold
    tables: "TableReader | None" = None  # reads in place of the format, for a TablePlan
    _begun: "dict[Piece, Future[BinaryIO]]" = field(default_factory=dict, compare=False)

    def format_of(self, name: str) -> FileFormat:
        return self.format.for_file(name)

    def cut_of(self, name: str) -> Cut:
        is_packed = compression_of(name)
        return Cut.NEVER if is_packed else self.format_of(name).cut(self.options.encoding)

    def read(
        self,
        pieces: Iterable[Piece],
        skip: Skip = refuse,
        splitter: Splitter | None = None,
        opened: Callable[[Source], object] = id,
    ) -> Iterator[Batch]:
        """The records of the pieces, in order. What a splitter raises passes through unchanged."""
        for piece in pieces:
            with self.open(piece, skip) as source:
                opened(source)
                yield from _split(source, splitter) if splitter else self._records(source)

    @contextmanager
    def open(self, piece: Piece, skip: Skip = refuse) -> Iterator[Source]:
        path = resolve(self.root, piece.name)
        storage = storage_at(path)
        try:
            with ExitStack() as stack:
                begun = self._begun.pop(piece, None)
                file = stack.enter_context(begun.result() if begun else self._open_listed(piece))
                decompress = partial(content_of, piece, file, self.memory)
                content = self.format_of(piece.name).content(piece.name, file, decompress, stack)
                columns = self.folder_columns.of(piece.name), self.column_names
                source = Source(
                    piece, content, self.options, skip, partial(storage.read, path), *columns
                )
                source.position.follow(piece.start, piece.end, file, content)
                yield source
            self._open_listed(piece).close()  # on a disk, it may have been written meanwhile
        except Exception as error:
            _check_unchanged(path, piece, error)  # a change is the likelier cause
            raise

    def look_into(
        self, advance: Callable[[], None], files: list[Piece], look: Callable[[Source], Any]
    ) -> list[Any]:
        """What `look` finds in each file. It hears of no bad record."""

        def look_into_one(file: Piece) -> Any:
            advance()
            with self.open(file, _pass_over) as source:
                return look(source)

        place = resolve(self.root, files[0].name) if files else ""
        return map_concurrently(place, look_into_one, files)

    def reading_ahead(self, pieces: list[Piece]) -> Iterator[Piece]:
        """The same pieces. Small files in remote storage are on their way before they are read."""

        def begin(piece: Piece) -> BinaryIO:
            file = self._open_listed(piece)
            if piece.size <= SMALL_FILE:
                head_of(file)
            return file

        if len(pieces) < 2 or not all(is_remote(piece.name) for piece in pieces):
            yield from pieces
            return
        for piece, begun in ahead(begin, pieces, _FILES_AHEAD):
            self._begun[piece] = begun
            yield piece

    def _open_listed(self, piece: Piece) -> BinaryIO:
        path = resolve(self.root, piece.name)
        return storage_at(path).open(path, Entry(path, piece.size, piece.version), piece.end)

    def _records(self, source: Source) -> Iterator[Batch]:
        if self.tables:
            whole = source.piece._replace(start=0, end=source.piece.size)
            reopen = partial(self.open, whole, _pass_over)
            return self.tables.read(source, self.format_of(source.name), reopen)
        return self.format.read(source)


def _pass_over(error: TaskError, record: str) -> None:
    """For a look at a file, whose bad records its own task reports."""


def input_format(name: str | None) -> FileFormat:
    """An input's format. None stands for the job's splitter, whose files have no properties."""
    return format_named(name) if name else _OF_A_SPLITTER


def _split(source: Source, splitter: Splitter) -> Iterator[Batch]:
    def place(number: int, _: int) -> str:
        return Place(source.name, "record", number)

    # One at a time: records may be large, and a splitter may use an object again.
    for number, pair in enumerate(splitter(source.name, source.file), 1):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            message = f"splitter must yield (key, value) pairs, not {pair!r:.80}"
            raise TaskError(Reason.JOB_ERROR, message, place=place(number, 0))
        yield Batch(pair[0], [pair[1]], partial(place, number))


def _check_unchanged(path: str, piece: Piece, error: Exception) -> None:
    now = storage_at(path).stat(path)
    if isinstance(error, ChangedError) or now != Entry(path, piece.size, piece.version):
        raise TaskError(
            Reason.INPUT_CHANGED,
            f"{piece.name} {'changed' if now else 'was removed'} while the job ran: "
            "run the job again when its input holds still",
            place=piece.name,
        )
