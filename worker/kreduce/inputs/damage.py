"""Finds the damaged files that `maxBadFiles` lets a job skip, before their records count."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kreduce.formats.interface import TableRequest
from kreduce.formats.source import DamagedFileError, MisfitValueError, Piece, Source
from kreduce.inputs.reader import Reader
from kreduce.model.reasons import TaskError

MOST_SURVEYED = 1 << 20  # bytes of a file's start, from which the plan takes its columns
_FOR_COLUMNS = TableRequest(None, None, MOST_SURVEYED)


class Checked(NamedTuple):
    sound: list[Piece]  # the file, or an archive's members
    damaged: dict[str, TaskError]  # by name


def check_files(reader: Reader, piece: Piece, check: Callable[[Piece], None]) -> Checked:
    """An archive that cannot be read to its end counts as one file, with all its members."""
    found = Checked([], {})
    try:
        for file in reader.files_of(piece):
            try:
                check(file)
                found.sound.append(file)
            except DamagedFileError as error:
                found.damaged[file.name] = error
    except DamagedFileError as error:
        return Checked([], {piece.name: error})
    return found


def check_start(reader: Reader, as_tables: bool, advance: Callable[[], None], file: Piece) -> None:
    """Reads as much as the plan does. So a task skips each file that the plan has left out."""
    format, look_into = reader.format_of(file), partial(reader.look_into, advance)
    format.survey([file], reader.options, look_into)
    if as_tables and file.size:
        look_into([file], lambda source: format.columns(source, _FOR_COLUMNS))


def check_whole(
    reader: Reader, skips_records: bool, advance: Callable[[], None], file: Piece
) -> None:
    """A splitter is job code, and runs once. So its files are only decompressed."""

    def skip(error: TaskError, record: str) -> None:
        # A value that does not fit the job's types is no fault of its file.
        if not (skips_records or isinstance(error, MisfitValueError)):
            raise DamagedFileError(error.place, error.message.removeprefix(f"{error.place}: "))

    check_start(reader, bool(reader.tables), advance, file)
    if reader.format.name:
        for _ in reader.read([file], skip):
            advance()
    else:
        reader.look_into(advance, [file], partial(_read_to_end, advance))


def _read_to_end(advance: Callable[[], None], source: Source) -> None:
    while source.file.read(1 << 20):
        advance()
