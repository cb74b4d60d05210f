"""Finds the damaged files that `maxBadFiles` lets a job skip, before their records count."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kreduce.formats.interface import TableRequest
from kreduce.formats.source import MisfitValueError, Piece, Skip, Source
from kreduce.inputs.reader import Reader
from kreduce.model.reasons import Reason, TaskError

MOST_SURVEYED = 1 << 20  # bytes of a file's start, from which the plan takes its columns
_FOR_COLUMNS = TableRequest(None, None, MOST_SURVEYED)


class Checked(NamedTuple):
    sound: list[Piece]  # the file, or an archive's members
    damaged: dict[str, TaskError]  # by name


def is_damage(error: TaskError) -> bool:
    """A value that does not fit the job's types is no fault of its file."""
    return error.reason is Reason.BAD_INPUT and not isinstance(error, MisfitValueError)


def check_files(reader: Reader, piece: Piece, check: Callable[[Piece], None]) -> Checked:
    """An archive that cannot be read to its end counts as one file, with all its members."""
    found = Checked([], {})
    try:
        for file in reader.files_of(piece):
            try:
                check(file)
                found.sound.append(file)
            except TaskError as error:
                if not is_damage(error):
                    raise
                found.damaged[file.name] = error
    except TaskError as error:
        if not is_damage(error):
            raise
        return Checked([], {piece.name: error})
    return found


def check_start(reader: Reader, as_tables: bool, advance: Callable[[], None], file: Piece) -> None:
    """Reads as much as the plan does. So a task skips each file that the plan has left out."""
    format, look_into = reader.format_of(file), partial(reader.look_into, advance)
    format.survey([file], reader.options, look_into)
    if as_tables and file.size:
        look_into([file], lambda source: format.columns(source, _FOR_COLUMNS))


def check_whole(reader: Reader, skip: Skip, advance: Callable[[], None], file: Piece) -> None:
    """A splitter is job code, and runs once. So its files are only decompressed."""
    check_start(reader, bool(reader.tables), advance, file)
    if reader.format.name:
        for _ in reader.read([file], skip):
            advance()
    else:
        reader.look_into(advance, [file], partial(_read_to_end, advance))


def _read_to_end(advance: Callable[[], None], source: Source) -> None:
    while source.file.read(1 << 20):
        advance()
