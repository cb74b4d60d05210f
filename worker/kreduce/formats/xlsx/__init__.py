"""The format `xlsx`: one sheet of an Excel workbook, with a header row."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import Any, BinaryIO

from kreduce.formats.decompression import for_random_access
from kreduce.formats.headed import HeadedFormat, Header
from kreduce.formats.interface import FileColumns, LookInto, Part, PartOptions, Read, TableRequest
from kreduce.formats.source import Batch, Piece, Source
from kreduce.model.extras import require
from kreduce.model.spec import Compression, InputSpec

_EVERYTHING = TableRequest(None, None, 4 << 20)


class Xlsx(HeadedFormat):
    extensions = (".xlsx", ".xlsm")
    takes_csv_options = always_rolls_over = True
    part_extension = ".xlsx"

    def survey(self, files: list[Piece], options: InputSpec, look_into: LookInto) -> list[str]:
        require("python_calamine", "reading xlsx", "python-calamine")
        return []

    def content(
        self, name: str, file: BinaryIO, decompress: Callable[[], BinaryIO], stack: ExitStack
    ) -> BinaryIO:
        return for_random_access(decompress(), stack)

    def columns(self, source: Source, request: TableRequest) -> FileColumns:
        from kreduce.formats.xlsx.reading import read_columns

        return read_columns(source)

    def read_rows(self, source: Source) -> Iterator[Batch]:
        from kreduce.formats.xlsx.reading import read_rows

        return read_rows(source)

    def read_batches(self, source: Source) -> Iterator[Batch]:
        return self.table_reader(_EVERYTHING)(source)

    def table_reader(self, request: TableRequest) -> Read:
        from kreduce.formats.xlsx.reading import read_batches

        return lambda source: read_batches(source, request)

    def check_writable(self, schema: Any) -> None:
        require("xlsxwriter", "writing xlsx", "XlsxWriter")
        require("python_calamine", "writing xlsx", "python-calamine")  # to add a column to a part

    def open_part(self, file: BinaryIO, options: PartOptions) -> AbstractContextManager[Part]:
        from kreduce.formats.xlsx.writing import XlsxPart

        return XlsxPart(file, options)

    def part_columns(self, file: BinaryIO) -> Header | None:
        from kreduce.formats.xlsx.writing import part_header

        return part_header(file)

    def rewrite(
        self,
        old: BinaryIO,
        new: BinaryIO,
        columns: Header,
        compression: Compression | None,
        advance: Callable[[], None],
    ) -> None:
        from kreduce.formats.xlsx.writing import rewrite

        rewrite(old, new, columns, advance)
