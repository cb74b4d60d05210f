"""Reads pieces of an input in its format, and checks that the files hold still."""

import io
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from kreduce.formats import format_named
from kreduce.formats.compression import compression_of
from kreduce.formats.decompression import content_of
from kreduce.formats.interface import Cut, FileFormat
from kreduce.formats.position import Position
from kreduce.formats.source import Batch, FolderColumn, Piece, Skip, Source, head_of, refuse
from kreduce.inputs.archives import is_zip
from kreduce.inputs.hive import FolderColumns
from kreduce.model.place import Place
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.settings import is_remote, resolve
from kreduce.model.spec import InputSpec
from kreduce.storage import ChangedError, Entry, map_concurrently, readable_at, storage_at
from kreduce.storage.interface import SMALL_FILE, WITHOUT_RANGES
from kreduce.storage.threads import ahead

if TYPE_CHECKING:
    from concurrent.futures import Future

    from kreduce.inputs.archives.members import Members
    from kreduce.inputs.logged_tables.reading import LoggedParquet
    from kreduce.inputs.table_reader import TableReader

Splitter = Callable[[str, BinaryIO], Iterable[tuple[Any, Any]]]

_FILES_AHEAD = 16
_MEMBER_BUFFER = 64 << 10


class _OfASplitter(FileFormat):
    takes_archives = True


_OF_A_SPLITTER = _OfASplitter("")


@dataclass(frozen=True)
class Reader:
    """One input of a job."""

    options: InputSpec
    root: str  # where relative paths start
    format: FileFormat
    folder_columns: FolderColumns = field(default_factory=FolderColumns)
    column_names: Sequence[str] = ()
    memory: int = sys.maxsize  # what the process may hold
    logs: Mapping[str, bytes] = field(default_factory=dict)  # the schemas of its tables with a log
    skips_files: bool = False  # a damaged one is skipped whole, so one task must have all of it
    tables: "TableReader | None" = None  # reads in place of the format, for a TablePlan
    _begun: "dict[Piece, Future[BinaryIO]]" = field(default_factory=dict, compare=False)

    @property
    def opens_archives(self) -> bool:
        return not self.format.takes_archives

    @cached_property
    def logged_format(self) -> "LoggedParquet":
        from kreduce.inputs.logged_tables.reading import LoggedParquet

        return LoggedParquet(self.logs)

    def path_of(self, piece: Piece) -> str:
        return piece.url or resolve(self.root, piece.name)

    def format_of(self, piece: Piece) -> FileFormat:
        return self.logged_format if piece.logged else self.format.for_file(piece.name)

    def folders_of(self, piece: Piece) -> list[FolderColumn]:
        """A table's log has its files' partitions, whatever their folders are called."""
        return [] if piece.logged else self.folder_columns.of(piece.name)

    def cut_of(self, piece: Piece) -> Cut:
        if (
            self.skips_files
            or compression_of(piece.name)
            or piece.version.startswith(WITHOUT_RANGES)
        ):
            return Cut.NEVER
        if piece.members:
            return Cut.ANYWHERE if is_zip(piece.name) else Cut.NEVER
        return self.format_of(piece).cut(self.options.encoding)

    def files_of(self, piece: Piece) -> Iterator[Piece]:
        """The piece or, of an archive, its members. It is fastest to open each as it comes."""
        return self._members.of(piece) if piece.members else iter([piece])

    def read(
        self,
        pieces: Iterable[Piece],
        skip: Skip = refuse,
        splitter: Splitter | None = None,
        opened: Callable[[Piece, Position], object] = lambda *_: None,
        without: Container[str] = (),
    ) -> Iterator[Batch]:
        """The records of the pieces, in order. What a splitter raises passes through unchanged."""
        for piece in (piece for piece in pieces if piece.name not in without):
            if piece.members:
                opened(piece, self._members.position)
            for file in (file for file in self.files_of(piece) if file.name not in without):
                with self.open(file, skip) as source:
                    if not piece.members:
                        opened(piece, source.position)
                    yield from _split(source, splitter) if splitter else self._records(source)

    @contextmanager
    def open(self, piece: Piece, skip: Skip = refuse) -> Iterator[Source]:
        with ExitStack() as stack:
            if piece.member:
                stack.enter_context(self._blaming_changes(piece.member.archive))
                file = cast(BinaryIO, io.BufferedReader(self._members.open(piece), _MEMBER_BUFFER))
            else:
                file = stack.enter_context(self._open_file(piece))
            decompress = partial(content_of, piece, file, self.memory)
            content = self.format_of(piece).content(piece.name, file, decompress, stack)
            read_range = partial(self._read_range, piece)
            columns = self.folders_of(piece), self.column_names
            source = Source(piece, content, self.options, skip, read_range, *columns)
            source.position.follow(piece.start, piece.end, file, content)
            yield source

    def look_into(
        self, advance: Callable[[], None], files: list[Piece], look: Callable[[Source], Any]
    ) -> list[Any]:
        """What `look` finds in each file. It hears of no bad record."""

        def look_into_one(file: Piece) -> Any:
            advance()
            with self.open(file, _pass_over) as source:
                return look(source)

        # An archive is read in order.
        place = self.path_of(files[0]) if files and not any(file.member for file in files) else ""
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

    @cached_property
    def _members(self) -> "Members":
        from kreduce.inputs.archives.members import Members

        return Members(self._open_file, self.opens_archives, self.memory)

    @contextmanager
    def _open_file(self, piece: Piece) -> Iterator[BinaryIO]:
        with self._blaming_changes(piece):
            begun = self._begun.pop(piece, None)
            with begun.result() if begun else self._open_listed(piece) as file:
                yield file
            self._open_listed(piece).close()  # on a disk, it may have been written meanwhile

    def _open_listed(self, piece: Piece) -> BinaryIO:
        path = self.path_of(piece)
        return readable_at(path).open(path, Entry(path, piece.size, piece.version), piece.end)

    def _read_range(self, piece: Piece, start: int, size: int) -> bytes:
        assert not piece.member, "only a file that is cut is read by ranges"
        return readable_at(path := self.path_of(piece)).read(path, start, size)

    @contextmanager
    def _blaming_changes(self, piece: Piece) -> Iterator[None]:
        """If the file has changed, that is the likelier cause of any error."""
        try:
            yield
        except Exception as error:
            path = self.path_of(piece)
            listed = Entry(path, piece.size, piece.version)
            now = listed if piece.url else storage_at(path).stat(path)  # each answer was checked
            if not (isinstance(error, ChangedError) or now != listed):
                raise
            raise TaskError(
                Reason.INPUT_CHANGED,
                f"{piece.name} {'changed' if now else 'was removed'} while the job ran: "
                "run the job again when its input holds still",
                place=piece.name,
            ) from None

    def _records(self, source: Source) -> Iterator[Batch]:
        if self.tables:
            whole = source.piece._replace(start=0, end=source.piece.size)
            reopen = partial(self.open, whole, _pass_over)
            return self.tables.read(source, self.format_of(source.piece), reopen)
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
