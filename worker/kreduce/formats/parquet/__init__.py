"""The format `parquet`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, BinaryIO

from kreduce.formats.compression import last_extension
from kreduce.formats.damage import refuse_empty
from kreduce.formats.decompression import for_random_access
from kreduce.formats.interface import (
    Cut,
    FileColumns,
    FileFormat,
    LookInto,
    Part,
    PartColumns,
    PartOptions,
    Read,
    TableRequest,
)
from kreduce.formats.signatures import UNREADABLE_EXTENSIONS, check_signature
from kreduce.formats.source import Batch, Piece, Source, head_of
from kreduce.model.spec import Compression, InputSpec


class Parquet(FileFormat):
    extensions = (".parquet", ".pq", ".parq")
    magic = b"PAR1"
    part_extension = ".parquet"
    inner_compressions = ("zstd", "gzip")
    has_one_schema = True

    def survey(self, files: list[Piece], options: InputSpec, look_into: LookInto) -> list[str]:
        refuse_empty(files, "Parquet")
        return []

    def cut(self, encoding: str) -> Cut:
        return Cut.ANYWHERE

    def columns(self, source: Source, request: TableRequest) -> FileColumns:
        from kreduce.formats.parquet.reading import read_columns

        return read_columns(source, request)

    def content(
        self, name: str, file: BinaryIO, decompress: Callable[[], BinaryIO], stack: ExitStack
    ) -> BinaryIO:
        if last_extension(name) in UNREADABLE_EXTENSIONS:
            check_signature(name, head_of(file), expected="parquet")
        return for_random_access(decompress(), stack)

    def read_rows(self, source: Source) -> Iterator[Batch]:
        from kreduce.formats.parquet.reading import read_rows

        return read_rows(source) if source.piece.size else iter(())

    def read_batches(self, source: Source) -> Iterator[Batch]:
        from kreduce.formats.parquet.reading import read_batches

        return read_batches(source) if source.piece.size else iter(())

    def table_reader(self, request: TableRequest) -> Read:
        from kreduce.formats.parquet.reading import read_batches

        return lambda source: read_batches(source, request) if source.piece.size else iter(())

    def open_part(self, file: BinaryIO, options: PartOptions) -> AbstractContextManager[Part]:
        from kreduce.formats.parquet.part import ParquetPart

        return ParquetPart(file, options)

    def part_columns(self, file: BinaryIO) -> PartColumns | None:
        from kreduce.formats.parquet.part import schema_of

        return schema_of(file)

    def common_columns(self, parts: Sequence[Any]) -> PartColumns:
        from kreduce.formats.parquet.part import common_schema

        return common_schema(parts)

    def fitted_columns(self, own: Any, old: Sequence[Any], by: Sequence[str]) -> PartColumns:
        from kreduce.formats.parquet.schema import fit_to_old

        return fit_to_old(own, old, by)

    def rewrite(
        self,
        old: BinaryIO,
        new: BinaryIO,
        columns: Any,
        compression: Compression | None,
        advance: Callable[[], None],
    ) -> None:
        from kreduce.formats.parquet.part import rewrite

        rewrite([old], new, columns, compression, advance)
