"""What a file format is. docs/contributing.md shows how to add one.

A format's module is loaded by the plan of any job with tables, so it imports libraries only in its
methods.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol

from kreduce.arrow.pair_rows import PairRows
from kreduce.core import CallSink, Sink
from kreduce.formats.source import Batch, Piece, Source, add_folder_columns
from kreduce.model.spec import Compression, InputSpec

if TYPE_CHECKING:
    from kreduce.arrow.tables import Columns

# Opens each of some files, several at a time, and gives what the function finds in it.
LookInto = Callable[[list[Piece], Callable[[Source], Any]], list[Any]]
Read = Callable[[Source], Iterator[Batch]]
Write = Callable[[Any], None]


class Cut(Enum):
    """How a file that is not compressed can be shared among tasks."""

    NEVER = auto()
    ANYWHERE = auto()  # a reader gives the records that start between `piece.start` and `piece.end`
    AT_BORDERS = auto()  # only at the offsets that `borders` finds, by reading the file


class TableRequest(NamedTuple):
    """What a job wants of a table. A format may use it to read less, and need not."""

    columns: list[str] | None
    schema: Any  # a pyarrow.Schema of the declared columns, or None
    size: int  # of a batch, in bytes
    where: Any = None  # a pyarrow.compute.Expression
    where_fields: Sequence[Any] = ()
    planned: Any = None  # the struct of the input's columns, once that is known


class FileColumns(NamedTuple):
    columns: "dict[Columns, str]"  # each set of them, with the place where it first shows
    rows: int = 0  # in the file, if it tells
    names: Sequence[str] = ()  # of further columns, which were not requested
    is_partial: bool = False  # whether rows further down may have other columns
    problems: Mapping[str, str] = {}  # by column: why it cannot be read


class PartOptions(NamedTuple):
    compression: Compression | None
    separator: str
    schema: Any  # the declared pyarrow.Schema, or None
    workspace: str  # a local folder
    pair_rows: PairRows  # makes a row of a pair
    max_size: int = 0  # in bytes, or 0 for no limit
    writer: Callable[[BinaryIO, Iterator[Any]], None] | None = None  # the job's own
    advance: Callable[[], None] = lambda: None  # shows progress, for a `finish` that takes long


class PartColumns(Protocol):
    """The columns of a part. It equals another's if their files have the same."""

    @property
    def has_rows(self) -> bool: ...


