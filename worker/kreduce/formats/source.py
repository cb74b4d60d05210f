"""What every reader is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

from kreduce.formats.position import Position
from kreduce.model.place import Place
from kreduce.model.reasons import Reason, TaskError
from kreduce.model.spec import InputSpec

MAX_RECORD = 64 << 20  # characters in a line or a CSV row
MAX_WHOLE_FILE = 1 << 30  # bytes in a file that is one record
HEAD_SIZE = 512  # bytes that tell what kind of file this is
_BATCH_BYTES, _BATCH_RECORDS = 256 << 10, 256


class Piece(NamedTuple):
    """The records of a file that start in a range of its bytes."""

    name: str  # as the user's pattern spelled it
    size: int
    version: str
    start: int
    end: int
    url: str = ""  # with its query, which the name leaves out
    members: tuple[str, ...] = ()  # of an archive: the patterns of the members that are read
    logged: bytes = b""  # what a table's log says of the file
    items: bytes = b""  # those of an Input that has its own, in place of a file
    ruled_out: tuple[str, ...] = ()  # an archive's folders in which `where` matches no row
    member: "Member | None" = None

    def holds(self, offset: int) -> bool:
        """The last piece has no end, since `size` is that of a file before it is decompressed."""
        return self.start <= offset and (offset < self.end or self.end == self.size)


class Member(NamedTuple):
    """Where a file lies in an archive. No plan holds this."""

    archive: Piece
    number: int


class Batch(NamedTuple):
    key: Any  # of every record here: the file's path, unless a splitter chose another
    values: list[Any]
    # Names the file and line of values[i], or of a table's row i. It may have to read for that.
    place: Callable[[int], str]
    left_out: int = 0  # rows that were read, and that `where` did not want


class FolderColumn(NamedTuple):
    """What a folder such as `year=2024` says of every row below it."""

    name: str
    text: str | None
    type: str  # by its name in `arrow/folder_types.py`
    value: Any  # in a row


# Is given a record that cannot be read, and its text. It may raise the error.
Skip = Callable[[TaskError, str], None]
Record = tuple[int, Any, int]  # its number in the file, its value, and its size in bytes


@dataclass
class Source:
    piece: Piece
    file: BinaryIO  # decompressed
    options: InputSpec
    skip: Skip
    read_range: Callable[[int, int], bytes]  # leaves `file` where it is
    folder_columns: Sequence[FolderColumn] = ()
    column_names: Sequence[str] = ()  # how to spell them, if the input's files differ in case
    parse_float: Callable[[str], float] | None = None  # for JSON, in place of `float`
    position: Position = field(default_factory=Position)

    @property
    def name(self) -> str:
        return self.piece.name

    @cached_property
    def head(self) -> bytes:
        """The first bytes of the file, wherever the piece is. Ask before reading from `file`."""
        return self.read_range(0, HEAD_SIZE) if self.piece.start else head_of(self.file)


def from_row(start: int, place: Callable[[int], str]) -> Callable[[int], str]:
    """The places of a batch's rows from `start` on."""
    return (lambda row: place(start + row)) if start else place


def of_rows(kept: Sequence[int], place: Callable[[int], str]) -> Callable[[int], str]:
    """The places of those rows of a batch whose indexes are `kept`."""
    return lambda row: place(kept[row])


def places_after(piece: Piece, before: int) -> Callable[[int], str]:
    """The places of a batch's rows, where only the `before` rows of its own piece are counted."""
    after = f" after byte {piece.start}" if piece.start else ""
    return lambda row: Place(piece.name, "row", before + row + 1, after)


def in_batches(source: Source, records: Iterable[Record]) -> Iterator[Batch]:
    """Gathers records whose sizes differ widely."""

    def batch() -> Batch:
        own = numbers
        return Batch(source.name, values, lambda at: Place(source.name, "record", own[at]))

    numbers: list[int] = []
    values, held = [], 0
    for number, value, size in records:
        numbers.append(number)
        values.append(value)
        held += size
        if held >= _BATCH_BYTES or len(values) == _BATCH_RECORDS:
            yield batch()
            numbers, values, held = [], [], 0
    if values:
        yield batch()


def head_of(file: BinaryIO) -> bytes:
    file.seek(0)
    head = file.read(HEAD_SIZE)
    file.seek(0)
    return head


def refuse(error: TaskError, record: str) -> None:
    raise error


def bad_input(place: str, problem: str) -> TaskError:
    return TaskError(Reason.BAD_INPUT, f"{place}: {problem}", place=place)


class MisfitValueError(TaskError):
    """A record that is whole in its file, and does not fit the way in which the job reads it."""

    def __init__(self, place: str, problem: str) -> None:
        super().__init__(Reason.BAD_INPUT, f"{place}: {problem}", place=place)


class DamagedFileError(TaskError):
    """A file that is broken, and not one that needs an option. `maxBadFiles` may skip it."""

    def __init__(self, place: str, problem: str) -> None:
        super().__init__(Reason.BAD_INPUT, f"{place}: {problem}", place=place)


def is_from_content(error: Exception) -> bool:
    """Each library has errors of its own for a bad file, but only the storage's have an errno."""
    return not (isinstance(error, MemoryError | TaskError) or getattr(error, "errno", None))


def too_large(place: str, problem: str) -> TaskError:
    return TaskError(Reason.LIMIT_EXCEEDED, f"{place}: {problem}", place=place)


def add_folder_columns(columns: Sequence[FolderColumn], batch: Batch) -> Batch:
    """A row's own value stays. In the format `jsonl`, a value that is no object stays as it is."""
    for name, _, _, value in columns:
        for row in batch.values:
            if isinstance(row, dict):
                row.setdefault(name, value)
    return batch
