"""What the plan finds out about an input before any task reads it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from kreduce.formats.interface import FileFormat
from kreduce.formats.source import Piece
from kreduce.inputs.damage import check_files, check_start
from kreduce.inputs.hive import FolderColumns
from kreduce.inputs.items import ITEMS, MAX_ITEMS, ItemReader, item_pieces, take
from kreduce.inputs.listing import Listing, list_input
from kreduce.inputs.logged_tables.finding import LoggedTables, Snapshots
from kreduce.inputs.options import problem_with_options, warn_of_unused_options
from kreduce.inputs.reader import Reader, input_format
from kreduce.inputs.splitting import decompressed_size
from kreduce.model.formats import DEFAULT_INPUT, TABLE_INPUT
from kreduce.model.reasons import TaskError
from kreduce.model.settings import JobSettings
from kreduce.model.spec import InputSpec, allows_any
from kreduce.model.table_options import TableOptions, TablePlan
from kreduce.output.partition_types import noted_types
from kreduce.program import model
from kreduce.storage import map_concurrently

_LIKELY_RECORD = 256  # bytes


class Survey(NamedTuple):
    reader: Reader
    listed: list[Piece]
    files: list[Piece]  # those of them that are read
    size: int  # about that of their records in memory
    is_cut: bool
    tables: TablePlan | None = None
    table_folders: Sequence[str] = ()  # of the Delta tables that it reads, be it no file of them
    holds_code: bool = False  # whether its items name functions or classes


def survey_input(
    settings: JobSettings, input: model.Input, advance: Callable[[], None], snapshots: Snapshots
) -> Survey:
    """Checks the options, chooses the format, and lists the files."""
    options, limit = settings.spec.input_named(input.name), settings.spec.limit
    logged = LoggedTables(settings.root, advance, options.version, input.options, limit, snapshots)
    with _naming(input):
        reader, (listed, tops, is_cut) = _list(settings, input, advance, logged)
        as_tables = reader.format.is_table and bool(input.as_tables or input.options or reader.logs)
        files = _files_to_survey(reader, listed, as_tables, advance)
    if tops and reader.format.is_table:
        columns = FolderColumns.find(
            tops,
            (file.name for file in files if not file.logged),
            lambda folder: noted_types(settings.resolve(folder or ".")),
        )
        reader = replace(reader, folder_columns=columns)
    by_format: dict[FileFormat, list[Piece]] = {} if files else {reader.format: []}
    for file in files:
        by_format.setdefault(reader.format_of(file), []).append(file)
    warn_of_unused_options(options, by_format)
    look_into = partial(reader.look_into, advance)
    names = [n for each, own in by_format.items() for n in each.survey(own, options, look_into)]
    reader = replace(reader, column_names=names)
    if not as_tables:
        size = sum(map(decompressed_size, listed))
        return Survey(reader, listed, listed, _within(limit, size), is_cut)
    from kreduce.inputs.table_survey import TableSurvey

    with _naming(input):
        survey = TableSurvey(reader, input.options or TableOptions(), files, look_into)
        size = sum(survey.decoded_size(file) or decompressed_size(file) for file in survey.files)
    wanted = _without(listed, set(files) - set(survey.files))
    return Survey(reader, listed, wanted, _within(limit, size), is_cut, survey.plan, logged.folders)


def _without(listed: list[Piece], ruled_out: set[Piece]) -> list[Piece]:
    """`where` rules files out by their folders, so an archive need only know those."""
    folders: dict[Piece, set[str]] = {}
    for file in ruled_out:
        if file.member:
            folders.setdefault(file.member.archive, set()).add(file.name.rpartition("/")[0])
    kept = (file for file in listed if file not in ruled_out)
    return [file._replace(ruled_out=tuple(sorted(folders.get(file, ())))) for file in kept]


def survey_items(settings: JobSettings, input: model.Input, capacity: int) -> Survey:
    spec = settings.spec
    pieces, holds_code = item_pieces(input, capacity, spec.limit, bool(spec.cache))
    reader = ItemReader(InputSpec(), settings.root, ITEMS)
    return Survey(
        reader, [], pieces, sum(piece.size for piece in pieces), False, holds_code=holds_code
    )


def _list(
    settings: JobSettings, input: model.Input, advance: Callable[[], None], tables: LoggedTables
) -> tuple[Reader, Listing]:
    spec, root = settings.spec, settings.root
    options = spec.input_named(input.name)
    if input.splitter and options.format:
        problem = "the job reads its input with its own splitter: leave input.format out"
        raise model.invalid_job(problem)
    asked = options.format or input.format
    format = input_format(None if input.splitter else asked or DEFAULT_INPUT)
    reader = Reader(options, root, format, skips_files=allows_any(spec.max_bad_files))
    listing = list_input(options.paths or _own_paths(input), reader, advance, spec.limit, tables)
    reader = replace(reader, logs=tables.schemas)
    if not (asked or input.splitter) and _is_read_as_rows(input, reader, listing.files):
        reader = replace(reader, format=input_format(TABLE_INPUT))
    if misuse := problem_with_options(input, reader):
        raise model.invalid_job(misuse)
    return reader, listing


def _own_paths(input: model.Input) -> list[str]:
    assert input.paths
    paths = take(input.paths, "paths", input, os.fspath, MAX_ITEMS + 1)
    if not all(paths):
        raise model.invalid_job("`paths` has one that is empty: leave it out")
    return list(map(os.path.expanduser, paths))


def _files_to_survey(
    reader: Reader, listed: list[Piece], as_tables: bool, advance: Callable[[], None]
) -> list[Piece]:
    """Of tables, the plan must see an archive's members too, and no file that will be skipped."""
    if not reader.format.is_table:
        return [file for file in listed if not file.members]
    if not reader.skips_files:
        files = []
        for file in chain.from_iterable(map(reader.files_of, listed)):
            advance()
            files.append(file)
        return files
    check = partial(check_files, reader, check=partial(check_start, reader, as_tables, advance))
    place = "" if any(file.members for file in listed) or not listed else reader.path_of(listed[0])
    return [file for each in map_concurrently(place, check, listed) for file in each.sound]


def _within(limit: int | None, size: int) -> int:
    return min(size, limit * _LIKELY_RECORD) if limit else size


@contextmanager
def _naming(input: model.Input) -> Iterator[None]:
    try:
        yield
    except TaskError as error:
        if input.name:
            error.message = f"{input.described}: {error.message}"
        raise


def _is_read_as_rows(input: model.Input, reader: Reader, files: list[Piece]) -> bool:
    """For an input that names no format. Any other is read as lines."""
    if input.is_side and not (input.options or reader.logs):
        from kreduce.formats.by_extension import is_table_file

        return any(is_table_file(file.name) for each in files for file in reader.files_of(each))
    return bool(input.as_tables or input.options or reader.logs)
