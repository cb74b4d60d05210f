"""Checks the inputs and options that a job was started with against what its code reads."""

import io
from collections.abc import Collection

from kreduce.formats.interface import FileFormat
from kreduce.inputs.reader import Reader, input_format
from kreduce.model.paths import without_query
from kreduce.model.spec import InputSpec, Spec
from kreduce.model.warnings import warn
from kreduce.program import model


def check_inputs_match(spec: Spec, program: model.Program) -> None:
    """The job reads all inputs that it was given, and no other."""
    given, of_files = spec.all_inputs, [input for input in program.inputs if not input.items]
    read = {input.name for input in of_files}
    read |= {"" for name in read if spec.input_named(name) is spec.input}
    for input in of_files:
        if not (spec.input_named(name := input.name).paths or input.paths):
            how = f"--input {name}=PATH (inputs.{name})" if name else "a path with no name (input)"
            unread = [other or "one with no name" for other in given if other not in read]
            instead = f", in place of {', '.join(unread)}" if unread else ""
            raise model.invalid_job(f"{input.described} was not given: add {how}{instead}")
    for name in (name for name in given if name not in read):
        first = "".join(f" ({without_query(path)})" for path in given[name].paths[:1])
        what = f"the input {name}" if name else f"the input with no name{first}"
        if any(input.name == name for input in program.inputs):
            raise model.invalid_job(
                f"{what} was given, and the job has `items` for it: leave it out"
            )
        raise model.invalid_job(
            f"{what} was given, and nothing that leads to an output reads it: leave it out,"
            f" or make Input({repr(name) if name else ''}) the source of a step"
        )


def _row_options(options: InputSpec) -> list[str]:
    """The options that are set, of those without which a CSV file gives other rows."""
    given = {
        "input.header (--header)": options.header,
        "input.skipRows (--skip-rows)": options.skip_rows,
        "input.quoting (--quoting)": options.quoting not in (None, "double"),
        "input.totalRow (--total-row)": options.total_row == "drop",
    }
    return list(filter(given.get, given))


def problem_with_options(input: model.Input, reader: Reader) -> str | None:
    options, format = reader.options, reader.format
    read_as = format.name or "the splitter says"
    if input.options and not format.is_table:
        return (
            f"`columns`, `where` and `schema` are for tables, and the input is read as {read_as}:"
            " give the Input format='rows'"
        )
    if reader.logs and format.for_file("a.parquet") is not input_format("parquet"):
        return (
            f"a Delta or Iceberg table has rows, and the input is read as {read_as}: leave the"
            " format out, or make it rows or batches"
        )
    if options.version is not None and not reader.logs:
        return "input.version (--input-version) is for a Delta or Iceberg table: leave it out"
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


def warn_of_unused_options(options: InputSpec, formats: Collection[FileFormat]) -> None:
    unused = []
    if not any(format.takes_csv_options for format in formats):
        names = _row_options(options) + ["input.delimiter (--delimiter)"] * bool(options.delimiter)
        unused += [(name, "CSV") for name in names]
    if options.encoding != "utf-8" and not any(format.is_text for format in formats):
        unused.append(("input.encoding (--encoding)", "text"))
    if options.sheet and not any(".xlsx" in format.extensions for format in formats):
        unused.append(("input.sheet (--sheet)", "a workbook"))
    for name, kind in unused:
        advice = "leave it out, or check input.format (--input-format)"
        warn(f"unused-for-{kind}", f"{name} has no effect, as no file is read as {kind}: {advice}")
