"""The formats `rows` and `batches`, which know each file's format by its extension."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, BinaryIO

from kreduce.formats import format_named
from kreduce.formats.compression import extension_of, last_extension
from kreduce.formats.decompression import for_random_access
from kreduce.formats.interface import Cut, FileColumns, FileFormat, LookInto, Read, TableRequest
from kreduce.formats.signatures import UNREADABLE_EXTENSIONS, refuse_unreadable
from kreduce.formats.source import Batch, Piece, Source, bad_input, refuse
from kreduce.model.formats import FORMATS
from kreduce.model.reasons import TaskError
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
        if extension_of(name) in (".warc", ".wet", ".wat"):
            advice = "read it in a plain Step, with input.format (--input-format) set to warc"
            raise bad_input(name, f"is a web archive, and no table: {advice}")
        if not last_extension(name):
            return self._by_content
        raise self.unknown(name)

    @cached_property
    def _by_content(self) -> FileFormat:
        return _ByContent(self)

    def unknown(self, name: str) -> TaskError:
        known = _by_extension()
        advice = "rename this file, or leave it out with a glob such as 'sales.zip/*.csv'"
        if not self.gives_batches:  # a job that expects batches would misread those formats' dicts
            # Text comes first, since it is what most often has a name such as `a.txt`.
            likely = sorted(set(known.values()), key=lambda each: (not each.is_text, each.name))
            *some, last = (each.name for each in likely)
            advice += f", or set input.format (--input-format) to {', '.join(some)} or {last}"
        problem = f"knows a table by its extension ({', '.join(sorted(known))})"
        return bad_input(name, f"the format {self.name} {problem}: {advice}")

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


class _ByContent(FileFormat):
    """For files with no extension, as Hive writes them: their first bytes tell the format."""

    is_table = True

    def __init__(self, owner: Rows) -> None:
        super().__init__(owner.name)
        self._owner = owner

    def _format_of(self, source: Source) -> FileFormat:
        for format in _by_extension().values():
            if format.magic and (source.head.startswith(format.magic) or not source.piece.size):
                return format
        raise self._owner.unknown(source.name)

    def survey(self, files: list[Piece], options: InputSpec, look_into: LookInto) -> list[str]:
        look_into(files[:1], self._format_of)
        return []

    def cut(self, encoding: str) -> Cut:
        return Cut.ANYWHERE

    def content(
        self, name: str, file: BinaryIO, decompress: Callable[[], BinaryIO], stack: ExitStack
    ) -> BinaryIO:
        return for_random_access(decompress(), stack)

    def columns(self, source: Source, request: TableRequest) -> FileColumns:
        return self._format_of(source).columns(source, request)

    def read_rows(self, source: Source) -> Iterator[Batch]:
        return self._read(source, lambda format: format.read_rows)

    def read_batches(self, source: Source) -> Iterator[Batch]:
        return self._read(source, lambda format: format.read_batches)

    def table_reader(self, request: TableRequest) -> Read:
        return lambda source: self._read(source, lambda format: format.table_reader(request))

    def _read(self, source: Source, reader_of: Callable[[FileFormat], Read]) -> Iterator[Batch]:
        """The plan may have cut the file anywhere. If its format cannot be, one task reads it."""
        format, piece = self._format_of(source), source.piece
        if format.cut(source.options.encoding) is not Cut.ANYWHERE:
            if piece.start:
                return iter(())
            source = replace(source, piece=piece._replace(end=piece.size))
        return reader_of(format)(source)


def tables_of_part(name: str, content: BinaryIO, size: int) -> Iterator[Any]:
    """The record batches of a file for which `is_table_file` holds, once it is decompressed."""
    whole = Piece(name, size, "", 0, size)
    source = Source(whole, content, InputSpec(paths=[]), refuse, lambda start, length: b"")
    return (each.values[0] for each in _by_extension()[extension_of(name)].read_batches(source))


def is_binary_table(name: str) -> bool:
    return is_table_file(name) and not _by_extension()[extension_of(name)].is_text
