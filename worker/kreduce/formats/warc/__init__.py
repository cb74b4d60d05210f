"""The format `warc`, by way of FastWARC. WET and WAT files are WARC files too."""

from collections.abc import Iterator

from kreduce.formats.interface import FileFormat, LookInto
from kreduce.formats.source import Batch, Piece, Source, in_batches
from kreduce.model.extras import require
from kreduce.model.spec import InputSpec


class Warc(FileFormat):
    def survey(self, files: list[Piece], options: InputSpec, look_into: LookInto) -> list[str]:
        require("fastwarc", "the format warc", "FastWARC")
        return []

    def read(self, source: Source) -> Iterator[Batch]:
        from kreduce.formats.warc.records import read_records

        return in_batches(source, read_records(source))