class Part:
    """One file of an output, while it is written."""

    is_full = False  # whether it has reached `max_size`
    rest: Any = None  # what `write` or `finish` had no room for. The next part's `write` gets it

    def prepare(self, key: Any, value: Any) -> Any:
        """Checks a pair, and makes a copy of it for `write`. A table comes as `None, table`.

        The copy may be dropped, or be written to the next part.
        """
        raise NotImplementedError

    def write(self, prepared: Any) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Writes what is held back."""

    def pair_sink(self, guarded: Callable[[Write], Write]) -> Sink:
        """A format may have a faster sink than this. It must pass each write through `guarded`."""
        return CallSink(self.prepare, guarded(self.write))

    def table_sink(self, guarded: Callable[[Write], Write]) -> Sink:
        """The same for a TableStep, all of whose pairs are `None, batch`."""
        return CallSink(self.prepare, guarded(self.write))


class FileFormat:
    """A table needs only `extensions` and `read_rows`. Other records need only `read`."""

    extensions: tuple[str, ...] = ()  # of a table: by these, `rows` and `batches` know its files
    magic = b""  # of a table that is no text: how its files begin, for those with no extension
    is_text = False  # whether input.encoding applies
    takes_csv_options = False
    tells_its_columns = True  # or else a table's last row may have a new one
    takes_archives = False  # whether it gets an archive itself, and not each of its members
    gives_batches = False  # whether each of its records is a pyarrow.RecordBatch

    part_extension = ""
    inner_compressions: tuple[Compression, ...] = ()  # if it compresses inside a part, with these
    writes_rows = True  # whether a pair becomes a row, and not a line
    has_one_schema = False  # whether the commit must give all parts the same columns
    always_rolls_over = False  # whether a task has any number of parts, even with no `max_size`
    writes_empty_parts = True  # whether a part with no rows is a valid file
    has_log = False  # whether a log in the folder says which parts count, in place of `_SUCCESS`

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def is_table(self) -> bool:
        return bool(self.extensions)

    # Planning

    def for_file(self, name: str) -> "FileFormat":
        """The format that one file of the input has."""
        return self

    def survey(self, files: list[Piece], options: InputSpec, look_into: LookInto) -> list[str]:
        """May refuse an input's files before any work. Returns its Sources' `column_names`."""
        return []

    def cut(self, encoding: str) -> Cut:
        return Cut.NEVER

    def borders(self, source: Source, size: int, advance: Callable[[], None]) -> list[int]:
        """For Cut.AT_BORDERS: offsets about `size` apart, with the file's start and end."""
        raise NotImplementedError

    def columns(self, source: Source, request: TableRequest) -> FileColumns:
        """A table's columns, as far as the first `request.size` bytes tell."""
        from kreduce.arrow.tables import Columns

        first = next(self.read_batches(source), None)
        return FileColumns({Columns.of(first.values[0]): source.name} if first else {})

    # Reading

    def content(
        self, name: str, file: BinaryIO, decompress: Callable[[], BinaryIO], stack: ExitStack
    ) -> BinaryIO:
        """The file that readers get. `decompress` gives it by its extension's codec, if any."""
        return decompress()

    def read(self, source: Source) -> Iterator[Batch]:
        """The records that a mapper gets."""
        return (add_folder_columns(source.folder_columns, b) for b in self.read_rows(source))

    def read_rows(self, source: Source) -> Iterator[Batch]:
        """A table's rows, as dicts."""
        raise NotImplementedError

    def read_batches(self, source: Source) -> Iterator[Batch]:
        """The same rows. Each Batch holds one pyarrow.RecordBatch."""
        from kreduce.formats.row_batches import as_batches

        return (each for rows in self.read_rows(source) for each in as_batches(source, rows))

    def table_reader(self, request: TableRequest) -> Read:
        """One task's `read_batches`, for a TableStep or an Input with options."""
        return self.read_batches

    def may_have_decimal_commas(self, source: Source) -> bool:
        """Whether the file itself hints that `1.234` may be over a thousand."""
        return False

    def first_of(self, record: Any, most: int) -> tuple[Any, int]:
        """For a trial: a record cut to so many rows or lines, and how many it then has."""
        return record, 1

    # Writing

    def open_part(self, file: BinaryIO, options: PartOptions) -> AbstractContextManager[Part]:
        """`file` compresses by itself, unless the format has `inner_compressions`."""
        raise NotImplementedError

    def check_writable(self, schema: Any) -> None:
        """May refuse an output before any work. `schema` is its declared one, or None."""

    # With `has_one_schema`

    def part_columns(self, file: BinaryIO) -> PartColumns | None:
        """Those of a decompressed part, or None if it is damaged."""
        raise NotImplementedError

    def common_columns(self, parts: Sequence[Any]) -> PartColumns:
        """Those for all of a job's parts, given each one's in their order."""
        raise NotImplementedError

    def fitted_columns(self, own: Any, old: Sequence[Any], by: Sequence[str]) -> PartColumns:
        """Those that a job's parts must have beside `old` ones. Raises MisfitError.

        The columns `by` stand in the names of folders.
        """
        raise NotImplementedError

    def rewrite(
        self,
        old: BinaryIO,
        new: BinaryIO,
        columns: Any,
        compression: Compression | None,
        advance: Callable[[], None],
    ) -> None:
        """Copies a part's rows to one with those columns. The files are as for `open_part`."""
        raise NotImplementedError
