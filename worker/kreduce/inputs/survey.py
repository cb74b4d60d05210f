"""What the plan finds out about an input before any task reads it."""

import io
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kreduce.formats.interface import FileFormat
from kreduce.formats.source import Piece
from kreduce.inputs.hive import FolderColumns
from kreduce.inputs.listing import list_input
from kreduce.inputs.reader import Reader, input_format
from kreduce.inputs.splitting import decompressed_size
from kreduce.model.formats import DEFAULT_INPUT, TABLE_INPUT, InputFormat
from kreduce.model.reasons import TaskError
from kreduce.model.settings import JobSettings, resolve
from kreduce.model.spec import InputSpec, Spec
from kreduce.model.table_options import TableOptions, TablePlan
from kreduce.model.warnings import warn
from kreduce.output.partition_types import noted_types
from kreduce.program import model

_LIKELY_RECORD = 256  # bytes


def check_inputs_match(spec: Spec, program: model.Program) -> None:
    """The job reads all inputs that it was given, and no other."""
    given, read = spec.all_inputs, {input.name: input for input in program.inputs}
    for name in (name for name in read if name not in given):
        how = f"--input {name}=PATH (inputs.{name})" if name else "a path with no name (input)"
        unread = [other or "one with no name" for other in given if other not in read]
        instead = f", in place of {', '.join(unread)}" if unread else ""
        raise model.invalid_job(f"{read[name].described} was not given: add {how}{instead}")
    for name in (name for name in given if name not in read):
        what = f"the input {name}" if name else f"the input with no name ({given[name].paths[0]})"
        raise model.invalid_job(
            f"{what} was given, and nothing that leads to an output reads it: leave it out,"
            f" or make Input({repr(name) if name else ''}) the source of a step"
        )


class Survey(NamedTuple):
    reader: Reader
    listed: list[Piece]
    files: list[Piece]  # those of them that are read
    size: int  # about that of their records in memory
    is_cut: bool
    tables: TablePlan | None = None


def survey_input(settings: JobSettings, input: model.Input, advance: Callable[[], None]) -> Survey:
    """Checks the options, chooses the format, and lists the files."""
    options, root = settings.spec.all_inputs[input.name], settings.root
    limit = settings.spec.limit
    with _naming(input):
        if input.splitter and options.format:
            problem = "the job reads its input with its own splitter: leave input.format out"
            raise model.invalid_job(problem)
        files, tops, is_cut = list_input(options.paths, root, advance, limit)
        format = input_format(options.format or input.format or _default_format(input, files))
        if misuse := _problem(options, format):
            raise model.invalid_job(misuse)
        if input.options and not format.is_table:
            raise model.invalid_job(
                f"`columns`, `where` and `schema` are for tables, and the input is read as"
                f" {format.name or 'the splitter says'}: give the Input format='rows'"
            )
    columns = FolderColumns()
    if tops and format.is_table:
        columns = FolderColumns.find(
            tops,
            (file.name for file in files),
            lambda folder: noted_types(resolve(root, folder or ".")),
        )
    reader = Reader(options, root, format, columns)
    by_format: dict[FileFormat, list[Piece]] = {}
    for file in files:
        by_format.setdefault(reader.format_of(file.name), []).append(file)
    _warn_of_unused_options(options, by_format)
    look_into = partial(reader.look_into, advance)
    names = [n for each, own in by_format.items() for n in each.survey(own, options, look_into)]
    reader = replace(reader, column_names=names)
    if not (format.is_table and (input.as_tables or input.options)):
        size = sum(map(decompressed_size, files))
        return Survey(reader, files, files, _within(limit, size), is_cut)
    from kreduce.inputs.table_survey import TableSurvey

    with _naming(input):
        survey = TableSurvey(reader, input.options or TableOptions(), files, look_into)
        size = sum(survey.decoded_size(file) or decompressed_size(file) for file in survey.files)
    return Survey(reader, files, survey.files, _within(limit, size), is_cut, survey.plan)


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


def _default_format(input: model.Input, files: list[Piece]) -> InputFormat | None:
    """The format of an input that names none. None stands for the job's splitter."""
    if input.splitter:
        return None
    if input.is_side and not input.options:
        from kreduce.formats.by_extension import is_table_file

        return TABLE_INPUT if any(is_table_file(file.name) for file in files) else DEFAULT_INPUT
    return TABLE_INPUT if input.as_tables or input.options else DEFAULT_INPUT


def _row_options(options: InputSpec) -> list[str]:
    """The options that are set, of those without which a CSV file gives other rows."""
    given = {
        "input.header (--header)": options.header,
        "input.skipRows (--skip-rows)": options.skip_rows,
        "input.quoting (--quoting)": options.quoting not in (None, "double"),
        "input.totalRow (--total-row)": options.total_row == "drop",
    }
    return list(filter(given.get, given))


def _problem(options: InputSpec, format: FileFormat) -> str | None:
    try:
        io.TextIOWrapper(io.BytesIO(), options.encoding)
    except LookupError:
        return f"unknown input.encoding {options.encoding!r}: use one like utf-8 or cp1252"
    if options.delimiter in ('"', "\r", "\n"):
        return "input.delimiter cannot be a quote or a line end"
    if options.delimiter == "\\" and options.quoting == "backslash":
        return "input.delimiter cannot be a backslash while input.quoting is"
    if options.header and len(set(options.header)) < len(options.header):
        return "input.header (--header) has a name twice: give each column a name of its own"
    if not format.takes_csv_options and (names := _row_options(options)):
        return (
            f"{names[0]} is for CSV, and this job reads {format.name or 'with a splitter'}: "
            "leave it out or, if the job takes rows, set input.format (--input-format) to csv"
        )
    return None


def _warn_of_unused_options(options: InputSpec, formats: Collection[FileFormat]) -> None:
    unused = []
    if not any(format.takes_csv_options for format in formats):
        names = _row_options(options) + ["input.delimiter (--delimiter)"] * bool(options.delimiter)
        unused += [(name, "CSV") for name in names]
    if options.encoding != "utf-8" and not any(format.is_text for format in formats):
        unused.append(("input.encoding (--encoding)", "text"))
    for name, kind in unused:
        advice = "leave it out, or check input.format (--input-format)"
        warn(f"unused-for-{kind}", f"{name} has no effect, as no file is read as {kind}: {advice}")
