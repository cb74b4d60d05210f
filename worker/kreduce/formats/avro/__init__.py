"""The format `avro`, by way of fastavro."""

from kreduce.formats.binary_table import BinaryTable, TableFile
from kreduce.formats.damage import WatchedFile
from kreduce.formats.interface import Cut, LookInto
from kreduce.formats.source import Piece, Source
from kreduce.model.extras import require
from kreduce.model.spec import InputSpec


class Avro(BinaryTable):
    title = "Avro"
    extensions = (".avro",)
    magic = b"Obj\x01"

    def survey(self, files: list[Piece], options: InputSpec, look_into: LookInto) -> list[str]:
        require("fastavro", "the format avro")
        return super().survey(files, options, look_into)

    def cut(self, encoding: str) -> Cut:
        return Cut.ANYWHERE

    def open_table(self, source: Source, file: WatchedFile) -> TableFile:
        require("fastavro", "the format avro")
        from kreduce.formats.avro.reading import AvroFile

        return AvroFile(source, file)
