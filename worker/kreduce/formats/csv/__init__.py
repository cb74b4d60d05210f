"""The format `csv`: a header row, then rows of strings."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from kreduce.formats.csv import header, rows
from kreduce.formats.interface import Cut, FileColumns, FileFormat, OpenFile, TableRequest
from kreduce.formats.source import Batch, Piece, Source
from kreduce.formats.text import can_cut
from kreduce.model.reasons import TaskError
from kreduce.model.spec import InputSpec

_HEADERS_TO_COMPARE = 8  # if the parts of a table have no header, any few of them show it


class Csv(FileFormat):
    extensions = (".csv", ".tsv")
    is_text = takes_csv_options = True

    def check_files(self, files: list[Piece], options: InputSpec, open_file: OpenFile) -> None:
        files = [file for file in files if file.size]
        if len(files) < 2 or options.header:
            return
        last, steps = len(files) - 1, _HEADERS_TO_COMPARE - 2
        headers = []
        for index in sorted({1, *(last * step // steps for step in range(steps + 1))}):
            with suppress(TaskError), open_file(files[index]) as source:  # its task will report it
                headers.append((source.name, header.read_header(source).names))
        header.compare_headers(headers)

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
