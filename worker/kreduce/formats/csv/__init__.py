"""The format `csv`: a header row, then rows of strings."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import BinaryIO

from kreduce.arrow.names import common_names
from kreduce.formats.csv import header, rows
from kreduce.formats.csv.parts import FirstRows
from kreduce.formats.csv.top import stands_above_data
from kreduce.formats.headed import HeadedFormat, Header
from kreduce.formats.interface import Cut, FileColumns, LookInto, Part, PartOptions, TableRequest
from kreduce.formats.source import Batch, Piece, Source
from kreduce.formats.text import can_cut
from kreduce.model.reasons import TaskError
from kreduce.model.spec import Compression, InputSpec

_HEADERS_TO_COMPARE = 16  # spread over the input
_DECIMAL_COMMA = re.compile(r"-?[\d.]*\d,(\d\d?|\d{4,})")


class Csv(HeadedFormat):
    extensions = (".csv", ".tsv")
    is_text = takes_csv_options = True
    part_extension = ".csv"

    def survey(self, files: list[Piece], options: InputSpec, look_into: LookInto) -> list[str]:
        files = [file for file in files if file.size]
        if len(files) < 2 or options.header:
            return []
        last, steps = len(files) - 1, _HEADERS_TO_COMPARE - 2
        sample = [files[at] for at in sorted({1, *(last * n // steps for n in range(steps + 1))})]
        headers, first_rows = look_into(sample, _readable_header), FirstRows()
        for file, found in zip(sample, headers, strict=True):
            if found and found.names and options.skip_rows is None:
                is_sure = found.is_own or stands_above_data(found.names, found.rows)
                first_rows.add(file.name, found.names, is_sure)
        tables = [found.names for found in headers if found]
        known = common_names(tables)
        all_agree = sample == files and len(known) == len(set().union(*tables))
        return [] if all_agree else known

    def may_have_decimal_commas(self, source: Source) -> bool:
        found = header.read_header(source)
        cells = (cell for row in found.rows for cell in row.cells)
        return found.dialect.delimiter == ";" or any(map(_DECIMAL_COMMA.fullmatch, cells))

    def cut(self, encoding: str) -> Cut:
        return Cut.AT_BORDERS if can_cut(encoding) else Cut.NEVER

    def borders(self, source: Source, size: int, advance: Callable[[], None]) -> list[int]:
        return rows.row_borders(source, size, advance)

    def columns(self, source: Source, request: TableRequest) -> FileColumns:
        import pyarrow as pa

        from kreduce.arrow.tables import Columns

        fields = [(name, pa.string()) for name in header.read_header(source).names]
        return FileColumns({Columns(pa.struct(fields)): source.name})

    def read_rows(self, source: Source) -> Iterator[Batch]:
        return rows.read_rows(source)

    def read_batches(self, source: Source) -> Iterator[Batch]:
        from kreduce.formats.csv.batches import read_batches

        return read_batches(source)

    def open_part(self, file: BinaryIO, options: PartOptions) -> AbstractContextManager[Part]:
        from kreduce.formats.csv.writing import CsvPart

        return CsvPart(file, options)

    def part_columns(self, file: BinaryIO) -> Header:
        from kreduce.formats.csv.writing import part_header

        return part_header(file)

    def rewrite(
        self,
        old: BinaryIO,
        new: BinaryIO,
        columns: Header,
        compression: Compression | None,
        advance: Callable[[], None],
    ) -> None:
        from kreduce.formats.csv.writing import rewrite

        rewrite(old, new, columns, advance)


def _readable_header(source: Source) -> header.Header | None:
    with suppress(TaskError):  # the file's task will report it
        return header.read_header(source)
    return None
