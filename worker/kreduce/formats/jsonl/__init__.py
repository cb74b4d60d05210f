"""The format `jsonl`: one JSON value on each line. As a table, a file may also be one array."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO

from kreduce.arrow.pair_rows import is_many_rows, table_rows
from kreduce.formats.compression import compression_of
from kreduce.formats.interface import FileColumns, Part, PartOptions, Read, TableRequest
from kreduce.formats.json_text import as_json
from kreduce.formats.jsonl import lines
from kreduce.formats.lines import Lines, LinesPart
from kreduce.formats.source import Batch, Source, add_folder_columns
from kreduce.formats.text import BLOCK_SIZE


class JsonLines(Lines):
    extensions = (".jsonl", ".ndjson", ".json")
    part_extension = ".jsonl"
    tells_its_columns = False

    def columns(self, source: Source, request: TableRequest) -> FileColumns:
        from kreduce.arrow.tables import Columns
        from kreduce.formats.jsonl.batches import JsonReader

        blocks = lines.read_rows(source, request.size)
        if not (rows := next(blocks, None)):
            return FileColumns({})
        found = FileColumns({}, names=[*dict.fromkeys(name for row in rows.values for name in row)])
        for batch in JsonReader(request).convert(source, rows):
            found.columns.setdefault(Columns.of(batch.values[0]), batch.place(0))
        is_large = not compression_of(source.name) and source.piece.size > 8 * request.size
        return found._replace(is_partial=is_large or next(blocks, None) is not None)

    def read(self, source: Source) -> Iterator[Batch]:
        return (add_folder_columns(source.folder_columns, b) for b in lines.read_values(source))

    def read_rows(self, source: Source) -> Iterator[Batch]:
        return lines.read_rows(source)

    def read_batches(self, source: Source) -> Iterator[Batch]:
        from kreduce.formats.row_batches import as_batches

        blocks = lines.read_rows(source, BLOCK_SIZE)
        return (batch for rows in blocks for batch in as_batches(source, rows))

    def table_reader(self, request: TableRequest) -> Read:
        from kreduce.formats.jsonl.batches import JsonReader

        return JsonReader(request).read

    def open_part(self, file: BinaryIO, options: PartOptions) -> AbstractContextManager[Part]:
        return nullcontext(_JsonPart(file, options))


class _JsonPart(LinesPart):
    def __init__(self, file: BinaryIO, options: PartOptions) -> None:
        super().__init__(file, options)
        self._pair_rows = options.pair_rows

    def prepare(self, key: Any, value: Any) -> bytes:
        if is_many_rows(key, value):
            return b"".join([as_json(row) + b"\n" for row in table_rows(value)])
        return as_json(self._pair_rows.row_of(key, value)) + b"\n"
