"""The formats `rows` and `batches`, which know each file's format by its extension."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from kreduce.formats import format_named
from kreduce.formats.compression import extension_of, last_extension
from kreduce.formats.interface import FileFormat
from kreduce.formats.signatures import UNREADABLE_EXTENSIONS, refuse_unreadable
from kreduce.formats.source import Batch, Source, bad_input
from kreduce.model.formats import FORMATS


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
