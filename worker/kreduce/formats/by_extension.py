"""The formats `rows` and `batches`, which know each file's format by its extension."""

from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO

from kreduce.formats import format_named
from kreduce.formats.compression import extension_of, last_extension
from kreduce.formats.interface import FileFormat
from kreduce.formats.signatures import UNREADABLE_EXTENSIONS, refuse_unreadable
from kreduce.formats.source import Batch, Piece, Source, bad_input, refuse
from kreduce.model.formats import FORMATS
from kreduce.model.spec import InputSpec


@cache
def _by_extension() -> dict[str, FileFormat]:
    formats = (format_named(name) for name, (_, use) in FORMATS.items() if "r" in use)
    return {extension: each for each in formats for extension in each.extensions}


def is_table_file(name: str) -> bool:
    return extension_of(name) in _by_extension()


class Rows(FileFormat):
    is_table = takes_csv_options = True

    def for_file(self, name: str) -> FileFormat:
        known = _by_extension()
        if format := known.get(extension_of(name)):
            return format
        if what := UNREADABLE_EXTENSIONS.get(last_extension(name)):
            refuse_unreadable(name, what)
        advice = "rename this file, or leave it out"
        if not self.gives_batches:  # a job that expects batches would misread those formats' dicts
            *some, last = sorted({each.name for each in known.values()})
            advice += f", or set input.format (--input-format) to {', '.join(some)} or {last}"
        problem = f"knows a table by its extension ({', '.join(sorted(known))})"
        raise bad_input(name, f"the format {self.name} {problem}: {advice}")

    def read_rows(self, source: Source) -> Iterator[Batch]:
        return self.for_file(source.name).read_rows(source)


class Batches(Rows):
    gives_batches = True

    def read(self, source: Source) -> Iterator[Batch]:
        from kreduce.formats.row_batches import with_folder_columns

        for batch in self.for_file(source.name).read_batches(source):
            rows = with_folder_columns(batch.values[0], source.folder_columns)
            yield batch._replace(values=[rows])

    def first_of(self, record: Any, most: int) -> tuple[Any, int]:
        return record.slice(0, most), min(most, len(record))


def tables_of_part(name: str, content: BinaryIO, size: int) -> Iterator[Any]:
    """The record batches of a file for which `is_table_file` holds, once it is decompressed."""
    whole = Piece(name, size, "", 0, size)
    source = Source(whole, content, InputSpec(paths=[]), refuse, lambda start, length: b"")
    return (each.values[0] for each in _by_extension()[extension_of(name)].read_batches(source))


def is_binary_table(name: str) -> bool:
    return is_table_file(name) and not _by_extension()[extension_of(name)].is_text
